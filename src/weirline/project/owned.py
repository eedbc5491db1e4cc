"""The files of a project that `init` writes and `upgrade` keeps current, and the record of them.

The record has a digest of each line, which is enough to show later what a team has changed.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from weirline import __version__, files, shipped, versions
from weirline.errors import BadInput
from weirline.project import workflow

Record = dict[str, list[str]]


def current(workflow_text: str) -> dict[str, bytes]:
    top = shipped.path("")
    paths = (path for part in shipped.OWNED for path in files.walk(top / part))
    owned = {str(path.relative_to(top)): path.read_bytes() for path in paths}
    return owned | {workflow.PATH: workflow_text.encode()}


def lines(body: bytes) -> list[str]:
    """An editor's byte-order mark or line ends are no edit."""
    return [
        line.decode(errors="replace") for line in body.removeprefix(b"\xef\xbb\xbf").splitlines()
    ]


def digests(name: str, body: bytes) -> list[str]:
    plain = map(workflow.unfilled, lines(body)) if name == workflow.PATH else lines(body)
    return [hashlib.sha256(line.encode()).hexdigest()[:8] for line in plain]


def read_record(root: Path) -> Record:
    path = root / versions.RECORD
    if not path.exists() and versions.of_project(root) == versions.FIRST:
        path = Path(__file__).with_name(f"{versions.FIRST}.lock")
    saved = json.loads(path.read_bytes()).get("files", {}) if path.exists() else {}
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in saved):
        raise BadInput(f"{path} names a file outside the project. Restore it from version control.")
    return {name: text.split() for name, text in saved.items()}


def record_text(record: Mapping[str, list[str]], version: str = __version__) -> bytes:
    saved = {name: " ".join(record[name]) for name in sorted(record)}
    return json.dumps({"version": version, "files": saved}, indent=2).encode() + b"\n"


def record_of(owned: Mapping[str, bytes]) -> Record:
    return {name: digests(name, body) for name, body in owned.items()}


def write(path: Path, body: bytes) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(body)
    partial.replace(path)
