"""The tasks of a `DbtTaskGroup` that run dbt."""

import threading
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from weirline.airflow import assets, masking
from weirline.airflow.operators import DbtBuildOperator
from weirline.airflow.task_group.following import Ending
from weirline.airflow.task_group.kept import NOTHING, Kept, KeptStore
from weirline.airflow.task_group.siblings import Group
from weirline.dbt import builds
from weirline.dbt.command import selecting
from weirline.dbt.graph import BUILDS, ENDING, REPORT, Plan, Task
from weirline.dbt.graph_report import Report, Tally, details
from weirline.dbt.job import InGroup, Job
from weirline.dbt.results import Line, Node, Result

if TYPE_CHECKING:
    from airflow.sdk import Context

REPORT_EVERY = 0.3  # seconds, at most this often


class DbtNodesOperator(DbtBuildOperator):
    """Runs exactly the nodes of a plan, or of its task `own`, in a release of the plan's shape."""

    _kept: Kept = NOTHING
    _not_cleared: Collection[str] = ()  # tasks whose relations are from before a clearing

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
        self._not_cleared = self._builders_not_cleared(context)
        kept = {id: Node(id, "success", earlier=True) for id in self._kept.nodes(plan)}
        whole = Result(self.verb, kept)
        for verb, wanted in plan.commands(without=kept).items():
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
        if self.own and (built := builds.of(whole.nodes.values())):
            context["ti"].xcom_push(BUILDS, built)
        return whole

    def _builders_not_cleared(self, context: "Context") -> Collection[str]:
        run = context["dag_run"]
        if not (self.own and run.clear_number and run.start_date):
            return self._kept.passed_at
        group, cleared = Group.of(context["ti"]), run.start_date.timestamp()
        builders = self.plan.builders_of_inputs(self.own)
        since = {id for id, b in group.builds(builders).items() if b["at"] > cleared}
        return {task.id for task in builders if since.isdisjoint(task.nodes)}

    def on_node(self, node: Node) -> None:
        """A node that fails on a table from before the clearing may need that table built anew."""
        if not (node.failed and self._not_cleared):
            return
        failing = self.plan.tasks_of([node.id])
        builders = (each for task in failing for each in self.plan.builders_of_inputs(task))
        if names := ", ".join(task.id for task in builders if task.id in self._not_cleared):
            advice = (
                f"{node.id} read {names} as built before the run was cleared. If you have mended "
                f"that since, clear {names} with the downstream tasks, so that it is built again."
            )
            self.on_line(Line(advice, "warn", node.id))

    def _place_in_group(self, job: Job) -> InGroup:
        shape = None if job.project else self.plan.shape
        place = InGroup(shape, checks_freshness=self.source_freshness)
        group = (self.task_group and self.task_group.node_id) or ""
        if not self.own:
            shown = {id: f"{group}.{task.id}" for task in self.plan.tasks for id in task.nodes}
            followers = tuple({*shown.values()}) if job.command.may_compare else ()
            return replace(place, drives=group, task_of=shown, related_tasks=followers)
        upstream = self.get_flat_relative_ids(upstream=True) if job.command.may_compare else ()
        return replace(
            place,
            id=group,
            related_tasks=tuple(upstream),
            build_task=self.task_id if isinstance(self, DbtGroupOperator) else None,
        )

    def _skip_if_overtaken(self, context: "Context") -> None:
        """A sync can add a task ahead of those that have passed. No last task would see it fail."""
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
            before = self.plan.before(self.own) if self.own else self._kept.nodes(self.plan)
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

    def to_announce(self, context: "Context", result: Result) -> builds.Builds:
        """A build's asset is left to the task in which the last of its tests passes."""
        passed = dict.fromkeys(result.nodes, inf)
        if not self.own:
            kept = self._tested(self._kept.builds, passed | self._kept.nodes(self.plan))
            return assets.unannounced(kept) | super().to_announce(context, result)
        own = self._tested(super().to_announce(context, result), passed)
        tests = (result.nodes[id] for id in self.own.nodes if id.startswith("test."))
        tested = {parent for test in tests for parent in test.parents}
        if context["dag_run"].clear_number and not isinstance(self, DbtGroupOperator):
            tested |= self._first_to_read()  # A sync may have removed the test that held one back.
        if not (tested := tested - passed.keys()):
            return own
        # This comes first, so that of two tasks that test one model, one at least sees the other.
        ending = Ending("success", digest=self.own.digest)
        context["ti"].xcom_push(ENDING, ending.as_xcom(context["ti"].try_number))
        return own | self._tested_by_all(Group.of(context["ti"]), tested, passed)

    def _first_to_read(self) -> set[str]:
        """The nodes of the tasks that this one is the first to follow."""
        assert self.own
        tasks = self.plan.tasks
        earlier = {id for task in tasks[: tasks.index(self.own)] for id in task.upstream}
        followed = (task for task in tasks if task.id in set(self.own.upstream) - earlier)
        return {id for task in followed for id in task.nodes}

    def _tested_by_all(
        self, group: Group, nodes: set[str], passed: dict[str, float]
    ) -> builds.Builds:
        """Of the builds that other tasks made of these nodes, those whose assets are now owed."""
        known = group.builds(self.plan.tasks_of(nodes))
        built = {id: known[id] for id in nodes & known.keys()}
        others = {test for build in built.values() for test in build["tests"]} - passed.keys()
        passed_elsewhere = group.passed_at(self.plan.tasks_of(others))
        return assets.unannounced(self._tested(built, passed_elsewhere | passed))

    def _tested(self, built: builds.Builds, passed_at: Mapping[str, float]) -> builds.Builds:
        planned = {id for task in self.plan.tasks for id in task.nodes}
        return builds.tested(built, planned, passed_at)


