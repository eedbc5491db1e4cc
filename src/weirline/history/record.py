"""The stored form of one try: gzipped JSON, with a version."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from weirline.errors import WeirlineError
from weirline.history.change import Change
from weirline.history.keys import Try

VERSION = 3
RUNNING = "running"  # also what is left of a try whose worker was lost
FAILED = frozenset({"error", "fail", "runtime error", "partial success"})
SKIPPED = "skipped"
# dbt also calls a node a success when it has only compiled it, as `docs generate` does.
_BUILDS_OR_TESTS = frozenset(
    {"build", "run", "seed", "snapshot", "clone", "test", "source freshness", "load", "restore"}
)


@dataclass(frozen=True)
class NodeRun:
    """What became of a model, a test or a load."""

    id: str
    name: str
    state: str  # dbt's own word, or "unchanged"
    started: float | None = None  # seconds since 1970; None if it did not run
    seconds: float = 0.0
    rows: int | None = None  # what its table held afterwards
    message: str = ""
    reason: str | None = None  # why it was built, or was not
    saved: float = 0.0  # for an unchanged node, the seconds that its last build took
    thread: str | None = None
    sql: str | None = None  # stored only where it differs from the shared copy
    parents: tuple[str, ...] = ()  # stored only in the shared copy
    shown_by: str | None = None  # in a task group, the task that ends as this node does
    load: int | None = None  # the number by which `undo` knows a load
    readers_copy: str | None = None  # if it was held back, what readers have meanwhile
    change: Change | None = None  # if it is a load or has a relation, and has passed

    @property
    def kind(self) -> str:
        return self.id.partition(".")[0]

    @property
    def is_test(self) -> bool:
        return self.kind in ("test", "unit_test")

    @property
    def passed(self) -> bool:
        return self.state not in (*FAILED, SKIPPED, RUNNING)

    def to_json(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value != _USUAL[name]}
        return given | ({"change": asdict(self.change)} if self.change else {})

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        change = saved.get("change")
        return cls(**{**saved, "change": change and Change.from_json(change)})

    def is_called(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), self.id.lower())

    @property
    def ended(self) -> float:
        return (self.started or 0) + self.seconds


_USUAL = {each.name: each.default for each in fields(NodeRun)}


@dataclass(frozen=True)
class Record:
    of: Try
    number: int  # of the try
    command: str  # "dbt build", "load"
    state: str = RUNNING  # or "success", or "failed"
    seconds: float = 0.0
    release: str | None = None
    error: str | None = None
    nodes: tuple[NodeRun, ...] = ()  # but for those that an earlier try had finished
    shared_sql: str | None = None  # the key of {id: [SQL, parents]}
    manifest: str | None = None  # the key of dbt's manifest.json
    artifacts: Mapping[str, Any] = field(default_factory=dict)  # dbt's other files, by name
    # For a group's task that ran dbt alone: the one that as a rule does.
    build_task: str | None = None
    period: str = ""  # of a rebuild, which has a record for each

    @property
    def place(self) -> str:
        """The task whose results these replace. Two other tasks each keep their own."""
        return self.build_task or self.of.task

    @property
    def gives_results(self) -> bool:
        return self.command.removeprefix("dbt ") in _BUILDS_OR_TESTS

    @property
    def results(self) -> tuple[NodeRun, ...]:
        return self.nodes if self.gives_results else ()

    @property
    def failure(self) -> str | None:
        """Why it failed, where its results do not say."""
        others = () if self.gives_results else self.nodes
        causes = (f"{node.id}: {node.message}" for node in others if node.state in FAILED)
        return self.error or next(causes, None)

    def to_json(self) -> dict[str, Any]:
        nodes = [node.to_json() for node in self.nodes]
        return {"version": VERSION, **vars(self), "of": vars(self.of), "nodes": nodes}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        check_version(saved.pop("version"))
        nodes = tuple(map(NodeRun.from_json, saved["nodes"]))
        return cls(**{**saved, "of": Try(**saved["of"]), "nodes": nodes})


def check_version(version: int) -> None:
    if version > VERSION:
        raise WeirlineError("A later weirline wrote this history. Install that version.")


def pack(value: object) -> bytes:
    return gzip.compress(json.dumps(value, separators=(",", ":"), default=str).encode(), 4, mtime=0)


def unpack(body: bytes) -> Any:
    return json.loads(gzip.decompress(body))
