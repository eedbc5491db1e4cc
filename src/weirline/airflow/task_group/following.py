"""How a group's tasks end, by the report that its build task keeps in XCom.

States can be marked by hand, so work counts as done only where the report says so, or where a
task that ran dbt by itself has said so since.
"""

import time
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from weirline.airflow import internals
from weirline.airflow.task_group.siblings import ENDED, FAILED, UNSTARTED, Group, States
from weirline.dbt.graph import ASSETS, BUILD_TASK, REPORT, VERDICT
from weirline.dbt.graph_report import Report, State, TaskOutcome
from weirline.dbt.results import held_by

AGAIN = f"Clear the task {BUILD_TASK} with its downstream tasks."


class Ending(NamedTuple):
    """How one try of a follower ends. Airflow's screens show this, and nothing inferred."""

    state: State | Literal["work"]  # work: it goes on, on a worker
    why: str = ""
    ran: list[float] | None = None  # when dbt began and ended its nodes for this try
    at: float | None = None  # when that was known, if it was before now
    digest: str = ""  # of the nodes that it is about

    def as_xcom(self, try_number: int) -> dict[str, Any]:
        """An `Outcome`, and its try: Airflow keeps a deferred task's XCom when it is cleared."""
        at = self.at or time.time()
        return {
            "state": self.state,
            "error": self.why,
            "ran": self.ran,
            "at": at,
            "digest": self.digest,
            "try": try_number,
        }


def cleared_at(ti: Any) -> float:
    """When a follower was cleared, or 0 in its first try. Only a tested Airflow can say."""
    return internals.created_at(ti) if ti.try_number > 1 else 0.0


