# ruff: noqa: F811
"""What is slow to bring about in a real Airflow. tests/e2e/test_group_features.py runs one."""

import pytest

from tests.operate.test_runs import DAG, DETAILS, a_run, airflow, listing  # noqa: F401
from weirline.dbt.job import STARTS_AT_DATE
from weirline.errors import BadInput, WeirlineError
from weirline.operate import backfill

DAY = "2024-03-01T00:00:00Z"
BARE = {"timezone": "UTC", "timetable_summary": "0 0 * * *", "timetable_periodic": True}
BARE |= dict.fromkeys(("next_dagrun_data_interval_start", "next_dagrun_data_interval_end"), DAY)


@pytest.fixture
def daily(airflow):
    airflow.routes |= {
        f"GET /dags/{DAG}/details": DETAILS | BARE,
        "GET /backfills": listing("backfills", []),
        "GET /dags/~/dagRuns": listing("dag_runs", []),
        "POST /backfills/dry_run": {"total_entries": 1},
        "POST /backfills": {"id": 1},
    }
    return airflow


def made(airflow):
    return [c["Body"] for c in airflow.calls if (c["Method"], c["Path"]) == ("POST", "/backfills")]


def test_a_run_that_is_run_again_keeps_its_conf_and_so_its_interval(daily):
    backfill.run(DAG, DAY, DAY)
    earlier = a_run("success") | {"logical_date": DAY, "run_type": "backfill"}
    daily.routes["GET /dags/~/dagRuns"] = listing("dag_runs", [earlier])
    assert backfill.run(DAG, DAY, DAY)[DAY].state == "success"
    assert [body["dag_run_conf"] for body in made(daily)] == [{STARTS_AT_DATE: True}, None]


@pytest.mark.parametrize(("count", "why"), [(0, "no period"), (1001, "1,000 at most")])
def test_no_runs_or_too_many_are_refused_before_any_is_made(daily, count, why):
    daily.routes["POST /backfills/dry_run"] = {"total_entries": count}
    with pytest.raises(BadInput, match=why):
        backfill.run(DAG, DAY, DAY)
    assert not made(daily)


def test_a_backfill_is_waited_for_only_if_its_runs_have_ended(daily):
    unclosed = listing("backfills", [{"completed_at": None, "from_date": DAY, "to_date": DAY}])
    daily.in_turn("GET /backfills", unclosed, listing("backfills", []), unclosed)
    backfill.run(DAG, DAY, DAY)
    daily.routes["GET /dags/~/dagRuns"] = listing("dag_runs", [a_run("running")])
    with pytest.raises(WeirlineError, match="under way"):
        backfill.run(DAG, DAY, DAY)
    assert len(made(daily)) == 1
