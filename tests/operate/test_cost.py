import json
import re
import tomllib
from pathlib import Path

import pytest

from weirline import config
from weirline.config.airflow import CLASSES
from weirline.config.environment import NODE_TYPES
from weirline.operate import cost, prices
from weirline.quotes.schedule import REPAIR

ROOT = Path(__file__).parents[2]
USUAL = {"warehouse": {"kind": "cluster"}, "airflow": {"class": "mw1.small"}}


def bill(quotes=None, slowness=1, **environment):
    settings = config.Environment.model_validate(environment)
    return cost.items(config.Quotes(**(quotes or {})), settings, slowness)


def line(items, name):
    return next((item.monthly_usd for item in items if item.item == name), 0)


def test_everything_that_can_be_configured_has_a_price():
    assert (set(prices.MWAA), set(prices.NODE_HOUR)) == (set(CLASSES), set(NODE_TYPES))


def test_the_usual_stack_adds_up_by_hand():
    items = bill(**USUAL)
    assert [line(items, name) for name in ("MWAA", "Redshift")] == [357.7, 396.39]
    assert 790 < cost.total(items) < 800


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
    assert cost.busy_hours(config.Quotes(**quotes)) == pytest.approx(expected, rel=0.001)


def test_a_short_job_is_billed_for_a_minute():
    hours = cost.busy_hours(None, slowness=0.01)
    assert hours == pytest.approx(60 / 86_400 * 730)


def test_a_second_zone_doubles_the_cluster_and_an_existing_vpc_needs_no_gateway():
    items = bill(**USUAL, multi_az=True)
    assert line(items, "Redshift") == pytest.approx(4 * 396.39)
    network = {"vpc_id": "vpc-0a1b2c3d", "subnet_ids": ["subnet-0a1b2c3d", "subnet-1a1b2c3d"]}
    assert line(bill(network=network), "NAT gateways") == 0


def test_a_saving_is_what_the_changed_setting_really_saves():
    settings = config.Environment.model_validate(USUAL)
    found = {one.setting: one.monthly_usd for one in cost.savings(config.Quotes(), settings)}
    changed = bill({"load_every": "1h"}, airflow=USUAL["airflow"])
    best = next(iter(found))
    assert best == 'warehouse.kind = "serverless", quotes.load_every = "1h"'
    assert found[best] == pytest.approx(cost.total(bill(**USUAL)) - cost.total(changed))


def test_the_documented_configuration_costs_under_two_fifths_of_the_usual(project, cli):
    page = (ROOT / "docs/operations.md").read_text()
    text = re.search(r"### Five-minute quotes.*?```toml\n(.*?)```", page, re.DOTALL)[1]
    quotes = tomllib.loads(text)["quotes"]
    assert quotes["schedule"] == "*/5 * * * *"
    project(text)
    printed = json.loads(cli("cost", "--json").out)
    assert printed["monthly_usd"] == pytest.approx(sum(i["monthly_usd"] for i in printed["items"]))
    assert f"${printed['monthly_usd']:.0f}" in page
    assert printed["monthly_usd"] < cost.total(bill(quotes, slowness=2)) <= 0.4 * 790


def test_the_daily_dags_that_are_priced_are_the_starters():
    written = "".join(path.read_text() for path in (ROOT / "dags").glob("*.py"))
    crons = {*re.findall(r'"(\d+ \d+ \* \* \*)"', written.replace("@daily", "0 0 * * *"))}
    assert crons | {REPAIR} == set(cost.DAILY)


def test_a_schedule_that_passes_the_usage_limit_is_pointed_out(project, cli):
    project("[quotes]\n[env.dev]\nwarehouse = { usage_limit = 100 }")
    assert "raise usage_limit" in cli("cost", "--env", "dev").out
