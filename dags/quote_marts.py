"""Candles, gaps and coins from dbt.quote, with a task for each model."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.python import ShortCircuitOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

from weirline.airflow import QUOTES, DbtTaskGroup, settings
from weirline.airflow.quotes import has_quotes
from weirline.quotes.schedule import dbt_variables

if quotes := settings().quotes:
    cron = quotes.marts_cron
    with DAG(
        "quote-marts",
        doc_md=__doc__,
        schedule=CronDataIntervalTimetable(cron, timezone="UTC") if cron else [QUOTES],
        start_date=datetime(2025, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        default_args={"retries": 2, "retry_delay": timedelta(seconds=30)},
    ):
        loaded = ShortCircuitOperator(task_id="loaded", python_callable=has_quotes)
        loaded >> DbtTaskGroup(
            select="+tag:marts",
            exclude="test_type:unit",  # they check the SQL, which does not change by the hour
            env=dbt_variables(quotes.schedule),
        )
