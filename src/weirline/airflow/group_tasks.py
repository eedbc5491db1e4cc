"""The tasks of a `DbtTaskGroup`."""

import copy
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from airflow.sdk import BaseOperator
from airflow.triggers.base import StartTriggerArgs

from weirline.airflow import assets
from weirline.airflow.operators import DbtBuildOperator
from weirline.dbt.command import selecting
from weirline.dbt.graph import DRIVER, REPORT, Plan, Task
from weirline.dbt.graph_report import Report, Tally
from weirline.dbt.job import GraphPart, Job
from weirline.dbt.results import Line, Node, Result

if TYPE_CHECKING:
    from airflow.sdk import Context

REPORT_EVERY = 0.3  # seconds, at most this often


class DbtNodesOperator(DbtBuildOperator):
    """Runs exactly the nodes of a plan, or of its task `own`, in a release of the plan's shape."""

    def __init__(
        self, *, plan: Plan, own: Task | None = None, source_freshness: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.plan = plan
        self.own = own
        self.source_freshness = source_freshness

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        job = replace(job or self.job(context), shape=self.plan.shape)
        plan = self.plan.only(self.own) if self.own else self.plan
        whole = Result(self.verb)
        for verb, wanted in plan.commands().items():
            held = wanted & plan.behind({n.id for n in whole.nodes.values() if not n.passed})
            whole = replace(
                whole, nodes={**whole.nodes, **{id: Node(id, "skipped") for id in held}}
            )
            if whole.error or wanted == held:
                continue
            part = super().invoke(context, self._part(job, verb, wanted - held))
            nodes, seconds = {**whole.nodes, **part.nodes}, whole.seconds + part.seconds
            whole = replace(part, verb=self.verb, nodes=nodes, seconds=seconds)
        return whole

    def _part(self, job: Job, verb: str, nodes: set[str]) -> Job:
        # The user's flags are those of `dbt build`, most of which the other commands would refuse.
        choosing = selecting(job.command.flags)
        flags = {self.verb: job.command.flags, "test": choosing}.get(verb, ())
        command = replace(job.command, verb=verb, nodes=tuple(sorted(nodes)), flags=flags)
        # This run's vars, variables or target may enable more than the release's did, so dbt
        # resolves the selection again. Every other task waits for one that leads.
        if selecting(flags) == choosing and (not self.own or self.plan.leads(self.own)):
            others = tuple(id for task in self.plan.tasks for id in task.nodes if id not in nodes)
            return replace(job, command=command, part=GraphPart(others, self.source_freshness))
        return replace(job, command=replace(command, select=(), exclude=(), selector=None))


class DbtGroupOperator(DbtNodesOperator):
    """The driver: it runs the whole plan, and reports each task's end for the triggers to read."""

    _tally: Tally | None = None

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        from airflow.sdk._shared.secrets_masker import redact

        ti = context["ti"]
        self._tally = tally = Tally(self.plan.tasks, lambda text: str(redact(text)))
        started, over = time.time(), threading.Event()

        def send(ok: bool | None) -> None:
            report: Report = {
                "started": started,
                "last_try": ti.try_number > ti.max_tries,
                "tasks": tally.outcomes.copy(),
                "built": {
                    n.id: n.package for n in tally.nodes.copy().values() if n.passed and n.relation
                },
                "ok": ok,
            }
            ti.xcom_push(REPORT, report)

        def keep_sending() -> None:
            send(None)
            sent = 0
            while not over.wait(REPORT_EVERY):
                if len(tally.outcomes) > sent:
                    sent = len(tally.outcomes)
                    send(None)

        sender = threading.Thread(target=keep_sending, daemon=True)
        sender.start()
        result = Result(self.verb, error="The task that ran dbt was stopped: see its log.")
        try:
            result = super().invoke(context, job)
        finally:
            over.set()
            sender.join()
            tally.close(result.error)
            send(result.ok)
        return result

    def on_line(self, line: Line) -> None:
        super().on_line(line)
        if self._tally:
            self._tally.line(line)

    def on_node(self, node: Node) -> None:
        if self._tally:
            self._tally.node(node)


class Follower(BaseOperator):
    """A task that starts and, as a rule, ends in the triggerer."""

    start_from_trigger = True

    @property
    def driver(self) -> DbtGroupOperator:
        driver = self.task_group and self.task_group[DRIVER]
        assert isinstance(driver, DbtGroupOperator)
        return driver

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


def _started_by(trigger: str) -> StartTriggerArgs:
    return StartTriggerArgs(f"weirline.airflow.triggers.{trigger}", next_method="resume")


class DbtNode(Follower):
    """Shows how its nodes ended. Cleared without the driver, it runs them itself."""

    start_trigger_args = _started_by("NodeTrigger")
    _alone: DbtGroupOperator | None = None

    def resume(self, context: "Context", event: object = None) -> Any:
        self._alone = alone = self.driver.prepare_for_execution()
        prefix = alone.task_id.removesuffix(DRIVER)
        (alone.own,) = (task for task in alone.plan.tasks if prefix + task.id == self.task_id)
        alone.render_template_fields(context)
        # Declared only now, so that the DAG does not carry an outlet for each of its tasks.
        self.outlets = [assets.BUILT] if alone.emit_assets else []
        return alone.conclude(context, DbtNodesOperator.invoke(alone, context))

    def on_kill(self) -> None:
        if self._alone:
            self._alone.on_kill()


class DbtAssets(Follower):
    """Emits the assets of what was built by a driver that then failed."""

    start_trigger_args = _started_by("AssetsTrigger")

    def resume(self, context: "Context", event: object = None) -> None:
        self.outlets = [assets.BUILT]
        report = context["ti"].xcom_pull(self.driver.task_id, key=REPORT)
        for id, package in report["built"].items():
            context["outlet_events"][assets.BUILT].add(assets.node_asset(id, package))


class DbtVerdict(Follower):
    """Passes only if every task of the group did."""

    start_trigger_args = _started_by("VerdictTrigger")
