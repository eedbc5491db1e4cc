"""What came of a job."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from weirline.errors import BadInput, WeirlineError

UNCHANGED = "unchanged"  # weirline's own status, for a node that needed no work
PASSED = frozenset({"success", "pass", "warn", "no-op", "reused", UNCHANGED})
NAMED = 10  # nodes that a message or a summary names


@dataclass(frozen=True)
class Node:
    """A node's state. It is reported when the node starts, and again when it ends."""

    id: str  # dbt's unique id
    # "running", one of PASSED, "error", "fail", "runtime error", "partial success" or "skipped"
    status: str
    message: str = ""  # for a failure, the database's error
    seconds: float = 0.0
    rows: int | None = None
    relation: str | None = None  # "database.schema.name", for a model, seed or snapshot
    earlier: bool = False  # it passed in an earlier try of the task, and was not run again
    package: str | None = None  # None for the project's own nodes
    tests: Sequence[str] = ()  # the data tests on it, whether or not this job runs them
    parents: Sequence[str] = ()
    sql: str | None = None  # compiled, without secrets; a test's selects the rows that fail
    thread: str | None = None
    started: float | None = None  # seconds since the epoch
    table_rows: int | None = None  # what its table holds afterwards; `rows` is what it wrote
    reason: str | None = None  # why it was run, or was not, where that was decided
    failures: int | None = None  # the rows that fail a test
    saved: float = 0.0  # for an unchanged node, the seconds that its last build took
    last_built: float | None = None  # and when that build ended, if its asset may be owed
    readers_copy: str | None = None  # if test_first has held it back, what readers have meanwhile

    def stopped(self) -> Self:
        seconds = round(time.time() - self.started, 3) if self.started else 0.0
        why = "dbt stopped while this was running."
        return replace(self, status="error", message=why, seconds=seconds)

    @property
    def ended(self) -> float | None:
        return self.started and self.started + self.seconds

    @property
    def done(self) -> bool:
        return self.status != "running"

    @property
    def passed(self) -> bool:
        return self.status in PASSED

    @property
    def failed(self) -> bool:
        return self.status not in PASSED and self.status != "skipped"


def held_by(failed: Sequence[str]) -> str:
    return f"Not run, since {', '.join(failed[:NAMED])} did not pass."


@dataclass(frozen=True)
class Line:
    """A line of dbt's output."""

    text: str
    level: str = "info"  # "debug", "info", "warn" or "error"
    node: str | None = None  # the unique id of the node that it is about


@dataclass(frozen=True)
class Result:
    verb: str
    nodes: Mapping[str, Node] = field(default_factory=dict)  # every planned node, ended
    error: str | None = None  # why the job failed, apart from its nodes
    permanent: bool = False  # trying again unchanged cannot help
    release: str | None = None
    seconds: float = 0.0
    output: tuple[str, ...] = ()  # what `ls` listed

    @property
    def ok(self) -> bool:
        return self.error is None and all(node.passed for node in self.nodes.values())

    def check(self) -> Self:
        """Raise unless every planned node ran and passed."""
        if not self.ok:
            raise (BadInput if self.permanent else WeirlineError)(self.explain())
        return self

    def explain(self) -> str:
        failed = self._failed()
        held = self._held_back()
        skipped = [
            id for id, node in self.nodes.items() if node.status == "skipped" and id not in held
        ]
        lines = [self.error] if self.error else []
        lines += [f"{node.id}: {node.message or node.status}" for node in failed[:NAMED]]
        if len(failed) > NAMED:
            lines.append(f"{len(failed) - NAMED} more failed.")
        if skipped:
            more = f" and {len(skipped) - NAMED} more" if len(skipped) > NAMED else ""
            lines.append(f"Skipped: {', '.join(skipped[:NAMED])}{more}")
        lines += [f"Held back: {id}. {copy}" for id, copy in held.items()]
        return f"{f'dbt {self.verb}'.strip()} failed: " + "\n".join(lines)

    def summary(self) -> dict[str, Any]:
        """A value for XCom, whose size does not grow with the project."""
        warned = [node for node in self.nodes.values() if node.status == "warn"]
        return {
            "command": self.verb,
            "ok": self.ok,
            "release": self.release,
            "seconds": round(self.seconds, 2),
            "counts": dict(Counter(node.status for node in self.nodes.values())),
            "failed": {node.id: node.message[:500] for node in self._failed()[:NAMED]},
            "warned": {node.id: node.message[:500] for node in warned[:NAMED]},
            "error": self.error and self.error[:1000],
        } | ({"held_back": held} if (held := self._held_back()) else {})

    def _held_back(self) -> dict[str, str]:
        held = [node for node in self.nodes.values() if node.readers_copy]
        first = sorted(held, key=lambda node: not node.started)[:NAMED]
        return {node.id: str(node.readers_copy) for node in first}

    def _failed(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.failed]
