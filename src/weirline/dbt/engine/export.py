"""Leave dbt's target files where the caller asked for them."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from weirline.dbt import flags
from weirline.dbt.engine.tracker import RUN_RESULTS, read_artifact
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay.artifacts import remove_overlay


def folder(space: Workspace) -> Path | None:
    asked = [space.job.artifacts, *flags.values(space.job.command.flags, "--target-path")][-1]
    return space.source / asked if asked else None


def artifacts(space: Workspace, target: Path) -> None:
    """Without the overlay. dbt's cache of the parse holds that too, so it stays behind."""
    if not (wanted := folder(space)) or not target.is_dir():
        return
    left_behind = shutil.ignore_patterns("partial_parse.msgpack", "manifest.json")
    shutil.copytree(target, wanted, ignore=left_behind, dirs_exist_ok=True)
    if manifest := read_artifact(target / "manifest.json"):
        remove_overlay(manifest)
        (wanted / "manifest.json").write_text(json.dumps(manifest))


def run_results(space: Workspace, artifact: Mapping[str, Any]) -> None:
    """In place of the one that the job's last call of dbt has written."""
    if (wanted := folder(space)) and artifact:
        asked = {**artifact["args"], "own_schema": space.job.own_schema}  # for a retry by hand
        (wanted / RUN_RESULTS).write_text(json.dumps({**artifact, "args": asked}))
