"""What a trigger cannot say of its task, which the plugin writes to Airflow's database.

No verdict depends on this. It makes the screens tell the story that the logs do, and on an Airflow
that is not tested it is left out.
"""

from datetime import UTC, datetime
from typing import Any

from weirline.airflow import internals
from weirline.dbt.graph import BUILD_TASK, REPORT, VERDICT

HELD = "upstream_failed"
MENDED = "What failed in this try has since passed, in its own task."


def write_final_states(run: Any) -> None:
    """The scheduler calls this when a run ends."""
    internals.rewrite_tasks(run, "DbtVerdict", REPORT, _correct)


def forget_report(ti: Any) -> None:
    """The web server calls this when a task is marked failed.

    Without its report, a build task stops the followers that were cleared with it. They could not
    otherwise tell it from one that had failed before they were cleared alone.
    """
    internals.delete_xcom(ti, "DbtGroupOperator", REPORT)


def _correct(group: Any, tis: dict[str, Any]) -> None:
    """Give one group's tasks dbt's own times, and the states that a trigger could not."""
    prefix = f"{group.group_id}."
    build, verdict = tis.get(prefix + BUILD_TASK), tis.get(prefix + VERDICT)
    if build is None:
        return
    tis = {id: ti for id, ti in tis.items() if ti is not build}
    report = build.xcom if isinstance(build.xcom, dict) else {}
    for id, ti in tis.items():
        outcome = report.get("tasks", {}).get(id.removeprefix(prefix))
        own = outcome and (ti.try_number < 2 or outcome["at"] > internals.created_at(ti))
        before = (tis[other].state for other in group.children[id].upstream_task_ids & tis.keys())
        held = outcome["state"] == HELD if own else any(s in ("failed", HELD) for s in before)
        if ti.state == "failed" and ti is not verdict and (held or build.state == HELD):
            ti.state = HELD
        # Airflow counts the wait as the task's time, and keeps the end of a try that was cleared.
        if own and outcome["ran"]:
            ti.start_date, ti.end_date = (datetime.fromtimestamp(at, UTC) for at in outcome["ran"])
        elif ti.start_date and ti.end_date and ti.end_date < ti.start_date:
            ti.end_date = max(ti.updated_at, ti.start_date)
        if ti.start_date and ti.end_date:
            ti.duration = (ti.end_date - ti.start_date).total_seconds()
    passed = {ti.state for ti in tis.values()} <= {"success", "removed"}
    only_nodes_failed = report.get("ok") is False and not report.get("error")
    if verdict and passed and only_nodes_failed and build.state == "failed":
        build.state, build.note = "success", MENDED
