"""The tasks of a `DbtTaskGroup` that run dbt."""

import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import (
    AirflowSkipException,
)

from weirline.airflow import masking, task_state
from weirline.airflow.operators import DbtBuildOperator
from weirline.dbt.command import selecting
from weirline.dbt.graph import REPORT, Plan, Task
from weirline.dbt.graph_report import Report, Tally, details
from weirline.dbt.job import InGroup, Job
from weirline.dbt.results import UNCHANGED, Line, Node, Result, tested

if TYPE_CHECKING:
    from airflow.sdk import Context

REPORT_EVERY = 0.3  # seconds, at most this often
PASSED = "passed"  # in the build task's state store, which outlasts its tries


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
        job = replace(job, group=self._place_in_group(job))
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

    def _place_in_group(self, job: Job) -> InGroup:
        shape = None if job.project else self.plan.shape
        place = InGroup(shape, checks_freshness=self.source_freshness)
        group = (self.task_group and self.task_group.node_id) or ""
        if not self.own:
            return replace(place, drives=group)
        upstream = self.get_flat_relative_ids(upstream=True) if job.command.may_compare else ()
        return replace(place, id=group, upstream_tasks=tuple(upstream))

    def _skip_if_overtaken(self, context: "Context") -> None:
        """A sync can add a task ahead of those that have passed. No last task would see it fail."""
        from weirline.airflow.task_group.following import Group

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
            tests = tuple(id for id in before if id.startswith("test."))
            job = replace(job, group=replace(job.group, passed_tests=tests))
        # This run's vars, variables or target may enable more than the release's did, so dbt
        # resolves the selection again. Every other task waits for one that leads.
        leads = not self.own or self.plan.leads(self.own)
        if command.may_compare:  # each task then asks, but one that is cleared alone is to run
            leads = not (self.own and isinstance(self, DbtGroupOperator))
        if selecting(flags) == choosing and leads:
            others = tuple(id for task in self.plan.tasks for id in task.nodes if id not in nodes)
            return replace(job, command=command, group=replace(job.group, other_nodes=others))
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
    """The build task runs the whole plan, and reports how each task ends for the followers."""

    _tally: Tally | None = None

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        ti, run = context["ti"], context["dag_run"]
        self._tally = tally = Tally(self.plan.tasks, masking.redact)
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
            report["error"] = None if rest.ok else masking.redact(rest.explain())
            report["tested"] = {node.id: node.package for node in tested(tally.nodes, planned)}
            report["ok"] = result.ok
            report["last_try"] |= result.permanent
            send()
        # A start hook would run again, and might undo what had passed.
        started = any("-on-run-start-" in id for id in result.nodes)
        if report["last_try"] and not (result.ok or report["error"] or started):
            self._note_what_passed(context, result, report)
        elif ti.try_number > 1 and (result.ok or report["last_try"]):
            task_state.store(context).delete(PASSED)
        return result

    def _note_what_passed(self, context: "Context", result: Result, report: Report) -> None:
        tasks: Any = [id for id, each in report["tasks"].items() if each["state"] == "success"]
        untested: Any = {
            node.id: {"relation": node.relation, "package": node.package, "tests": [*node.tests]}
            for node in result.nodes.values()
            if node.relation and node.passed and node.id not in report["tested"]
        }
        task_state.store(context).set(PASSED, {"tasks": tasks, "untested": untested})

    def _keep_what_passed(self, context: "Context") -> None:
        """Cleared after nodes failed, it leaves out the tasks that passed and were not cleared."""
        from weirline.airflow.task_group.following import Group

        noted: Any = task_state.store(context).get(PASSED)
        if not noted:
            return
        group = Group.of(context["ti"])
        states = group.states(task_group_id=group.id)
        noted["tasks"] = [id for id in noted["tasks"] if states.get(id) == "success"]
        task_state.store(context).set(PASSED, noted)  # so that a retry leaves out no more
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
