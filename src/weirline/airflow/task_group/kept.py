"""What a build task leaves out when it is cleared after some of its nodes have failed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from weirline.airflow import task_state
from weirline.airflow.task_group.siblings import Group
from weirline.dbt import builds
from weirline.dbt.graph import Plan
from weirline.dbt.graph_report import has_passed

if TYPE_CHECKING:
    from airflow.sdk import Context

KEY = "kept"  # in the build task's state store, which outlasts its tries


@dataclass(frozen=True)
class Kept:
    passed_at: Mapping[str, float]  # the tasks whose nodes have passed, and when
    builds: builds.Builds  # what they built

    def nodes(self, plan: Plan) -> dict[str, float]:
        """When each of those tasks' nodes passed."""
        tasks = (task for task in plan.tasks if task.id in self.passed_at)
        return {id: self.passed_at[task.id] for task in tasks for id in task.nodes}


NOTHING = Kept({}, {})


class KeptStore:
    def __init__(self, context: "Context") -> None:
        self._store, self._ti = task_state.store(context), context["ti"]

    def save(self, kept: Kept, plan: Plan) -> None:
        digests = {task.id: task.digest for task in plan.tasks if task.id in kept.passed_at}
        self._store.set(KEY, {"at": time.time(), "digests": digests, **vars(kept)})

    def forget(self) -> None:
        self._store.delete(KEY)

    def load(self) -> Kept:
        saved = self._store.get(KEY)
        return Kept(saved["passed_at"], saved["builds"]) if saved else NOTHING

    def renew(self, plan: Plan) -> Kept:
        """After a clearing: the tasks that were not cleared, and whose present nodes have passed.

        This is saved, so that a retry leaves out the same.
        """
        if not (saved := self._store.get(KEY)):
            return NOTHING
        group = Group.of(self._ti)
        states = group.states(task_group_id=group.id)
        passed_at, ran_since = {}, []
        for task in (task for task in plan.tasks if states.get(task.id) == "success"):
            ending = group.ending(task.id)
            if ending and ending["at"] > saved["at"]:
                if has_passed(task, ending):
                    passed_at[task.id] = ending["at"]
                    ran_since.append(task)
            elif saved["digests"].get(task.id) == task.digest:
                passed_at[task.id] = saved["passed_at"][task.id]
        nodes = Kept(passed_at, {}).nodes(plan)
        built = builds.newest([saved["builds"], group.builds(ran_since)])
        # A model that was cleared without its tests has yet to pass them.
        untested = (t for b in built.values() for t in b["tests"] if nodes.get(t, inf) < b["at"])
        for task in plan.tasks_of(untested):
            del passed_at[task.id]
        self.save(kept := Kept(passed_at, {id: built[id] for id in built if id in nodes}), plan)
        return kept
