"""The tasks of a `DbtTaskGroup`."""

import copy
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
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
from weirline.airflow.operators import DbtBuildOperator
from weirline.dbt.command import selecting
from weirline.dbt.graph import ALONE, DRIVER, REPORT, Plan, Task, created_at
from weirline.dbt.graph_report import Report, Tally, details
from weirline.dbt.job import GraphPart, Job
from weirline.dbt.results import UNCHANGED, Line, Node, Result, tested
from weirline.errors import WeirlineError

if TYPE_CHECKING:
    from airflow.sdk import Context

REPORT_EVERY = 0.3  # seconds, at most this often
PASSED = "passed"  # in the driver's state store, which outlasts its tries
LONGEST_WAIT = timedelta(hours=1)


class DbtNodesOperator(DbtBuildOperator):
    """Runs exactly the nodes of a plan, or of its task `own`, in a release of the plan's shape."""

    _kept: Mapping[str, Node] = {}  # passed before this task was cleared

    def __init__(
        self, *, plan: Plan, own: Task | None = None, source_freshness: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.plan = plan
        self.own = own
        self.source_freshness = source_freshness

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        job = job or self.job(context)
        job = job if job.project else replace(job, shape=self.plan.shape)
        job = (
            replace(job, group=self.task_group.node_id or "")
            if self.own and self.task_group
            else job
        )
        plan = self.plan.only(self.own) if self.own else self.plan
        whole = Result(self.verb, self._kept)
        for verb, wanted in plan.commands(without=self._kept).items():
            held = wanted & plan.behind({n.id for n in whole.nodes.values() if not n.passed})
            whole = replace(
                whole, nodes={**whole.nodes, **{id: Node(id, "skipped") for id in held}}
            )
            if whole.error or wanted == held:
                continue
            part = self._part(replace(job, incomplete=not whole.ok), verb, wanted - held)
            ended = super().invoke(context, part)
            nodes, seconds = {**whole.nodes, **ended.nodes}, whole.seconds + ended.seconds
            whole = replace(ended, verb=self.verb, nodes=nodes, seconds=seconds)
        if self.own and "The graph and the run disagree" in (whole.error or ""):
            self._skip_if_overtaken(context)
        return whole

    def _skip_if_overtaken(self, context: "Context") -> None:
        """A sync can add a task ahead of those that have passed. No last task would see it fail."""
        from weirline.airflow.following import Group

        if not (after := self.get_flat_relative_ids(upstream=False)):
            return
        group = Group.of(context["ti"])
        if context["ti"].try_number == 1:
            states = group.states(task_ids=list(after))
            if "success" in states.values():
                raise AirflowSkipException("A sync added this after the run had gone past it.")

    def _part(self, job: Job, verb: str, nodes: set[str]) -> Job:
        # The user's flags are those of `dbt build`, most of which the other commands would refuse.
        choosing = selecting(job.command.flags)
        flags = {self.verb: job.command.flags, "test": choosing}.get(verb, ())
        command = replace(job.command, verb=verb, nodes=tuple(sorted(nodes)), flags=flags)
        if verb == self.verb:
            before = self.plan.before(self.own) if self.own else self._kept
            job = replace(job, gates=tuple(id for id in before if id.startswith("test.")))
        # This run's vars, variables or target may enable more than the release's did, so dbt
        # resolves the selection again. Every other task waits for one that leads.
        leads = not self.own or self.plan.leads(self.own)
        if command.may_compare:  # each task then asks, but one that is cleared alone is to run
            leads = not (self.own and isinstance(self, DbtGroupOperator))
        if selecting(flags) == choosing and leads:
            others = tuple(id for task in self.plan.tasks for id in task.nodes if id not in nodes)
            return replace(job, command=command, part=GraphPart(others, self.source_freshness))
        return replace(job, command=replace(command, select=(), exclude=(), selector=None))

    def details(self, result: Result) -> Iterator[Line]:
        return details(list(result.nodes.values())) if self.own else super().details(result)

    def tested(self, result: Result) -> list[Node]:
        """A model whose tests have a task of their own leaves its asset to that task."""
        if not self.own:
            return super().tested(result)
        if model := self.plan.tested_by(self.own):
            if all(node.status == UNCHANGED for node in result.nodes.values()):
                return []
            _, package, name = model.nodes[0].split(".", 2)
            theirs = model.id.startswith(f"{package}.{name}")
            return [Node(model.nodes[0], "success", package=package if theirs else None)]
        after = (task for task in self.plan.tasks if self.own.id in task.upstream)
        return [] if any(map(self.plan.tested_by, after)) else super().tested(result)


class DbtGroupOperator(DbtNodesOperator):
    """The driver: it runs the whole plan, and reports each task's end for the others to read."""

    _tally: Tally | None = None

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        from airflow.sdk._shared.secrets_masker import redact

        ti, run = context["ti"], context["dag_run"]
        self._tally = tally = Tally(self.plan.tasks, lambda text: str(redact(text)))
        over = threading.Event()
        report: Report = {
            "started": time.time(),
            "run_started": str((run.start_date or run.run_after).timestamp()),
            "last_try": ti.try_number > ti.max_tries,
            "tasks": {},
            "tested": {},
            "ok": None,
            "error": None,
        }

        def send() -> None:
            # Once it has been stopped, a later try may be reporting already.
            if not (self._stop and self._stop.is_set()):
                tally.turn_page(lambda number, logs: ti.xcom_push(f"{REPORT}.{number}", logs))
                report["tasks"] = tally.outcomes.copy()
                ti.xcom_push(REPORT, report)

        def keep_sending() -> None:
            send()
            while not over.wait(REPORT_EVERY):
                if len(tally.outcomes) > len(report["tasks"]):
                    send()

        sender = threading.Thread(target=keep_sending, daemon=True)
        sender.start()
        try:
            if ti.try_number > 1:
                self._keep_what_passed(context)
            result = super().invoke(context, job)
        except BaseException as error:
            result = Result(self.verb, error=f"{type(error).__name__}: {error}")
            raise
        finally:
            over.set()
            sender.join()
            tally.close(result.error)
            planned = {id for task in self.plan.tasks for id in task.nodes}
            hooks = {id: n for id, n in result.nodes.items() if id not in planned and n.failed}
            rest = replace(result, nodes=hooks)
            report["error"] = None if rest.ok else str(redact(rest.explain()))
            report["tested"] = {node.id: node.package for node in tested(tally.nodes, planned)}
            report["ok"] = result.ok
            report["last_try"] |= result.permanent
            send()
        # A start hook would run again, and might undo what had passed.
        started = any("-on-run-start-" in id for id in result.nodes)
        if report["last_try"] and not (result.ok or report["error"] or started):
            self._note_what_passed(context, result, report)
        elif ti.try_number > 1 and (result.ok or report["last_try"]):
            context["task_state_store"].delete(PASSED)
        return result

    def _note_what_passed(self, context: "Context", result: Result, report: Report) -> None:
        tasks: Any = [id for id, each in report["tasks"].items() if each["state"] == "success"]
        untested: Any = {
            node.id: {"relation": node.relation, "package": node.package, "tests": [*node.tests]}
            for node in result.nodes.values()
            if node.relation and node.passed and node.id not in report["tested"]
        }
        context["task_state_store"].set(PASSED, {"tasks": tasks, "untested": untested})

    def _keep_what_passed(self, context: "Context") -> None:
        """Cleared after nodes failed, it leaves out the tasks that passed and were not cleared."""
        from weirline.airflow.following import Group

        noted: Any = context["task_state_store"].get(PASSED)
        if not noted:
            return
        group = Group.of(context["ti"])
        states = group.states(task_group_id=group.id)
        noted["tasks"] = [id for id in noted["tasks"] if states.get(id) == "success"]
        context["task_state_store"].set(PASSED, noted)  # so that a retry leaves out no more
        kept = [id for task in self.plan.tasks if task.id in noted["tasks"] for id in task.nodes]
        why = "Passed before the clearing."
        self._kept = {
            id: Node(id, "success", why, earlier=True, **noted["untested"].get(id, {}))
            for id in kept
        }
        for node in self._kept.values():
            self.on_node(node)

    def on_line(self, line: Line) -> None:
        super().on_line(line)
        if self._tally:
            self._tally.line(line)

    def on_node(self, node: Node) -> None:
        if self._tally:
            self._tally.node(node)


class DbtFollower(BaseOperator):
    """A task that starts and, as a rule, ends in the triggerer."""

    start_from_trigger = True

    def __init__(self, *, patience: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        trigger = "weirline.airflow.triggers.FollowTrigger"
        self.start_trigger_args = StartTriggerArgs(trigger, next_method="end", timeout=patience)
        # A pool may count deferred tasks, and these would then leave the driver no slot.
        self.pool_slots = 0
        self.on_failure_callback = [partial(_if_it_ran, each) for each in self.on_failure_callback]

    @property
    def driver(self) -> DbtGroupOperator:
        driver = self.task_group and self.task_group[DRIVER]
        assert isinstance(driver, DbtGroupOperator)
        return driver

    def resume_execution(self, next_method: str, next_kwargs: Any, context: "Context") -> Any:
        """With no event, the wait has timed out or the triggerer has failed: so look from here."""
        if event := (next_kwargs or {}).get("event"):
            return self._end(context, *event)
        return self.execute(context)

    def execute(self, context: "Context") -> Any:
        from weirline.airflow.following import Follower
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
            self.driver.set_upstream(other)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        """dbt runs once for all, so it is the driver that must wait for what any task waits for."""
        self.driver.set_upstream(task_or_task_list)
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
    """Shows how its nodes ended. Cleared without the driver, it runs them itself."""

    _alone: DbtGroupOperator | None = None

    def work(self, context: "Context") -> Any:
        from airflow.sdk.execution_time.timeout import timeout

        def record(state: str, error: object = "") -> None:
            context["ti"].xcom_push(ALONE, {"state": state, "error": str(error), "at": time.time()})

        record("failed")
        self._alone = alone = self.driver.prepare_for_execution()
        prefix = alone.task_id.removesuffix(DRIVER)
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
    """Emits the assets of what was built and tested by a driver that then failed."""

    def work(self, context: "Context") -> None:
        self.outlets, ti = [*self.outlets, assets.BUILT], context["ti"]
        report = ti.xcom_pull(self.driver.task_id, key=REPORT, map_indexes=ti.map_index)
        for id, package in report["tested"].items():
            context["outlet_events"][assets.BUILT].add(assets.node_asset(id, package))


class DbtVerdict(DbtFollower):
    """Passes only if dbt has passed every node of the group."""
