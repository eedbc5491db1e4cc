"""The DAGs that weirline supplies. A sync publishes this file among a project's own."""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, CronTriggerTimetable, Param

from weirline.airflow import settings
from weirline.airflow.copying import CopyOperator, LoginOperator
from weirline.airflow.loading import RequestOperator, SourceOperator, fail_if_refused
from weirline.airflow.repairing import RepairOperator
from weirline.airflow.watching import watch
from weirline.config import LOCAL, Feed
from weirline.deployment import Deployment
from weirline.history import monitors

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
    doc_md="Do the work of `weirline restore`, `undo`, `forget` and `orphans --drop`.",
    schedule=None,
    params={
        "action": Param("restore", enum=["restore", "undo", "forget", "drop"]),
        "arguments": Param({}, type="object"),
    },
    max_active_runs=1,
    is_paused_upon_creation=False,
    default_args=TRIES,
    tags=["weirline"],
):
    RepairOperator(task_id="repair")

with DAG(
    monitors.DAG,
    doc_md="Look for tables that are stale, or whose rows or columns are unusual, and send each "
    "finding as an alert. It reads only the bucket, and a finding fails no run.",
    schedule=CronTriggerTimetable("*/10 * * * *", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=False,
    default_args=TRIES | {"execution_timeout": timedelta(hours=1)},
    tags=["weirline"],
):
    PythonOperator(task_id="watch", python_callable=watch)


def scheduled(feed: Feed, about: str, **more: Any) -> DAG:
    return DAG(
        feed.dag,
        doc_md=about,
        schedule=CronTriggerTimetable(feed.schedule, timezone="UTC"),
        start_date=datetime(2025, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        default_args=TRIES,
        tags=["weirline"],
        **more,
    )


config = settings()
env = Deployment.current().env if config.sources else LOCAL

for name, source in config.sources_in(env).items():
    about = f"Load each new or changed file of `[sources.{name}]` into `{source.table}`."
    with scheduled(source.feed(name), about):
        load = SourceOperator(task_id="load", source=name)
        load >> PythonOperator(task_id="check", python_callable=fail_if_refused)

for name, database in config.databases_in(env).items():
    about = f"Copy the database of `[sources.{name}]` into the schema `{database.schema_name}`."
    params = {
        "accept": Param([], type="array", description="Tables whose change is right after all."),
        "check": Param(False, type="boolean", description="Prove each copy, changed or not."),
        "afresh": Param([], type="array", description="Tables to read whole, with no deleted row."),
    }
    with scheduled(database.feed(name), about, params=params):
        CopyOperator(task_id="load", source=name) >> PythonOperator(
            task_id="check",
            python_callable=fail_if_refused,
            op_kwargs={"advice": "The other tables were copied."},
        )

if config.databases_in(env):
    with DAG(
        "weirline-login",
        doc_md="Try each source's database. `weirline doctor` and `status` trigger this DAG.",
        schedule=None,
        is_paused_upon_creation=False,
        tags=["weirline"],
    ):
        LoginOperator(task_id="login")