class Follower:
    """One try of one task. It is the same in the triggerer and on a worker."""

    def __init__(self, ti: Any, log: Any, since: float) -> None:
        """Work from before `since`, when the task was cleared, is not this try's."""
        self.ti, self.log, self.group = ti, log, Group.of(ti)
        self.name = ti.task_id.removeprefix(f"{self.group.id}.")
        self.since = since
        self.awaited = False  # the build task had yet to start, so this was not cleared without it
        self.shown = 0.0  # the last outcome that was logged

    def decide(self, states: States, report: Report | None) -> Ending | None:
        """How the task ends, or None to look again."""
        build = states[BUILD_TASK]
        self.awaited |= build in UNSTARTED
        if build == "upstream_failed":
            return Ending(
                "upstream_failed", "dbt did not run, since a task before the group failed."
            )
        # Airflow also skips what is unfinished when a run times out, or is marked.
        if build == "skipped" and (self.awaited or not report or report["ok"]):
            return Ending("skipped", "dbt did not run, since the group was skipped.")
        decide = {ASSETS: self._assets, VERDICT: self._verdict}.get(self.name, self._node)
        return decide(states, report)

    def _node(self, states: States, report: Report | None) -> Ending | None:
        build = states[BUILD_TASK]
        outcome = report["tasks"].get(self.name) if report else None
        if report and outcome and outcome["at"] > self.since:
            final = outcome["state"] == "success" or report["last_try"] or build in ENDED
            if outcome["at"] != self.shown:
                self._show(outcome, final)
            ending = Ending(
                outcome["state"], outcome["error"], outcome["ran"], outcome["at"], outcome["digest"]
            )
            return ending if final else None
        if build not in ENDED:
            return None
        if report and not self.since and report["ok"] is not None:
            run = self.ti.get_template_context()["dag_run"]
            if report["run_started"] == str(run.start_date.timestamp()):
                return Ending("skipped", "A sync added this after the run's dbt had started.")
        elif not report or report["started"] > self.since or self.awaited:
            why = f"The task {BUILD_TASK} ended ({build}) with no result."
            return Ending("failed", f"{why} {AGAIN}")
        before = self._before(self.ti.task, states)
        if any(state not in ENDED for state in before.values()):
            return None
        if any(state != "success" for state in before.values()):
            return Ending("upstream_failed", held_by(self._causes(before, states)))
        return Ending("work", f"The task {BUILD_TASK} has ended, so this one runs dbt by itself.")

    def _assets(self, states: States, report: Report | None) -> Ending | None:
        """Airflow takes asset events only from a worker, and only from a task that succeeds."""
        report = report if report and report["started"] > self.since else None
        if report and report["ok"]:
            return Ending("success", f"The task {BUILD_TASK} emits the assets.")
        if states[BUILD_TASK] not in ENDED:
            return None
        return Ending("work" if report and report["tested"] else "success")

    def _verdict(self, states: States, report: Report | None) -> Ending | None:
        """Airflow judges a run by its last tasks alone, so this answers for all of the group."""
        build = states[BUILD_TASK]
        passed = bool(report and report["ok"] and report["started"] > self.since)
        if not passed and build not in ENDED:
            return None
        if not report or report["ok"] is None or (report["ok"] and build in FAILED):
            return Ending("failed", f"The task {BUILD_TASK} did not see dbt to its end. {AGAIN}")
        if report["error"]:
            return Ending("failed", f"{report['error']}\n{AGAIN}")
        nodes = {
            id: state
            for id, state in states.items()
            if id not in (BUILD_TASK, ASSETS, VERDICT) and state != "removed"
            if id in report["tasks"] or state != "skipped"  # or a sync added it too late
        }
        # When dbt has just passed, its tasks need not be waited for.
        unknown = [id for id in nodes if not (passed and id in report["tasks"])]
        if any(nodes[id] not in ENDED for id in unknown):
            return None
        if failed := {id: state for id, state in nodes.items() if state in FAILED}:
            causes = self._causes(failed, states)
            outcomes = (self.group.last_outcome(id, report) for id in causes[:3])
            errors = (outcome["error"] for outcome in outcomes if outcome)
            names = ", ".join(causes)
            return Ending("failed", "\n".join([f"These did not pass: {names}.", *errors]).strip())
        if undone := sorted(id for id in unknown if not self._has_passed(id, report)):
            why = "Whatever their states say, dbt has not passed"
            return Ending("failed", f"{why} {', '.join(undone)}. Clear them, with what follows.")
        if passed and not unknown:
            return Ending("success", "Every node ran and passed.")
        if states.get(ASSETS, "removed") not in ENDED:
            return None
        return Ending(
            "work", "Each task has passed at some time. A worker compares that with the project."
        )

    def _has_passed(self, task: str, report: Report) -> bool:
        outcome = self.group.last_outcome(task, report)
        return bool(outcome and outcome["state"] == "success")

    def _before(self, task: Any, states: States) -> States:
        inside = task.upstream_task_ids & task.task_group.children.keys()
        names = {id.removeprefix(f"{self.group.id}.") for id in inside} - {BUILD_TASK}
        return {id: states[id] for id in names if states.get(id, "removed") != "removed"}

    def _causes(self, among: States, states: States) -> list[str]:
        """The first tasks not to pass, on the ways to those `among` which did not."""
        tasks, first = self.ti.task.task_group.children, []
        stopped = [id for id, state in among.items() if state != "success"]
        seen = set(stopped)
        while stopped:
            task = tasks.get(f"{self.group.id}.{(id := stopped.pop())}")
            before = self._before(task, states) if task else {}
            behind = {other for other, state in before.items() if state in (*FAILED, "skipped")}
            first += [] if behind else [id]
            stopped += behind - seen
            seen |= behind
        return sorted(first)

    def _show(self, outcome: TaskOutcome, final: bool) -> None:
        self.shown, log = outcome["at"], outcome["log"]
        if isinstance(log, int):
            log = (self.group.xcom(BUILD_TASK, f"{REPORT}.{log}") or {}).get(self.name, [])
        for level, lines in groupby(log, key=itemgetter(0)):  # each record costs the triggerer
            text = "\n".join(text for _, text in lines)
            getattr(self.log, "warning" if level == "warn" else level)("%s", text)
        if not final:
            self.log.warning("%s\nThe task %s will retry it.", outcome["error"], BUILD_TASK)
