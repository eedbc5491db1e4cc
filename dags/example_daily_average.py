"""An example: a model that builds its run's day, up to a watermark from an upstream task.

Rerun an old date, and that date alone is rebuilt: `weirline run example-daily-average --date D`.
"""

from datetime import UTC, datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, CronDataIntervalTimetable
from airflow.sdk.exceptions import AirflowSkipException

from weirline.airflow import DbtRunOperator, settings


def newest_load() -> int:
    # Imported here, so that Airflow does not pay for the driver each time it parses this file.
    from weirline.deployment import Deployment
    from weirline.warehouse.connect import connect

    schema = settings().dbt.schema_name
    with connect(Deployment.current().warehouse) as connection:
        cursor = connection.cursor()
        built = (
            "select 1 from information_schema.tables where table_schema = %s and table_name = %s"
        )
        if not cursor.execute(built, (schema, "quote")).fetchall():
            raise AirflowSkipException("No quotes have been loaded yet.")
        cursor.execute(f'select coalesce(max(load_id), 0) from "{schema}".quote')
        return int(cursor.fetchone()[0])


if settings().quotes:
    with DAG(
        "example-daily-average",
        doc_md=__doc__,
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
        start_date=datetime(2025, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        default_args={"retries": 2},
    ):
        watermark = PythonOperator(task_id="watermark", python_callable=newest_load)
        average = DbtRunOperator(
            task_id="average",
            select="example_daily_average",
            vars={"watermark": "{{ ti.xcom_pull(task_ids='watermark') }}"},
        )
        watermark >> average
