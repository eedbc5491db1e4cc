"""The names that a bundle's builder, its publisher and Airflow agree on."""

import hashlib
import os
from pathlib import Path

PREFIX = "releases/"
DAGS = "dags/"
# The pointer lies among the DAG files and holds the graph, so one write moves both.
POINTER = "weirline-release.json"
# Beside it: what a worker is to have ready before the first task.
STANDBY = "weirline-standby.json"
# And the `vars` and `env` that the DAG files give dbt, for a preview.
INPUTS = "weirline-inputs.json"
# And where and when each node is built, for `orphans`, `undo` and the monitors.
RELATIONS = "weirline-relations.json"
# Which files under dags/ are ours, and the mark of the move for which they were all copied.
COPIED = PREFIX + "copied.json"
# In a bundle's folder: the ids of its three parts.
INDEX = "bundle.json"
# In a release: the variables that it was parsed with.
VARIABLES = "weirline-env.json"
# In a release that holds folders from beside its project: the path of the project.
PROJECT = "weirline-project.txt"
# Starts the last line of each published DAG file.
MARK = "# Published by weirline as "


def project_in(release: Path) -> Path:
    marker = release / PROJECT
    return release / os.fsdecode(marker.read_bytes()) if marker.exists() else release


def digest(*parts: bytes) -> str:
    """A short name for some content."""
    return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()[:12]


def mark(dags: str, graph: str) -> str:
    return f"{MARK}{dags}-{graph}"


def release_file(release: str) -> str:
    return f"{release}.zip"


def dags_file(dags: str) -> str:
    return f"{dags}.dags.zip"


def graph_file(graph: str) -> str:
    return f"{graph}.graph.json"
