"""A parse that the warm process keeps for later jobs, with all that follows from it.

It serves again only if the project's files, the command, the profile and each variable that it
asked for are unchanged, and it never read the clock. The one change that it outlasts is an edit
of a model that `text_edits` proves harmless. After other edits of models or of YAML, the next parse
starts from it, by `partial_parse`. This is the job's side, and `parse_cache` is the patch that
makes and restores a parse in dbt's process. They talk through the job's folder.
"""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from weirline.dbt.engine import report
from weirline.dbt.engine.workspace import Mend, Parse, ParseInputs
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.manifest import Code
from weirline.dbt.speedups import file_stamps
from weirline.dbt.speedups.file_stamps import Stamps
from weirline.warm import memory

T = TypeVar("T")

MANIFEST, FACTS = "manifest", "facts"  # the files that a parse leaves
MOST_EDITS = 50  # Each job proves every edit since the last parse, so there must be an end.


@dataclass(frozen=True)
class Facts:
    """What a parse has read and said."""

    variables: Sequence[str]
    folders: Sequence[tuple[str, bool]]  # from the project's root, and whether to look below each
    unsteady: Sequence[str]  # the clock and its like
    warnings: Sequence[str]
    # The id and the code of each model whose text may be edited, by its path from the root.
    models: Mapping[str, tuple[str, str]]
    # The id of each file whose edit may need no whole parse, by its path: those models, and YAML.
    files: Mapping[str, str]


@dataclass(frozen=True)
class Kept:
    """A parse, and the project as it was then."""

    facts: Facts
    stamps: Stamps
    values: str  # a digest of those of the facts' variables, among which may be a password
    identity: str  # Each thing that follows from this parse is kept with this.


@dataclass(frozen=True)
class Outdated:
    """A kept parse that the next may start from."""

    key: str  # of its manifest
    edited: Sequence[str]  # the ids of files
    variables: Sequence[str]  # those that it asked for


class KeptParse(Parse):
    def __init__(self, inputs: ParseInputs) -> None:
        self._inputs = inputs
        self._folder = Path(tempfile.mkdtemp(dir=inputs.folder))
        self._identity: str | None = None  # It is set while the warm process has this parse.
        self._is_new = True
        self._edits: Mapping[str, Code] = {}  # since the parse
        self._outdated: Outdated | None = None
        pickled = inputs.may_be_kept and memory.recall(inputs.key)
        if pickled and memory.recall(self._key(MANIFEST)):
            self._start_from(pickle.loads(pickled))

    def hints(self) -> dict[str, Any]:
        return {
            "parse": str(self._folder),
            "kept": None if self._is_new else self._key(MANIFEST),
            "edits": {id: vars(code) for id, code in self._edits.items()},
            "outdated": self._outdated and vars(self._outdated),
            "memory": str(self._inputs.folder),
        }

    def remembered(self, name: str, find_out: Callable[[], T], mend: Mend[T] | None = None) -> T:
        if kept := self._identity and memory.recall(self._key(name)):
            identity, edits, pickled = pickle.loads(kept)
            if identity == self._identity and edits == self._edits:
                return cast(T, pickle.loads(pickled))
            # A file that was edited keeps its new stamp, so later edits include the earlier.
            if identity == self._identity and mend and edits.keys() <= self._edits.keys():
                return mend(pickle.loads(pickled), self._edits)
        found = find_out()
        if self._identity:
            answer = self._identity, self._edits, pickle.dumps(found)
            memory.keep(self._key(name), pickle.dumps(answer))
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
        stamps = file_stamps.take(self._inputs.source, facts.folders)
        if not self._inputs.may_be_kept or self._has_changed_meanwhile(stamps):
            return
        # The facts must never be kept beside an older parse's manifest.
        if memory.keep(self._key(MANIFEST), (self._folder / MANIFEST).read_bytes()):
            self._identity = os.urandom(16).hex()
            kept = Kept(facts, stamps, self._values(facts), self._identity)
            memory.keep(self._inputs.key, pickle.dumps(kept))

    def _has_changed_meanwhile(self, stamps: Stamps) -> bool:
        """What has changed since the job began may have been read before or after."""
        began = self._inputs.began
        if self._inputs.is_release:  # It never changes, though this job may have just unpacked it.
            return stamps.outside().has_write_since(began)
        return stamps.has_new_names_since(began) or stamps.has_write_since(began)

    def _key(self, name: str) -> str:
        return f"{self._inputs.key}/{digest(name)}"

    def _values(self, facts: Facts) -> str:
        return digest([self._inputs.env.get(name) for name in facts.variables])

    def _start_from(self, kept: Kept) -> None:
        facts, before = kept.facts, kept.stamps.files
        now = file_stamps.take(self._inputs.source, facts.folders).files
        changed = {path for path, _ in now.items() ^ before.items()}
        if self._values(facts) != kept.values or not changed <= facts.files.keys() & now.keys():
            return
        if (edits := self._text_edits(facts, changed)) is None:
            edited = sorted(facts.files[path] for path in changed)
            self._outdated = Outdated(self._key(MANIFEST), edited, facts.variables)
            return
        self._identity, self._is_new, self.is_steady = kept.identity, False, True
        self._edits, self.warnings = edits, facts.warnings

    def _text_edits(self, facts: Facts, changed: set[str]) -> dict[str, Code] | None:
        """The new code of each edited model, or None if more than their text may have changed."""
        if len(changed) > MOST_EDITS:
            return None
        edits = {}
        for path in changed:
            # Only a process that has dbt can import this.
            from weirline.dbt.speedups import text_edits

            id, text = facts.models.get(path, (None, ""))
            if not id or not (code := text_edits.proved(self._inputs.source / path, text)):
                return None
            edits[id] = code
        return edits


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
