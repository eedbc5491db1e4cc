"""What a trigger cannot say of its task, written by Airflow's own processes through the plugin.

No verdict depends on this. It makes the screens tell the story that the logs do.
"""

from datetime import UTC, datetime
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from sqlalchemy import delete, select
from sqlalchemy.orm import object_session

from weirline.dbt.graph import DRIVER, REPORT, VERDICT, created_at

FAILED = ("failed", "upstream_failed")


def settle(run: Any) -> None:
    """In the scheduler, in the transaction that ends the run."""
    groups = [task.task_group for task in run.dag.tasks if task.task_type == "DbtVerdict"]
    if not groups or not (session := object_session(run)):
        return
    where = {"dag_id": run.dag_id, "run_id": run.run_id}
    # A row that is locked is being cleared or marked.
    rows = select(TaskInstance).filter_by(**where).execution_options(populate_existing=True)
    found = session.scalars(rows.with_for_update(of=TaskInstance, skip_locked=True))
    tis = {(ti.task_id, ti.map_index): ti for ti in found}
    notes = session.scalars(select(XComModel).filter_by(key=REPORT, **where))
    reports = {(note.task_id, note.map_index): note.value for note in notes}
    for group in groups:
        for id, index in tis:
            if id == f"{group.group_id}.{DRIVER}":
                own = {id: tis[id, index] for id in group.children if (id, index) in tis}
                report = reports.get((id, index))
                _settle(group, own, report if isinstance(report, dict) else {})


def _settle(group: Any, tis: dict[str, Any], report: dict[str, Any]) -> None:
    prefix = f"{group.group_id}."
    driver, verdict = tis.pop(prefix + DRIVER), tis.get(prefix + VERDICT)
    for id, ti in tis.items():
        outcome = report.get("tasks", {}).get(id.removeprefix(prefix))
        own = outcome and (ti.try_number < 2 or outcome["at"] > created_at(ti.id))
        before = (tis[other].state for other in group.children[id].upstream_task_ids & tis.keys())
        held = outcome["state"] == "upstream_failed" if own else any(s in FAILED for s in before)
        if ti.state == "failed" and ti is not verdict and (held or driver.state == FAILED[1]):
            ti.state = "upstream_failed"
        # Airflow counts the wait as the task's time, and keeps the end of a try that was cleared.
        if own and outcome["ran"]:
            ti.start_date, ti.end_date = (datetime.fromtimestamp(at, UTC) for at in outcome["ran"])
        elif ti.start_date and ti.end_date and ti.end_date < ti.start_date:
            ti.end_date = max(ti.updated_at, ti.start_date)
        if ti.start_date and ti.end_date:
            ti.duration = (ti.end_date - ti.start_date).total_seconds()
    mended = report.get("ok") is False and not report["error"]
    if mended and driver.state == "failed" and verdict and verdict.state == "success":
        driver.state = "success"
        driver.note = driver.note or "What failed in this try has since passed, in its own task."


def forget(driver: Any) -> None:
    """In the web server, when a driver is marked failed: that stops the tasks cleared with it.

    They could not otherwise tell it from a driver that failed before they were cleared alone.
    """
    if session := object_session(driver):
        names = ("dag_id", "run_id", "task_id", "map_index")
        where = {name: getattr(driver, name) for name in names}
        session.execute(delete(XComModel).filter_by(key=REPORT, **where))
