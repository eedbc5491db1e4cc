"""The tasks of a `DbtTaskGroup` that follow its build task's report."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSkipException,
)
from airflow.triggers.base import StartTriggerArgs

from weirline.airflow import assets
from weirline.airflow.task_group.dbt_tasks import DbtGroupOperator, DbtNodesOperator
from weirline.dbt.graph import ALONE, BUILD_TASK, REPORT, created_at
from weirline.errors import WeirlineError

if TYPE_CHECKING:
    from airflow.sdk import Context

LONGEST_WAIT = timedelta(hours=1)


class DbtFollower(BaseOperator):
    """A task that starts and, as a rule, ends in the triggerer."""

    start_from_trigger = True

    def __init__(self, *, patience: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        trigger = "weirline.airflow.triggers.FollowTrigger"
        self.start_trigger_args = StartTriggerArgs(trigger, next_method="end", timeout=patience)
        # A pool may count deferred tasks, and these would then leave the build task no slot.
        self.pool_slots = 0
        self.on_failure_callback = [partial(_if_it_ran, each) for each in self.on_failure_callback]

    @property
    def build(self) -> DbtGroupOperator:
        build = self.task_group and self.task_group[BUILD_TASK]
        assert isinstance(build, DbtGroupOperator)
        return build

    def resume_execution(self, next_method: str, next_kwargs: Any, context: "Context") -> Any:
        """With no event, the wait has timed out or the triggerer has failed: so look from here."""
        if event := (next_kwargs or {}).get("event"):
            return self._end(context, *event)
        return self.execute(context)

    def execute(self, context: "Context") -> Any:
        from weirline.airflow.task_group.following import Follower
        from weirline.airflow.triggers import FollowTrigger

        follower = Follower(context["ti"], self.log)
        if ending := follower.decide(*follower.group.poll()):
            return self._end(context, *ending)
        if _in_dag_test():
            raise AirflowRescheduleException(datetime.now(UTC))  # type: ignore[no-untyped-call]
        assert self.start_trigger_args and self.start_trigger_args.timeout
        waited = timedelta(seconds=time.time() - created_at(follower.ti.id))
        timeout = min(max(self.start_trigger_args.timeout, waited), LONGEST_WAIT)
        trigger = FollowTrigger()  # type: ignore[no-untyped-call]
        return self.defer(trigger=trigger, method_name="end", timeout=timeout)

    def _end(self, context: "Context", state: str, why: str) -> Any:
        if state == "skipped":
            raise AirflowSkipException(why)
        if state == "upstream_failed":
            self.on_failure_callback, self.email_on_failure = [], False
        if "failed" in state:
            raise AirflowFailException(why)
        return self.work(context) if state == "work" else None

    def work(self, context: "Context") -> Any:
        raise NotImplementedError

    def twin(self, name: str) -> Self:
        """The same task under another name, with no edges, in a third of the constructor's time."""
        group: Any = self.task_group
        twin = object.__new__(type(self))
        state = vars(twin)
        for key, value in vars(self).items():
            state[key] = value.copy() if type(value) in (dict, list, set) else value
        state.update(upstream_task_ids=set(), downstream_task_ids=set(), task_group=None)
        twin.params, twin.task_id = copy.copy(self.params), group.child_id(name)
        group.add(twin)
        self.dag.add_task(twin)
        return twin

    def follow(self, tasks: Sequence[BaseOperator]) -> None:
        """Draw edges from tasks of the same group."""
        for task in tasks:
            task.downstream_task_ids.add(self.task_id)
            self.upstream_task_ids.add(task.task_id)

    def update_relative(self, other: Any, upstream: bool = True, edge_modifier: Any = None) -> None:
        if upstream:
            self.build.set_upstream(other)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        """dbt runs once for all, so the build task must wait for what any follower waits for."""
        self.build.set_upstream(task_or_task_list)
        super().set_upstream(task_or_task_list, edge_modifier)


def _in_dag_test() -> bool:
    """`airflow dags test` runs one task at a time, and would wait in a trigger for ever."""
    from airflow.sdk.execution_time import supervisor, task_runner

    comms = getattr(task_runner, "SUPERVISOR_COMMS", None)
    return isinstance(comms, supervisor.InProcessSupervisorComms)


def _if_it_ran(callback: Callable[["Context"], None], context: "Context") -> None:
    """A task behind a failure ends as failed, but like any `upstream_failed` calls nothing."""
    if context.get("exception"):
        callback(context)


class DbtNode(DbtFollower):
    """Shows how its nodes ended. Cleared without the build task, it runs them itself."""

    _alone: DbtGroupOperator | None = None

    def work(self, context: "Context") -> Any:
        from airflow.sdk.execution_time.timeout import timeout

        def record(state: str, error: object = "") -> None:
            context["ti"].xcom_push(ALONE, {"state": state, "error": str(error), "at": time.time()})

        record("failed")
        self._alone = alone = self.build.prepare_for_execution()
        prefix = alone.task_id.removesuffix(BUILD_TASK)
        (alone.own,) = (task for task in alone.plan.tasks if prefix + task.id == self.task_id)
        alone.retries = 0
        alone.render_template_fields(context)
        # Declared only now, so that the DAG does not carry an outlet for each of its tasks.
        self.outlets = [*self.outlets, *([assets.BUILT] if alone.emit_assets else [])]
        limit = alone.execution_timeout
        try:
            with timeout(limit.total_seconds()) if limit else nullcontext():  # type: ignore[no-untyped-call]
                summary = alone.conclude(context, DbtNodesOperator.invoke(alone, context))
        except WeirlineError as error:
            record("failed", error)
            raise AirflowFailException(str(error)) from None
        record("success")
        return summary

    def on_kill(self) -> None:
        if self._alone:
            self._alone.on_kill()


class DbtAssets(DbtFollower):
    """Emits the assets of what was built and tested by a build task that then failed."""

    def work(self, context: "Context") -> None:
        self.outlets, ti = [*self.outlets, assets.BUILT], context["ti"]
        report = ti.xcom_pull(self.build.task_id, key=REPORT, map_indexes=ti.map_index)
        for id, package in report["tested"].items():
            context["outlet_events"][assets.BUILT].add(assets.node_asset(id, package))


class DbtVerdict(DbtFollower):
    """Passes only if dbt has passed every node of the group."""
