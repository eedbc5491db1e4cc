"""What a trigger cannot say of its task, written by Airflow's own processes through the plugin.

No verdict depends on this. It makes the screens tell the story that the logs do.
"""

from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from airflow.models.taskinstance import TaskInstance, TaskInstanceNote
from airflow.models.xcom import XComModel
from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.orm import object_session

from weirline.dbt.graph import BUILD_TASK, REPORT, VERDICT, created_at

TASKS: Any = TaskInstance.__table__
NOTES: Any = TaskInstanceNote.__table__
READ = ("id", "task_id", "map_index", "try_number", "updated_at")
WRITTEN = ("state", "start_date", "end_date", "duration")
HELD = "upstream_failed"
MENDED = "What failed in this try has since passed, in its own task."


def write_final_states(run: Any) -> None:
    """In the scheduler's transaction that ends the run, but apart from its session's objects."""
    groups = [task.task_group for task in run.dag.tasks if task.task_type == "DbtVerdict"]
    if not groups or not (session := object_session(run)):
        return
    where, database = {"dag_id": run.dag_id, "run_id": run.run_id}, session.connection()
    with database.begin_nested():
        columns = [TASKS.c[name] for name in (*READ, *WRITTEN)]
        # A row that is locked is being cleared or marked.
        rows = select(*columns).filter_by(**where).with_for_update(skip_locked=True)
        found = database.execute(rows).mappings()
        tis = {(row["task_id"], row["map_index"]): SimpleNamespace(**row) for row in found}
        notes = select(XComModel.task_id, XComModel.map_index, XComModel.value)
        changed: list[Any] = []
        for id, index, report in database.execute(notes.filter_by(key=REPORT, **where)).all():
            tis.get((id, index), SimpleNamespace()).report = report
        for group in groups:
            for id, index in tis:
                if id == f"{group.group_id}.{BUILD_TASK}":
                    own = {id: tis[id, index] for id in group.children if (id, index) in tis}
                    changed += own.values()
                    if _correct(group, own) and not database.scalar(_note(own[id].id)):
                        database.execute(insert(NOTES).values(ti_id=own[id].id, content=MENDED))
        values = [{"ti": ti.id} | {name: getattr(ti, name) for name in WRITTEN} for ti in changed]
        if values:
            database.execute(update(TASKS).where(TASKS.c.id == bindparam("ti")), values)


def _note(ti_id: Any) -> Any:
    return select(NOTES.c.ti_id).filter_by(ti_id=ti_id)


def _correct(group: Any, tis: dict[str, Any]) -> bool:
    """Change one group's tasks, and say whether its build task's failure has been mended."""
    prefix = f"{group.group_id}."
    build, verdict = tis[prefix + BUILD_TASK], tis.get(prefix + VERDICT)
    tis = {id: ti for id, ti in tis.items() if ti is not build}
    report = found if isinstance(found := getattr(build, "report", None), dict) else {}
    for id, ti in tis.items():
        outcome = report.get("tasks", {}).get(id.removeprefix(prefix))
        own = outcome and (ti.try_number < 2 or outcome["at"] > created_at(ti.id))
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
    only_nodes = report.get("ok") is False and not report.get("error")
    if mended := bool(verdict and passed and only_nodes and build.state == "failed"):
        build.state = "success"
    return mended


def forget(build: Any) -> None:
    """In the web server, when a build task is marked failed: that stops the tasks cleared with it.

    They could not otherwise tell it from a build task that failed before they were cleared alone.
    """
    if session := object_session(build):
        names = ("dag_id", "run_id", "task_id", "map_index")
        where = {name: getattr(build, name) for name in names}
        session.execute(delete(XComModel).filter_by(key=REPORT, **where))
