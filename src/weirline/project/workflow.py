"""The GitHub Actions workflow that `weirline init` puts in a project."""

import json
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

PATH = ".github/workflows/weirline.yml"
# What differs from project to project.
_SOURCE = re.compile(r"(?<=vars\.WEIRLINE_SOURCE \|\| ')[^'\n]*")
_DAGS = re.compile(r"(?m)(?<=^  DAGS: ).*")
_STARTER = ("bitcoin-price", "quote-marts")


def text(dag_ids: Sequence[str] = _STARTER) -> str:
    """The workflow, which runs `dag_ids` on each pull request."""
    return _filled(json.dumps(" ".join(dag_ids)), "")


def like(old: str) -> str:
    """The workflow, for the DAGs that the workflow `old` runs."""
    dags, address = _DAGS.search(old), _SOURCE.search(old)
    return _filled(dags[0] if dags else '""', address[0] if address else "")


def unfilled(line: str) -> str:
    return _DAGS.sub("", _SOURCE.sub("", line))


def _filled(dags: str, address: str) -> str:
    address = source(metadata.distribution("weirline").read_text("direct_url.json")) or address
    template = Path(__file__).with_name("workflow.yml").read_text()
    return template.replace("__SOURCE__", address).replace("__DAGS__", dags)


def source(direct_url: str | None) -> str:
    """Where a runner can install this same weirline from, given the installer's record of it.

    Empty for a folder or file on this machine, and for an address that may hold a credential.
    """
    record = json.loads(direct_url or "{}")
    url: str = record.get("url", "")
    if not re.fullmatch(r"https://[\w.:-]+/[\w./%+~-]+", url):
        return ""
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url
