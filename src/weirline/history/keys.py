"""Where history lies. S3 lists keys in ascending order only, so times in keys count down.

    history/runs/RUN/DAG/TASK/TIME    a try's record
    history/runs/RUN/DAG/@run/TIME    the run's state in Airflow at that time
    history/tasks/DAG/TASK/TIME/RUN   empty, and written before the try builds anything
    history/recent/TIME/DAG/RUN       empty
    history/ended/TIME/DAG/TASK/TIME  a try's results as it ended, for the monitors; these count up
    history-shared/monitors           what the monitors have learned, found and told
    history-shared/started/DAG        empty, and written whenever a run of the DAG starts
    history-shared/MONTH/DIGEST       a manifest, or SQL, that a month's records share
    history-shared/nodes/DAG          the last day on which each of a DAG's tasks ran each node
    history-shared/memos/DAG/TASK     what `only_changed` knows of each node's last build

The bucket keeps history-shared/ for a month longer than history/.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from urllib.parse import quote, unquote

RECENT = "history/recent/"
ENDED = "history/ended/"
MONITORS = "history-shared/monitors"
STARTED = "history-shared/started/"
INDEXES = "history-shared/nodes/"

WHOLE_RUN = "@run"  # in place of a task's id, which cannot have this sign

END_OF_TIME = 10**13 - 1  # milliseconds


@dataclass(frozen=True)
class Try:
    dag: str
    run: str
    task: str  # that of a mapped task ends in [INDEX]
    started: int  # milliseconds since 1970

    def seconds(self) -> float:
        """Since it began."""
        return round(time.time() - self.started / 1000, 3)

    @property
    def record(self) -> str:
        return f"{of_run(self.run, self.dag)}{_path(self.task)}/{countdown(self.started)}"

    @property
    def marker(self) -> str:
        return f"{of_task(self.dag, self.task)}{countdown(self.started)}/{_path(self.run)}"

    @property
    def gap(self) -> str:
        """Written in place of a marker that could not be. It holds the try's start."""
        return f"locks/history-gaps/{_path(self.dag, self.task)}"

    @classmethod
    def of_record(cls, key: str) -> Self:
        run, dag, task, at = _parts(key)
        return cls(dag, run, task, END_OF_TIME - int(at))

    @classmethod
    def of_marker(cls, key: str) -> Self:
        dag, task, at, run = _parts(key)
        return cls(dag, run, task, END_OF_TIME - int(at))


def of_run(run: str, dag: str | None = None) -> str:
    return f"history/runs/{_path(run, dag) if dag else _path(run)}/"


def states(run: str, dag: str) -> str:
    return f"{of_run(run, dag)}{_path(WHOLE_RUN)}/"


def of_task(dag: str, task: str) -> str:
    return f"history/tasks/{_path(dag, task)}/"


def recent(started: int, dag: str, run: str) -> str:
    return f"{RECENT}{countdown(started)}/{_path(dag, run)}"


def run_of_recent(key: str) -> Try:
    at, dag, run = _parts(key)
    return Try(dag, run, WHOLE_RUN, END_OF_TIME - int(at))


def ended_from(milliseconds: int) -> str:
    return f"{ENDED}{milliseconds:013d}"


def ended(milliseconds: int, of: Try) -> str:
    return f"{ended_from(milliseconds)}/{_path(of.dag, of.task)}/{of.started}"


def started(dag: str) -> str:
    return STARTED + _path(dag)


def shared(started: int, digest: str) -> str:
    return f"history-shared/{datetime.fromtimestamp(started / 1000, UTC):%Y-%m}/{digest}"


def index(dag: str) -> str:
    return INDEXES + _path(dag)


def memos(dag: str, task: str) -> str:
    return f"history-shared/memos/{_path(dag, task)}"


def countdown(milliseconds: int) -> str:
    return f"{END_OF_TIME - milliseconds:013d}"


def _path(*names: str) -> str:
    return "/".join(quote(name, safe="") for name in names)


def _parts(key: str) -> list[str]:
    return [unquote(part) for part in key.split("/")[2:]]
