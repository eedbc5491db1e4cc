"""A parse that the warm process keeps for later jobs, with all that follows from it.

It serves again only if the project's files, the command, the profile and each variable that it
asked for are unchanged, and it never read the clock. This is the job's side, and `parse_cache` is
the patch that makes and restores a parse in dbt's process. They talk through the job's folder.
"""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from weirline.dbt.engine import report
from weirline.dbt.engine.workspace import Parse, ParseInputs
from weirline.dbt.plan.fingerprints import digest
from weirline.warm import memory

T = TypeVar("T")

MANIFEST, FACTS = "manifest", "facts"  # the files that a parse leaves


@dataclass(frozen=True)
class Facts:
    """What a parse has read and said."""

    variables: Sequence[str]
    folders: Sequence[tuple[str, bool]]  # from the project's root, and whether to look below each
    unsteady: Sequence[str]  # the clock and its like
    warnings: Sequence[str]


class KeptParse(Parse):
    def __init__(self, inputs: ParseInputs) -> None:
        self._inputs = inputs
        self._folder = Path(tempfile.mkdtemp(dir=inputs.folder))
        self._identity: str | None = None  # It is set while the warm process has this parse.
        self._is_new = True
        if inputs.may_be_kept and (kept := memory.recall(inputs.key)):
            facts, identity = pickle.loads(kept)
            if identity == self._identify(facts)[0] and memory.recall(self._key(MANIFEST)):
                self._identity, self._is_new, self.is_steady = identity, False, True
                for warning in facts.warnings:
                    report.say(warning, "warn")

    def hints(self) -> dict[str, Any]:
        kept = None if self._is_new else self._key(MANIFEST)
        return {"parse": str(self._folder), "kept": kept, "memory": str(self._inputs.folder)}

    def remembered(self, name: str, find_out: Callable[[], T]) -> T:
        if kept := self._identity and memory.recall(self._key(name)):
            identity, pickled = pickle.loads(kept)
            if identity == self._identity:
                found: T = pickle.loads(pickled)
                return found
        found = find_out()
        if self._identity:
            memory.keep(self._key(name), pickle.dumps((self._identity, pickle.dumps(found))))
        return found

    def call_ended(self) -> None:
        _adopt(self._inputs.folder)
        if not (written := self._folder / FACTS).exists():
            return
        facts = pickle.loads(written.read_bytes())
        written.unlink()
        if facts.unsteady:
            report.say(f"Parsing read {', '.join(facts.unsteady)}, so each task parses afresh.")
            return
        self.is_steady = True
        identity, newest = self._identify(facts)
        # A file that has changed since the job began may have been read before or after.
        if self._inputs.may_be_kept and newest < self._inputs.began:
            self._identity = identity
            memory.keep(self._inputs.key, pickle.dumps((facts, identity)))
            memory.keep(self._key(MANIFEST), (self._folder / MANIFEST).read_bytes())

    def _key(self, name: str) -> str:
        return f"{self._inputs.key}/{digest(name)}"

    def _identify(self, facts: Facts) -> tuple[str, int]:
        """A digest of what the parse has read, as that is now, and when it last changed."""
        files = []
        for folder, is_deep in facts.folders:
            for path in _files(self._inputs.source / folder, is_deep):
                with suppress(FileNotFoundError):
                    found = path.stat()
                    files.append((str(path), found.st_size, found.st_ino, found.st_ctime_ns))
        values = [(name, self._inputs.env.get(name)) for name in facts.variables]
        return digest(files, values), max((file[-1] for file in files), default=0)


def _files(folder: Path, is_deep: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(folders) if is_deep else []
        yield from (Path(parent, name) for name in sorted(names))


@contextmanager
def handing_over(hints: Mapping[str, Any]) -> Iterator[None]:
    """In dbt's process: take what the job's earlier calls have kept, and leave more."""
    if not (folder := hints.get("memory")):
        yield
        return
    _adopt(Path(folder))
    memory.unchanged()
    yield
    if exported := memory.export():
        Path(folder, f"{os.getpid()}.memory").write_bytes(exported)


def _adopt(folder: Path) -> None:
    for file in folder.glob("*.memory"):
        memory.adopt(file.read_bytes())
