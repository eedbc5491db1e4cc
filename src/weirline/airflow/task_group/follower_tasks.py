"""The tasks of a `DbtTaskGroup` that follow its build task's report."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSkipException,
    AirflowTaskTimeout,
)
from airflow.triggers.base import StartTriggerArgs

from weirline.airflow import assets, internals, task_state
from weirline.airflow.task_group.dbt_tasks import DbtGroupOperator, DbtNodesOperator
from weirline.airflow.task_group.following import AGAIN, Ending, Follower, cleared_at
from weirline.airflow.task_group.siblings import Group
from weirline.dbt import builds
from weirline.dbt.graph import BUILD_TASK, BUILDS, ENDING, REPORT
from weirline.dbt.graph_report import span
from weirline.errors import WeirlineError

if TYPE_CHECKING:
    from airflow.sdk import Context

LONGEST_WAIT = timedelta(hours=1)
LOOK_AGAIN = timedelta(seconds=5)  # for a follower that cannot wait in the triggerer
ENDED_AT = "ended_at"  # in a follower's state store, which outlasts its tries


class DbtFollower(BaseOperator):
    """A task that starts and, as a rule, ends in the triggerer.

    On an Airflow that is not tested it is an ordinary task, which reads the report from a worker.
    """

    def __init__(self, *, patience: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if internals.is_tested():
            trigger = "weirline.airflow.triggers.FollowTrigger"
            self.start_from_trigger = True
            self.start_trigger_args = StartTriggerArgs(trigger, next_method="end", timeout=patience)
            # A pool may count deferred tasks, and these would then leave the build task no slot.
            internals.take_no_pool_slot(self)
        self.on_failure_callback = [partial(_if_it_ran, each) for each in self.on_failure_callback]

    @property
    def build(self) -> DbtGroupOperator:
        build = self.task_group and self.task_group.get_child_by_label(BUILD_TASK)
        assert isinstance(build, DbtGroupOperator)
        return build

    def resume_execution(self, next_method: str, next_kwargs: Any, context: "Context") -> Any:
        """With no event, the wait has timed out or the triggerer has failed: so look from here."""
        if event := (next_kwargs or {}).get("event"):
            return self._end(context, Ending(*event))
        return self.execute(context)

    def execute(self, context: "Context") -> Any:
        if internals.is_tested():
            return self._end_or_defer(context)
        return self._end_or_reschedule(context)

    def _end_or_defer(self, context: "Context") -> Any:
        from weirline.airflow.triggers import FollowTrigger

        ti = context["ti"]
        follower = Follower(ti, self.log, cleared_at(ti))
        if ending := follower.decide(*follower.group.poll()):
            return self._end(context, ending)
        if internals.in_dag_test():  # it runs one task at a time, so a trigger would wait for ever
            raise AirflowRescheduleException(datetime.now(UTC))  # type: ignore[no-untyped-call]
        assert self.start_trigger_args and self.start_trigger_args.timeout
        waited = timedelta(seconds=time.time() - internals.created_at(ti))
        timeout = min(max(self.start_trigger_args.timeout, waited), LONGEST_WAIT)
        trigger = FollowTrigger()  # type: ignore[no-untyped-call]
        return self.defer(trigger=trigger, method_name="end", timeout=timeout)

    def _end_or_reschedule(self, context: "Context") -> Any:
        """Nothing public says when a task was cleared, so each try notes when it ended."""
        ti, store = context["ti"], task_state.store(context)
        last_end: Any = store.get(ENDED_AT) if ti.try_number > 1 else None
        follower = Follower(ti, self.log, last_end or 0.0)
        if not (ending := follower.decide(*follower.group.poll())):
            raise AirflowRescheduleException(datetime.now(UTC) + LOOK_AGAIN)  # type: ignore[no-untyped-call]
        if ti.try_number > 1 and not last_end:
            self.log.warning("This is dbt's last result. Do you need a new one? %s", AGAIN)
        store.set(ENDED_AT, time.time())
        return self._end(context, ending)

    def _end(self, context: "Context", ending: Ending) -> Any:
        if ending.state == "work":
            # Declared only now, so that the DAG does not carry an outlet for each of its tasks.
            self.outlets = [*self.outlets, assets.BUILT]
            return self.work(context)
        _note(context, ending)
        if ending.state == "skipped":
            raise AirflowSkipException(ending.why)
        if ending.state == "upstream_failed":
            self.on_failure_callback, self.email_on_failure = [], False
        if "failed" in ending.state:
            raise AirflowFailException(ending.why)
        return None

    def work(self, context: "Context") -> Any:
        raise NotImplementedError

    def follow(self, tasks: Sequence[BaseOperator]) -> None:
        """Draw edges from tasks of the same group."""
        if internals.is_tested():
            internals.draw_edges(tasks, self)
        else:
            super().set_upstream(tasks)

    def update_relative(self, other: Any, upstream: bool = True, edge_modifier: Any = None) -> None:
        if upstream:
            self.build.set_upstream(other)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        """dbt runs once for all, so the build task must wait for what any follower waits for."""
        self.build.set_upstream(task_or_task_list)
        super().set_upstream(task_or_task_list, edge_modifier)


def _note(context: "Context", ending: Ending) -> None:
    context["ti"].xcom_push(ENDING, ending.as_xcom(context["ti"].try_number))


@contextmanager
def _time_limit(limit: timedelta | None) -> Iterator[None]:
    """Stop as Airflow does at an `execution_timeout`. A follower has none of its own."""
    if not limit:
        yield
        return

    def stop(*_: object) -> None:
        raise AirflowTaskTimeout(f"dbt ran for longer than its execution_timeout of {limit}.")

    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit.total_seconds())
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _if_it_ran(callback: Callable[["Context"], None], context: "Context") -> None:
    """A task behind a failure ends as failed, but like any `upstream_failed` calls nothing."""
    if context.get("exception"):
        callback(context)


class DbtNode(DbtFollower):
    """Shows how its nodes ended. Cleared without the build task, it runs them itself."""

    _alone: DbtGroupOperator | None = None

    def work(self, context: "Context") -> Any:
        _note(context, Ending("failed", "It was stopped while dbt ran."))
        self._alone = alone = self.build.prepare_for_execution()
        prefix = alone.task_id.removesuffix(BUILD_TASK)
        (own,) = (task for task in alone.plan.tasks if prefix + task.id == self.task_id)
        alone.own, alone.retries, ran = own, 0, None
        alone.render_template_fields(context)
        try:
            with _time_limit(alone.execution_timeout):
                result = DbtNodesOperator.invoke(alone, context)
                ran = span(node for node in result.nodes.values() if node.id in own.nodes)
                summary = alone.conclude(context, result)
        except WeirlineError as error:
            _note(context, Ending("failed", str(error), ran))
            raise AirflowFailException(str(error)) from None
        _note(context, Ending("success", ran=ran, digest=own.digest))
        return summary

    def on_kill(self) -> None:
        if self._alone:
            self._alone.on_kill()


class DbtAssets(DbtFollower):
    """Emits the assets of what was built and tested by a build task that then failed."""

    def work(self, context: "Context") -> None:
        group = Group.of(context["ti"])
        built, report = group.xcom(BUILD_TASK, BUILDS), group.xcom(BUILD_TASK, REPORT)
        assets.announce(context, assets.unannounced({id: built[id] for id in report["tested"]}))


class DbtVerdict(DbtFollower):
    """Passes only if dbt has passed every node of the group."""

    def work(self, context: "Context") -> None:
        """Other tasks have run dbt since the build task did, perhaps in a later release."""
        group, tasks = Group.of(context["ti"]), self.build.plan.tasks
        passed_at = group.passed_at(tasks)
        if undone := [task.id for task in tasks if not passed_at.keys() >= set(task.nodes)]:
            why = f"A sync has changed the nodes of {', '.join(undone)}."
            self._end(context, Ending("failed", f"{why} Clear them, with what follows."))
        built = group.builds(tasks)
        tested = builds.tested(built, passed_at, passed_at)
        if untested := self.build.plan.tasks_of(built.keys() - tested.keys()):
            why = f"{', '.join(task.id for task in untested)} was built again after its tests."
            self._end(context, Ending("failed", f"{why} Clear its tests, with what follows."))
        if self.build.emit_assets:  # Nothing runs after this, so it emits what is still owed.
            assets.announce(context, assets.unannounced(tested))
        _note(context, Ending("success"))
