"""The one builder of profiles.yml, for the jobs that run a project and the probe that parses it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from weirline.dbt.job import SCHEMA, THREADS
from weirline.deployment import SCHEMA_VARIABLE, THREADS_VARIABLE


def output(variables: Mapping[str, str], **login: Any) -> dict[str, Any]:
    """A target of dbt-redshift's. `[dbt] schema` and `threads` come among a release's variables."""
    schema = variables.get(SCHEMA_VARIABLE, SCHEMA)
    threads = int(variables.get(THREADS_VARIABLE, THREADS))
    return {"type": "redshift", "port": 5439, "schema": schema, "threads": threads, **login}


def write(folder: Path, name: str, target: str, output: Mapping[str, Any]) -> None:
    text = json.dumps({name: {"target": target, "outputs": {target: output}}}, ensure_ascii=False)
    (folder / "profiles.yml").write_text(text, encoding="utf-8")
