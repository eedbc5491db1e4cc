"""What Airflow says of a run. The bucket has a copy, so that a command need not ask Airflow."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from weirline.history import keys
from weirline.history.record import VERSION, check_version, pack

ENDED = ("success", "failed")


@dataclass(frozen=True)
class TaskState:
    state: str | None
    number: int  # of its last try
    upstream: Sequence[str] = ()  # ids, without an index
    ran: Sequence[float] | None = None  # when it began and ended work of its own
    follows: bool = False  # it is in a task group, and as a rule only shows another task's work


@dataclass(frozen=True)
class RunState:
    """Times are in seconds since 1970."""

    dag: str
    run: str
    state: str  # "queued", "running", or one of ENDED
    at: float  # when it was seen so
    created: float  # What was recorded before this is of a deleted run with the same id.
    started: float  # or was last cleared
    tasks: Mapping[str, TaskState] = field(default_factory=dict)  # once the run has ended

    def objects(self) -> dict[str, bytes]:
        """What to store. Several processes do so, and the key with the newest time counts."""
        now = keys.Try(self.dag, self.run, keys.WHOLE_RUN, int(self.at * 1000))
        stored = {now.record: pack({"version": VERSION, **asdict(self)})}
        if self.state == "running":
            stored[keys.started(self.dag)] = b""
        if self.state == "failed":  # It may have failed before any task had listed it.
            start = keys.Try(self.dag, self.run, keys.WHOLE_RUN, int(self.started * 1000))
            stored |= {start.marker: b"", keys.recent(start.started, self.dag, self.run): b""}
        return stored

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        check_version(saved.pop("version"))
        tasks = {id: TaskState(**task) for id, task in saved.pop("tasks").items()}
        return cls(**saved, tasks=tasks)
