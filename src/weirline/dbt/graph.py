"""The slim graph: for each selection that a DAG file asks for, the tasks to draw.

It is made when a release is built, so that parsing a DAG needs no SQL, credentials or dbt.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

# The tasks that a group has besides those of its nodes.
BUILD_TASK, ASSETS, VERDICT = "build", "assets", "verdict"
# The operators of the tasks that follow the build task, as Airflow names them.
FOLLOWERS = ("DbtNode", "DbtAssets", "DbtVerdict")
# The build task's XCom, from which the others learn how their nodes ended.
REPORT = "nodes"
# The XCom in which any task but the build task says how its last try ended.
ENDING = "ending"
# The XCom in which a task tells others of the builds whose assets they may have to emit.
BUILDS = "builds"
# Airflow allows a task id 250 characters, and the ids of the groups around it count.
LONGEST_NAME = 150


@dataclass(frozen=True)
class Selection:
    """All that decides which tasks a group has."""

    group: str = ""  # the DAG's id and the group's
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    selector: str | None = None
    flags: Sequence[str] = ()  # those of dbt's that change what is selected
    vars: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    source_freshness: bool = False
    max_tasks: int | None = None
    test_first: bool = False

    def to_json(self) -> str:
        # A kept release has its plans under keys that were made without this setting.
        fields = {k: v for k, v in asdict(self).items() if v or k != "test_first"}
        return json.dumps(fields, sort_keys=True, default=str)

    @property
    def key(self) -> str:
        # Values may come from a clock or a Variable, and so differ between a laptop and Airflow.
        return _digest(replace(self, vars={}, env={}).to_json())


class Task(NamedTuple):
    id: str
    nodes: Sequence[str]  # dbt's unique ids
    upstream: Sequence[str]  # task ids

    @property
    def builds(self) -> bool:
        return any(id.startswith(("model.", "seed.", "snapshot.")) for id in self.nodes)

    @property
    def digest(self) -> str:
        """A sync may give a task other nodes, and its earlier pass says nothing of those."""
        return _digest(json.dumps(sorted(self.nodes)))


@dataclass(frozen=True)
class Plan:
    tasks: Sequence[Task]  # each after its upstream tasks
    unit_tests: Mapping[str, str]  # the model of each
    shape: str  # the same for any two releases that draw the same tasks

    @classmethod
    def of(cls, tasks: Sequence[Task], unit_tests: Mapping[str, str]) -> Self:
        return cls(tasks, unit_tests, _digest(json.dumps(tasks)))

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        return cls([Task(*task) for task in saved["tasks"]], saved["unit_tests"], saved["shape"])

    def only(self, task: Task) -> Self:
        return replace(self, tasks=[task._replace(upstream=())])

    def leads(self, task: Task) -> bool:
        """Whether it waits for nothing but the freshness of sources."""
        before = (other for other in self.tasks if other.id in task.upstream)
        return all(id.startswith("source.") for other in before for id in other.nodes)

    def before(self, task: Task) -> list[str]:
        """The nodes of every task upstream."""
        waited, nodes = set(task.upstream), list[str]()
        for other in reversed(self.tasks):
            if other.id in waited:
                waited.update(other.upstream)
                nodes += other.nodes
        return nodes

    def builders_of_inputs(self, task: Task) -> list[Task]:
        """The nearest tasks upstream that build a relation."""
        waited, found = set(task.upstream), []
        for other in reversed(self.tasks):
            if other.id in waited and other.builds:
                found.append(other)
            elif other.id in waited:
                waited.update(other.upstream)
        return found[::-1]

    def tasks_of(self, nodes: Iterable[str]) -> list[Task]:
        wanted = set(nodes)
        return [task for task in self.tasks if not wanted.isdisjoint(task.nodes)]

    def commands(self, without: Collection[str] = ()) -> dict[str, set[str]]:
        """The dbt commands that run these tasks, in order, with the nodes of each.

        `dbt build` checks no freshness, and runs a unit test only along with its model.
        """
        nodes = {id for task in self.tasks for id in task.nodes if id not in without}
        sources = {id for id in nodes if id.startswith("source.")}
        alone = {id for id in nodes if self.unit_tests.get(id, id) not in nodes}
        return {"source freshness": sources, "build": nodes - sources - alone, "test": alone}

    def behind(self, stopped: set[str]) -> set[str]:
        """The nodes of every task downstream of the nodes `stopped`."""
        tasks: set[str] = set()
        nodes: set[str] = set()
        for task in self.tasks:
            if tasks.intersection(task.upstream):
                nodes.update(task.nodes)
                tasks.add(task.id)
            elif stopped.intersection(task.nodes):
                tasks.add(task.id)
        return nodes


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
