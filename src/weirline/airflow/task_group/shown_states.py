"""Have Airflow's screens show how each try of a follower ended.

Airflow counts a follower's wait as its time, keeps the end of a try that was cleared, and lets no
task call itself `upstream_failed`. So each try leaves its `Ending` in XCom, and the task's row gets
the state and the times of that try's ending, or no times. On an Airflow that is not tested, all
of this is left out.
"""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from weirline.airflow import internals
from weirline.dbt.graph import BUILD_TASK, ENDING, FOLLOWERS, REPORT, VERDICT
from weirline.dbt.graph_report import Outcome

NOTE_LENGTH = 1000  # Airflow's limit
HELD = "upstream_failed"
MENDED = "What failed in this try has since passed, in its own task."
UNDONE = "This had passed. A task of its group was then run again, and failed."


def set_up(components: Collection[str]) -> None:
    """Once in a process of Airflow's, named by its command."""
    if "scheduler" in components:
        internals.forget_end_when_deferred(FOLLOWERS)
    if "triggerer" in components:
        internals.correct_ends_of_triggers(FOLLOWERS, ENDING, _show_ending)
    if "api-server" in components:
        internals.correct_ends_on_workers(FOLLOWERS, ENDING, _show_ending)
        internals.rewrite_when_task_fails(
            ("DbtGroupOperator", "DbtNode"), "DbtVerdict", _undo_verdict
        )


def when_run_ends(run: Any) -> None:
    """A run that is marked, or times out, ends its followers before they have an ending."""
    internals.rewrite_tasks(run, "DbtVerdict", (ENDING, REPORT), _show_group)


def forget_report(ti: Any) -> None:
    """The web server calls this when a task is marked failed.

    Without its report, a build task stops the followers that were cleared with it. They could not
    otherwise tell it from one that had failed before they were cleared alone.
    """
    internals.delete_xcom(ti, "DbtGroupOperator", REPORT)


def _own_ending(row: internals.TaskRow) -> Any:
    ending = row.xcoms.get(ENDING)
    return ending if ending and ending["try"] == row.try_number else None


def _show_ending(row: internals.TaskRow) -> None:
    ending = _own_ending(row) or {"state": None, "ran": None}
    if row.state == "failed" and ending["state"] == HELD:
        row.state = HELD
    _show_times(row, ending["ran"])


def _show_times(row: internals.TaskRow, ran: list[float] | None) -> None:
    row.start_date = row.end_date = row.duration = None
    if ran:
        row.start_date, row.end_date = (datetime.fromtimestamp(at, UTC) for at in ran)
        row.duration = ran[1] - ran[0]


def _show_later_failure(row: internals.TaskRow, outcome: Outcome | None) -> None:
    """The build task may run nodes again that had passed, when their task has already ended."""
    ending = _own_ending(row)
    has_passed = ending and ending["state"] == row.state == "success"
    if has_passed and outcome and outcome["state"] == "failed" and outcome["at"] > ending["at"]:
        row.state, row.note = "failed", outcome["error"][:NOTE_LENGTH]
        _show_times(row, outcome["ran"])


def _undo_verdict(failed: str, verdict: internals.TaskRow) -> None:
    """A task may be cleared without those after it, and Airflow judges a run by the last ones."""
    if verdict.state == "success" and failed.startswith(verdict.task_id.removesuffix(VERDICT)):
        verdict.state, verdict.note = "failed", UNDONE


def _show_group(group: Any, rows: dict[str, internals.TaskRow]) -> None:
    build, verdict = (rows.get(f"{group.group_id}.{name}") for name in (BUILD_TASK, VERDICT))
    if build is None:
        return
    report = build.xcoms.get(REPORT) or {}
    followers = {id: row for id, row in rows.items() if row is not build}
    for id, row in followers.items():
        _show_ending(row)
        _show_later_failure(row, report.get("tasks", {}).get(id.removeprefix(f"{group.group_id}.")))
    for id, row in followers.items():
        before = (
            followers[other] for other in group.children[id].upstream_task_ids & followers.keys()
        )
        was_waiting = row is not verdict and any(other.state != "success" for other in before)
        never_ran = was_waiting or (build.state in (HELD, "skipped") and not report)
        if row.state == "failed" and never_ran and not _own_ending(row):
            row.state = HELD
    passed = {row.state for row in followers.values()} <= {"success", "removed"}
    only_nodes_failed = report.get("ok") is False and not report.get("error")
    is_mended = verdict and (_own_ending(verdict) or {}).get("state") == "success"
    if is_mended and passed and only_nodes_failed and build.state == "failed":
        build.state, build.note = "success", MENDED
