"""Have Airflow's screens show how each try of a follower ended.

Airflow counts a follower's wait as its time, keeps the end of a try that was cleared, and lets no
task call itself `upstream_failed`. So each try leaves its `Ending` in XCom, and the task's row gets
the state and the times of that try's ending, or no times. No verdict depends on this, and on an
Airflow that is not tested it is left out.
"""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from weirline.airflow import internals
from weirline.dbt.graph import BUILD_TASK, ENDING, FOLLOWERS, REPORT, VERDICT

HELD = "upstream_failed"
MENDED = "What failed in this try has since passed, in its own task."


def set_up(components: Collection[str]) -> None:
    """Once in a process of Airflow's, named by its command."""
    if "scheduler" in components:
        internals.forget_end_when_deferred(FOLLOWERS)
    if "triggerer" in components:
        internals.correct_ends_of_triggers(FOLLOWERS, ENDING, _show_ending)
    if "api-server" in components:
        internals.correct_ends_on_workers(FOLLOWERS, ENDING, _show_ending)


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
    row.start_date = row.end_date = row.duration = None
    if ran := ending["ran"]:
        row.start_date, row.end_date = (datetime.fromtimestamp(at, UTC) for at in ran)
        row.duration = ran[1] - ran[0]


def _show_group(group: Any, rows: dict[str, internals.TaskRow]) -> None:
    build, verdict = (rows.get(f"{group.group_id}.{name}") for name in (BUILD_TASK, VERDICT))
    if build is None:
        return
    followers = {id: row for id, row in rows.items() if row is not build}
    for id, row in followers.items():
        _show_ending(row)
        before = (
            followers[other] for other in group.children[id].upstream_task_ids & followers.keys()
        )
        was_waiting = row is not verdict and any(other.state != "success" for other in before)
        never_ran = was_waiting or build.state in (HELD, "skipped")
        if row.state == "failed" and never_ran and not _own_ending(row):
            row.state = HELD
    report = build.xcoms.get(REPORT) or {}
    passed = {row.state for row in followers.values()} <= {"success", "removed"}
    only_nodes_failed = report.get("ok") is False and not report.get("error")
    if verdict and passed and only_nodes_failed and build.state == "failed":
        build.state, build.note = "success", MENDED