class DbtGroupOperator(DbtNodesOperator):
    """The build task runs the whole plan, and reports how each task ends for the followers."""

    _tally: Tally | None = None

    def invoke(self, context: "Context", job: Job | None = None) -> Result:
        ti, run, store = context["ti"], context["dag_run"], KeptStore(context)
        self._tally = tally = Tally(self.plan.tasks, masking.redact)
        over = threading.Event()
        report: Report = {
            "started": time.time(),
            "run_started": str((run.start_date or run.run_after).timestamp()),
            "last_try": ti.try_number > ti.max_tries,
            "tasks": {},
            "tested": [],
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
            job = job or self.job(context)
            if job.attempt and ti.try_number > 1:
                self._kept = store.load() if job.attempt.is_retry else store.renew(self.plan)
            for task in self.plan.tasks:
                if task.id in self._kept.passed_at:
                    tally.keep(task, self._kept.passed_at[task.id])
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
            built = self._kept.builds | builds.of(tally.nodes.values())
            if self.emit_assets and not result.ok:
                ti.xcom_push(BUILDS, built)
                now = {id: inf for id, node in tally.nodes.items() if node.passed}
                report["tested"] = list(self._tested(built, now | self._kept.nodes(self.plan)))
            report["ok"] = result.ok
            report["last_try"] |= result.permanent
            send()
        # A start hook would run again, and might undo what had passed.
        started = any("-on-run-start-" in id for id in result.nodes)
        if report["last_try"] and not (result.ok or report["error"] or started):
            passed = {id: o["at"] for id, o in tally.outcomes.items() if o["state"] == "success"}
            store.save(Kept(passed, built), self.plan)
        elif ti.try_number > 1 and (result.ok or report["last_try"]):
            store.forget()
        return result

    def on_line(self, line: Line) -> None:
        super().on_line(line)
        if self._tally:
            self._tally.line(line)

    def on_node(self, node: Node) -> None:
        super().on_node(node)
        if self._tally:
            self._tally.node(node)
