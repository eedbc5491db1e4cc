"""The DAGs that weirline supplies. A sync publishes this file among a project's own."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, CronTriggerTimetable, Param

from weirline.airflow import settings
from weirline.airflow.loading import RequestOperator, SourceOperator, fail_if_refused
from weirline.airflow.repairing import RepairOperator
from weirline.deployment import Deployment

TRIES = {
    "retries": 2,
    "retry_delay": timedelta(seconds=10),
    "execution_timeout": timedelta(hours=12),
}

with DAG(
    "weirline-load",
    doc_md="Load what `weirline load --table` has landed. That command triggers this DAG. "
    "A refused file fails its run, and sends no alert.",
    schedule=None,
    params={
        "table": Param("raw_data.orders", type="string"),
        "files": Param([], type="array", description="The request's files, for people to read."),
        "request": Param(None, type=["null", "string"]),
        "rebuild": Param(False, type="boolean", description="Load the table's whole landing."),
    },
    max_active_runs=2,
    is_paused_upon_creation=False,
    default_args=TRIES,
    tags=["weirline"],
):
    RequestOperator(task_id="load")

with DAG(
    "weirline-repair",
    doc_md="Do the work of `weirline restore`, `undo` and `orphans --drop`, which trigger it.",
    schedule=None,
    params={
        "action": Param("restore", enum=["restore", "undo", "drop"]),
        "arguments": Param({}, type="object"),
    },
    max_active_runs=1,
    is_paused_upon_creation=False,
    default_args=TRIES,
    tags=["weirline"],
):
    RepairOperator(task_id="repair")

config = settings()
for name, source in (config.sources_in(Deployment.current().env) if config.sources else {}).items():
    with DAG(
        source.feed(name).dag,
        doc_md=f"Load each new or changed file of `[sources.{name}]` into `{source.table}`.",
        schedule=CronTriggerTimetable(source.schedule, timezone="UTC"),
        start_date=datetime(2025, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        default_args=TRIES,
        tags=["weirline"],
    ):
        load = SourceOperator(task_id="load", source=name)
        load >> PythonOperator(task_id="check", python_callable=fail_if_refused)
