from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pendulum
import pytest
from airflow.sdk import DAG, Asset, AssetOrTimeSchedule, CronTriggerTimetable
from airflow.sdk import MultipleCronTriggerTimetable as Several

from weirline.airflow import interval
from weirline.dbt.job import NO_INTERVAL, STARTS_AT_DATE

DAY = datetime(2024, 3, 31, tzinfo=UTC)
HOUR = timedelta(hours=1)
HOURLY = CronTriggerTimetable("@hourly", timezone="UTC")


def of(schedule, date=DAY, span=timedelta(), conf=None, zone="UTC"):
    dag = DAG("d", schedule=schedule, start_date=pendulum.datetime(2024, 1, 1, tz=zone))
    run = SimpleNamespace(logical_date=date, run_after=DAY + 12.5 * HOUR, conf=conf)
    run.data_interval_start, run.data_interval_end = date, date and date + span
    found = interval.variables(run, dag.timetable).values()
    return [text if text == NO_INTERVAL else text[5:16] for text in found]


@pytest.mark.parametrize(
    ("schedule", "date", "expected"),
    [
        ("@daily", DAY, ["03-30 00:00", "03-31 00:00"]),
        ("@daily", DAY + HOUR, ["03-30 00:00", "03-31 00:00"]),
        ("@daily", DAY - timedelta(microseconds=1), ["03-29 00:00", "03-30 00:00"]),
        ("@daily", None, ["03-30 00:00", "03-31 00:00"]),
        ("@quarterly", DAY, ["10-01 00:00", "01-01 00:00"]),
        ("0 0 * * 1-5", DAY + 24 * HOUR, ["03-29 00:00", "04-01 00:00"]),
        (6 * HOUR, DAY, ["03-30 18:00", "03-31 00:00"]),
        (Several("0 0 * * *", "0 20 * * *", timezone="UTC"), DAY, ["03-30 20:00", "03-31 00:00"]),
        (
            AssetOrTimeSchedule(timetable=HOURLY, assets=Asset("a")),
            None,
            ["03-31 11:00", "03-31 12:00"],
        ),
        (None, DAY, [NO_INTERVAL, "03-31 00:00"]),
        ([Asset("a")], None, [NO_INTERVAL, "03-31 12:30"]),
    ],
)
def test_a_run_with_an_empty_interval_gets_the_last_whole_period(schedule, date, expected):
    assert of(schedule, date) == expected


def test_a_run_keeps_an_interval_of_its_own():
    assert of("@daily", span=HOUR) == of(None, span=HOUR) == ["03-31 00:00", "03-31 01:00"]


def test_a_day_that_was_asked_for_is_that_day_in_the_dags_zone():
    asked = {STARTS_AT_DATE: True}
    assert of("@daily", conf=asked) == ["03-31 00:00", "04-01 00:00"]
    short = of("@daily", DAY - HOUR, conf=asked, zone="Europe/Berlin")
    assert short == ["03-30 23:00", "03-31 22:00"]
