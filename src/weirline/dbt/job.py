"""One invocation of dbt, whole: a command, a project and a profile. It travels as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from weirline.dbt.command import Command, as_yaml

# Each secret of a job, even one among its vars, goes in a variable with this prefix. Its value is
# then kept out of dbt's output and of history.
SECRET = "DBT_ENV_SECRET"
PASSWORD = f"{SECRET}_WEIRLINE_PASSWORD"
SCHEMA = "dbt"
THREADS = 4
# The variables that hold a run's data interval.
START, END = "WEIRLINE_INTERVAL_START", "WEIRLINE_INTERVAL_END"
# START, in a run that has none. Its apostrophe breaks any SQL that would filter on it.
NO_INTERVAL = "this run's DAG has no schedule, so it has no interval"
STARTS_AT_DATE = "weirline_interval_starts_at_date"  # in a run's conf


def is_own(schema: str, own_schema: str) -> bool:
    return f"{schema.lower()}_".startswith(f"{own_schema}_")


@dataclass(frozen=True)
class Profile:
    """How dbt reaches the warehouse. With nothing set, it is the stack's own, by IAM."""

    # Where the user's own profiles.yml is, or "" for dbt to find it. Only `target` applies then.
    folder: str | None = None
    target: str | None = None
    # The fields of a `Warehouse` to log in to by IAM, in place of the stack's.
    warehouse: Mapping[str, Any] | None = None
    # Settings of dbt-redshift, laid over ours. With a `host`, the login is by PASSWORD.
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Attempt:
    """One try of an Airflow task."""

    dag_id: str
    run_id: str
    run_started: str  # ISO 8601; it changes when the finished run is cleared
    task_id: str
    map_index: int = -1
    try_number: int = 1
    max_tries: int = 0  # Airflow raises this when a task is cleared, and not when it retries
    retries: int = 0  # the task's own setting
    is_backfill: bool = False  # Its run was asked for to fill in the past.

    @property
    def task(self) -> str:
        return self.copy_of(self.task_id)

    def copy_of(self, task_id: str) -> str:
        """The name of that task, or in a mapped group, of its copy beside this task."""
        return task_id if self.map_index < 0 else f"{task_id}[{self.map_index}]"

    @property
    def is_retry(self) -> bool:
        """Whether an earlier try has run since the task began, or was last cleared."""
        return self.try_number > max(1, self.max_tries - self.retries + 1)

    @property
    def will_retry(self) -> bool:
        return self.try_number <= self.max_tries


@dataclass(frozen=True)
class Cleanup:
    """What a job's process left behind when it died."""

    sessions: tuple[int, ...]  # the warehouse's process ids
    progress: Mapping[str, Any]  # what it had noted for the retry


@dataclass(frozen=True)
class Restore:
    run: str | None = None  # What that DAG run left; otherwise what was before the last change.


@dataclass(frozen=True)
class InGroup:
    """A job's place in a task group, whose graph has a task for each node that it may select."""

    shape: str | None = None  # Fail unless the run's release draws this graph.
    # The nodes of the group's other commands. If given, the selection may yield none besides.
    other_nodes: tuple[str, ...] | None = None
    checks_freshness: bool = False  # whether sources have tasks
    # Tests that other tasks of this DAG run have passed. They run again, ahead of the command's
    # `nodes`, if another run has since written a table that they read.
    passed_tests: tuple[str, ...] = ()
    id: str = ""  # For a task that runs dbt by itself: its group's id.
    # The tasks whose history counts as this one's: those before it, or those that follow it.
    related_tasks: tuple[str, ...] = ()
    build_task: str | None = None  # The task that as a rule runs these nodes, if it is another.
    drives: str = ""  # For the task that runs a whole group: that group's id.
    task_of: Mapping[str, str] = field(default_factory=dict)  # and the task that shows each node


@dataclass(frozen=True)
class Job:
    command: Command
    project: str | None = None  # a folder; None is the attempt's release, or else the live one
    profile: Profile = Profile()
    attempt: Attempt | None = None
    group: InGroup = InGroup()
    # The task has failed already, and its retry will add nodes, so on-run-end waits for that.
    incomplete: bool = False
    # For a folder on this machine that is the caller's to change: `deps` installs into it.
    writable: bool = False
    artifacts: str | None = None  # a folder on this machine that receives dbt's target files
    publish_docs: bool = False
    own_schema: str | None = None  # build only there, whatever schemas the project names
    only_changed: bool = False
    test_first: bool = False
    restore: Restore | None = None  # in place of building the selection, put back its versions
    # For a retry by hand: where each microbatch model's first failed batch starts, in UTC.
    failed_from: Mapping[str, str] = field(default_factory=dict)
    # So that the warm process has what the command will need, or `artifacts` has the manifest.
    parse_only: bool = False
    # `run` sets the rest.
    started: int = 0  # milliseconds since 1970
    id: str = ""
    env_digest: str = ""  # of the further variables, secrets apart
    env_names: tuple[str, ...] = ()  # theirs; they alone win over the project's [dbt.env]
    cleanup: Cleanup | None = None  # in place of running the command, clear this up

    def to_json(self) -> str:
        # JSON has no dates, and its keys are text.
        typed = {"vars_yaml": as_yaml(self.command.vars)}
        return json.dumps(asdict(self) | typed, default=str, skipkeys=True)
