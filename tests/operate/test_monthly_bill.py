import json
import re
from pathlib import Path

import pytest

from tests.history.conftest import node, store  # noqa: F401
from weirline import config
from weirline.config.env_settings import NODE_TYPES
from weirline.config.mwaa_settings import CLASSES
from weirline.history.reader import Reader
from weirline.operate import monthly_bill, prices, workload
from weirline.operate.workload import Dag
from weirline.project.init import init

ROOT = Path(__file__).parents[2]
USUAL = {"warehouse": {"kind": "cluster"}, "airflow": {"class": "mw1.small"}}


def starter(**quotes):
    dailies = (Dag(cron, (cron,)) for cron in ("0 3 * * *", "0 0 * * *", "2 0 * * *"))
    quotes = config.Quotes(**quotes)
    dags = Dag("bitcoin-price", (quotes.schedule,)), Dag("quote-marts", seconds=120), *dailies
    return workload.with_quotes(dags, quotes)


def bill(quotes=None, slowness=1, **environment):
    settings = config.Environment.model_validate(environment)
    return monthly_bill.items(starter(**(quotes or {})), settings, slowness)


def line(items, name):
    return next((item.monthly_usd for item in items if item.item == name), 0)


def test_everything_that_can_be_configured_has_a_price():
    assert (set(prices.MWAA), set(prices.NODE_HOUR)) == (set(CLASSES), set(NODE_TYPES))


def test_the_usual_stack_adds_up_by_hand():
    items = bill(**USUAL)
    assert [line(items, name) for name in ("MWAA", "Redshift")] == [357.7, 396.39]
    assert 790 < monthly_bill.total(items) < 800


@pytest.mark.parametrize(
    ("quotes", "seconds_a_day"),
    [
        # The marts start 60 s into the hour's first load, and two daily DAGs join them.
        ({}, 288 * 90 + 24 * 90 + 30),
        ({"load_every": "1h"}, 24 * 210),
        ({"load_every": "1d"}, 210 + 90),
        ({"schedule": "* * * * *"}, 86_400),
    ],
)
def test_serverless_is_billed_once_for_jobs_that_overlap(quotes, seconds_a_day):
    expected = seconds_a_day / 86_400 * 730
    assert workload.busy_hours(starter(**quotes)) == pytest.approx(expected, rel=0.001)


def test_a_short_job_is_billed_for_a_minute():
    hours = workload.busy_hours((Dag("daily", ("@daily",), seconds=3),))
    assert hours == pytest.approx(60 / 86_400 * 730)


def test_a_second_zone_doubles_the_cluster_and_an_existing_vpc_needs_no_gateway():
    items = bill(**USUAL, multi_az=True)
    assert line(items, "Redshift") == pytest.approx(4 * 396.39)
    network = {"vpc_id": "vpc-0a1b2c3d", "subnet_ids": ["subnet-0a1b2c3d", "subnet-1a1b2c3d"]}
    assert line(bill(network=network), "NAT gateways") == 0


def test_a_saving_is_what_the_changed_setting_really_saves():
    settings = config.Environment.model_validate(USUAL)
    found = {
        one.setting: one.monthly_usd
        for one in monthly_bill.savings(starter(), config.Quotes(), settings)
    }
    changed = bill({"load_every": "1h"}, airflow=USUAL["airflow"])
    best = next(iter(found))
    assert best == 'warehouse.kind = "serverless", quotes.load_every = "1h"'
    assert found[best] == pytest.approx(
        monthly_bill.total(bill(**USUAL)) - monthly_bill.total(changed)
    )


THEIRS = """
from datetime import timedelta

from airflow.sdk import DAG, Asset, task

for name, schedule in {"often": timedelta(hours=1), "after": [Asset("x")], "by-hand": None}.items():
    with DAG(name, schedule=schedule):
        task(lambda: 1, task_id="t", outlets=[Asset("x")] if name == "often" else [])()
"""


@pytest.mark.slow
def test_the_project_s_own_dags_are_priced_as_the_manual_says(tmp_path, monkeypatch, cli):
    page = (ROOT / "docs/operations.md").read_text()
    text = re.search(r"### Five-minute quotes.*?```toml\n(.*?)```", page, re.DOTALL)[1]
    init(root := tmp_path / "shop")
    monkeypatch.chdir(root)
    (root / "weirline.toml").write_text(f'name = "shop"\n{text}')
    printed = json.loads(cli("cost", "--json").out)
    assert printed["monthly_usd"] == pytest.approx(sum(i["monthly_usd"] for i in printed["items"]))
    assert f"This comes to ${printed['monthly_usd']:.0f}" in page

    (root / "dags/theirs.py").write_text(THEIRS)
    more = json.loads(cli("cost", "--json").out)
    added = {each["dag"]: each["runs"] for each in more["dags"] if each not in printed["dags"]}
    assert added == {"often": 730, "after": 730}
    assert more["monthly_usd"] > printed["monthly_usd"] + 30


def test_recorded_runs_replace_the_assumed_time(store, bucket):  # noqa: F811
    for number, seconds in enumerate((400, 500, 9000)):
        store(f"r{number}", [node("a", number * 10_000, seconds)], at=number * 10_000)
    found = workload.measured((Dag("shop"), Dag("new")), Reader(bucket))
    assert [(dag.seconds, dag.measured) for dag in found] == [(500, True), (90, False)]


def test_a_schedule_that_passes_the_usage_limit_is_pointed_out():
    settings = config.Environment.model_validate({"warehouse": {"usage_limit": 100}})
    assert "raise usage_limit" in " ".join(monthly_bill.notes(starter(), settings))
