"""What a task can learn from Airflow of the others in its group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from weirline.dbt import builds
from weirline.dbt.graph import BUILD_TASK, BUILDS, ENDING, REPORT, Task
from weirline.dbt.graph_report import Outcome, Report, has_passed

ENDED = ("success", "failed", "skipped", "upstream_failed", "removed")
FAILED = ("failed", "upstream_failed")
UNSTARTED = (None, "scheduled", "queued")

States = Mapping[str, str | None]


@dataclass(frozen=True)
class Group:
    """One group in one run. Task ids here lack the group's prefix."""

    dag_id: str
    run_id: str
    id: str
    map_index: int
    ti: Any = field(default=None, compare=False)  # any task of the group, through which to ask

    @classmethod
    def of(cls, ti: Any) -> "Group":
        index = -1 if ti.map_index is None else ti.map_index
        return cls(ti.dag_id, ti.run_id, ti.task.task_group.group_id, index, ti)

    def poll(self) -> tuple[States, Report | None]:
        # The build task's state is read first: once that task has ended, its report is whole.
        states = self.states(task_ids=[f"{self.id}.{BUILD_TASK}"])
        build = states.setdefault(BUILD_TASK, "removed")
        report = None if build in UNSTARTED else self.xcom(BUILD_TASK, REPORT)
        # The others' states cost far more to read, and decide nothing while dbt runs.
        if build in ENDED or (report and report["ok"]):
            states = self.states(task_group_id=self.id) | states
        return states, report

    def states(self, **which: Any) -> dict[str, str | None]:
        found = self.ti.get_task_states(self.dag_id, self.map_index, run_ids=[self.run_id], **which)
        suffix = f"_{self.map_index}" if self.map_index >= 0 else ""
        return {
            id.removeprefix(f"{self.id}.").removesuffix(suffix): state
            for id, state in found.get(self.run_id, {}).items()
        }

    def ending(self, task: str) -> Outcome | None:
        """How a task's last try ended."""
        ending: Outcome | None = self.xcom(task, ENDING)
        return ending

    def last_outcome(self, task: str, report: Report | None) -> Outcome | None:
        """A follower may have run dbt since the build task did, and the other way round."""
        known = filter(None, [report["tasks"].get(task) if report else None, self.ending(task)])
        return max(known, key=lambda outcome: outcome["at"], default=None)

    def passed_at(self, tasks: Iterable[Task]) -> dict[str, float]:
        """When each node passed, for those of the tasks whose last outcome is a pass."""
        tasks = list(tasks)
        report = self.xcom(BUILD_TASK, REPORT) if tasks else None
        outcomes = ((task, self.last_outcome(task.id, report)) for task in tasks)
        passed = ((task, last) for task, last in outcomes if last and has_passed(task, last))
        return {id: last["at"] for task, last in passed for id in task.nodes}

    def builds(self, tasks: Iterable[Task]) -> builds.Builds:
        """The last known builds of the tasks' nodes, by themselves or by the build task."""
        tasks = [task for task in tasks if task.builds]
        builders = [BUILD_TASK, *(task.id for task in tasks)] if tasks else []
        known = builds.newest(self.xcom(builder, BUILDS) for builder in builders)
        return {id: known[id] for task in tasks for id in task.nodes if id in known}

    def xcom(self, task: str, key: str) -> Any:
        return self.ti.xcom_pull(f"{self.id}.{task}", key=key, map_indexes=self.map_index)
