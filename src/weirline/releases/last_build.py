"""The record of the last bundle that was built, and whether the files have changed since.

`up` asks this each time, so it imports nothing of what builds.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from weirline import files, project_root, shipped
from weirline.releases import layout

RECORD = "last.json"
# dbt reads a model wherever it lies, even a hidden one, so only what cannot be one is skipped.
_UNREAD = re.compile(r"\.git|\.weirline|__pycache__|\.DS_Store|\.user\.yml|\..*\.sw[a-p]")


def folder(root: Path, env: str) -> Path:
    return root / project_root.STATE / "build" / env


def read(root: Path, env: str) -> dict[str, Any]:
    record = folder(root, env) / RECORD
    return json.loads(record.read_bytes()) if record.exists() else {"tree": "", "watched": []}


def write(root: Path, env: str, record: dict[str, Any]) -> None:
    partial = folder(root, env) / "last.partial"
    partial.write_text(json.dumps(record))
    partial.rename(partial.with_name(RECORD))


def library_digest() -> str:
    """Of weirline itself and its pins, which decide what a build makes of a project."""
    return files.digest([*files.walk(shipped.PACKAGE), *files.walk(shipped.path("requirements"))])


def tree_digest(root: Path, watched: Iterable[str], library: str) -> str:
    """Of all that a build reads. `watched` is what it found that the dbt project reads."""

    def is_unread(path: Path) -> bool:
        return bool(_UNREAD.fullmatch(path.name))

    tops = [root / project_root.FILE, root / "dags", *map(Path, watched)]
    project = files.digest(file for top in tops for file in files.walk(top, is_unread))
    return layout.digest(library.encode(), project.encode())


def bundle_of(root: Path, env: str, record: dict[str, Any], tree: str) -> Path | None:
    """The record's bundle, if it was built from the files whose digest is `tree`."""
    if tree != record["tree"]:
        return None
    bundle = folder(root, env) / "bundles" / str(record["bundle"])
    return bundle if bundle.is_dir() else None
