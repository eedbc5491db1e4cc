"""Airflow's own features on a task group, in both modes. Runs that can share the wait do."""

import json
import os
import re
import signal

import pytest

from tests.fixtures.dag_runs import (
    assets,
    clear,
    end,
    instance,
    mark,
    mark_run,
    put,
    set_variable,
    start,
    wait_for,
)
from tests.fixtures.dbt import until
from weirline.operate import rest

DAGS = """
from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, task, task_group

from weirline.airflow import DbtTaskGroup

READY = {"is_paused_upon_creation": False}
SWITCH = "{{ var.value.get(dag.dag_id, '') }}"


def note(context):
    context["ti"].xcom_push("called", str(context.get("exception") or "passed"))


@task
def step(result=True):
    assert result


@task
def names():
    return ["x", "y"]


for mode in ("together", "apart"):
    apart = {"per_task": mode == "apart"}
    calls = {"on_success_callback": note, "on_failure_callback": note}
    with DAG(f"crowded-{mode}", default_args=calls, max_active_tasks=1, **READY):
        tolerant = {"trigger_rule": "all_done", "pool": "two", "vars": {"fail": "b"}}
        step(False) >> DbtTaskGroup(select="+ft_c", **tolerant, **apart)

    with DAG(f"mapped-{mode}", **READY):

        @task_group
        def each(name):
            DbtTaskGroup(select="ft_copy+", vars={"copy": name}, **apart)

        each.expand(name=names())

with DAG("slow", **READY):
    DbtTaskGroup(select="ft_slow+", execution_timeout=timedelta(seconds=8))

with DAG("mended", **READY):
    group = DbtTaskGroup(select="+ft_c ft_log", vars={"fail": SWITCH})
    step() >> group

with DAG("patient", **READY):
    DbtTaskGroup(select="ft_b", vars={"fail": "b"}, retries=1, retry_delay=timedelta(hours=1))
    DbtTaskGroup("hasty", select="ft_b", vars={"fail": "b"})

with DAG("impatient", **READY):
    for waiting in DbtTaskGroup(select="ft_a", emit_assets=False):
        if waiting.start_from_trigger:
            waiting.start_trigger_args.timeout = timedelta(seconds=1)

with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), **READY):
    DbtTaskGroup(select="ft_days")
"""
TABLE = "{{ config(materialized='table') }} "
APPENDS = "{{ config(materialized='incremental') }} "
FILES = {
    "dags/features.py": DAGS,
    "dbt/models/ft_a.sql": TABLE + "select 1 as id union all select 2",
    "dbt/models/ft_b.sql": TABLE
    + "select id / {{ {'b': 0, 'test': 9}.get(var('fail', ''), 1) }} as id from {{ ref('ft_a') }}",
    "dbt/models/ft_c.sql": TABLE + "select * from {{ ref('ft_b') }}",
    "dbt/models/ft_log.sql": APPENDS + "select 1 as id",
    "dbt/models/ft.yml": "models: [{name: ft_b, columns: [{name: id, data_tests: [unique]}]}]",
    "dbt/models/ft_copy.sql": APPENDS + "select '{{ var('copy', '') }}'::varchar as name",
    "dbt/models/ft_copied.sql": TABLE + "select * from {{ ref('ft_copy') }}",
    "dbt/models/ft_slow.sql": TABLE + "select pg_sleep(600)::varchar as slept",
    "dbt/models/ft_slower.sql": TABLE + "select * from {{ ref('ft_slow') }}",
    "dbt/models/ft_days.sql": APPENDS
    + """
        select * from (select '2024-03-01 12:00'::timestamp as t
          union all select '2024-03-02 12:00' union all select '2024-03-03 12:00') as days
        where t >= '{{ env_var("WEIRLINE_INTERVAL_START", "") }}'
          and t < '{{ env_var("WEIRLINE_INTERVAL_END", "") }}'
    """,
}
HOOK = "\non-run-end: \"select 1 / {{ 0 if var('fail', '') == 'hook' else 1 }}\"\n"
BEHIND = {"dbt.ft_b.test": "upstream_failed", "dbt.ft_c": "upstream_failed"}


@pytest.fixture(scope="module")
def stack(laptop):
    project = (laptop.root / "dbt/dbt_project.yml").read_text()
    with laptop.attached(), laptop.changed(FILES | {"dbt/dbt_project.yml": project + HOOK}):
        put("pools", {"name": "two", "slots": 2, "include_deferred": True})
        yield laptop


def failing(what):
    set_variable("mended", what)


def not_passed(run):
    return {task: state for task, state in run.tasks.items() if state != "success"}


def test_pools_callbacks_limits_trigger_rules_mapping_and_timeouts(stack):
    names = ["crowded-together", "crowded-apart", "mapped-together", "mapped-apart", "slow"]
    together, apart, *mapped, slow = [end(run) for run in [start(name) for name in names]]

    failed = {"step": "failed", "dbt.ft_b": "failed"} | BEHIND
    assert not_passed(together) == failed | {"dbt.build": "failed", "dbt.verdict": "failed"}
    assert not_passed(apart) == failed
    assert instance(together, "dbt.build")["pool"] == "two"
    for run in (together, apart):
        assert run.result("dbt.ft_a", "called") == "passed"
        assert "division by zero" in run.result("dbt.ft_b", "called")
        assert assets(run) == ["ft_a"]
    assert "division by zero" in together.result("dbt.verdict", "called")

    for run in mapped:
        assert not_passed(run.check()) == {}
        assert {"each.dbt.ft_copied[0]", "each.dbt.ft_copied[1]"} <= run.tasks.keys()
    copies = stack.sql("select name from dbt.ft_copy order by 1")
    assert [row["name"] for row in copies] == ["x", "x", "y", "y"]

    assert (slow.state, slow.tasks["dbt.ft_slow"]) == ("failed", "failed")
    assert "Timeout" in slow.explain()


def test_each_way_of_mending_a_failure_tells_one_story(stack):
    def logged():
        return stack.sql("select count(*) as n from dbt.ft_log")[0]["n"]

    failing("b")
    told = stack.cli("run", "mended", check=False).stderr
    assert told.count("division by zero") == 1 and "killed" not in told
    run = end(("mended", re.search(r"cli__\w+", told)[0]))
    assert "Not run, since ft_b did not pass." in run.log("dbt.ft_c")
    assert "select id / 0" in run.log("dbt.ft_b") and "scratch" not in run.log("dbt.ft_b")
    assert "2 rows" in run.log("dbt.ft_a") and "union all select 2" in run.log("dbt.ft_a")
    model, driver = (instance(run, name) for name in ("dbt.ft_a", "dbt.build"))
    assert driver["start_date"] < model["start_date"] < model["end_date"] < driver["end_date"]

    failing("")
    before = logged()
    mended = end(clear(run, only_failed=True)).check()
    assert (not_passed(mended), logged()) == ({}, before)
    assert "Built " in mended.log("dbt.ft_c") and "Not run" not in mended.log("dbt.ft_c")

    failing("test")
    run = end(start("mended"))
    query = re.search(r"(?s)shows the rows that fail \S+\n(.*?)\ntest\.", run.log("dbt.ft_b.test"))
    assert stack.json("sql", query[1]) == [{"unique_field": 0, "n_records": 2}]
    assert assets(run) == ["ft_a", "ft_log"]
    marked = end(mark(run, "dbt.ft_b.test", "success"))
    assert not_passed(marked) == {"dbt.build": "failed", "dbt.verdict": "failed"}
    assert "dbt has not passed ft_b.test" in marked.log("dbt.verdict")

    failing("")
    before = logged()
    mended = end(clear(run, "dbt.ft_b", downstream=True)).check()
    assert (not_passed(mended), logged()) == ({}, before)


def test_no_clearing_or_marking_stands_in_for_a_hook(stack):
    failing("hook")
    run = end(start("mended"))
    assert not_passed(run) == {"dbt.build": "failed", "dbt.verdict": "failed"}
    failing("")
    assert end(clear(run, "dbt.verdict")).state == "failed"
    assert end(mark(run, "dbt.build", "success")).state == "failed"
    assert not_passed(end(clear(run, "dbt.build", "dbt.verdict")).check()) == {}


def test_a_driver_marked_failed_stops_the_tasks_cleared_with_it(stack):
    failing("b")
    run = end(start("mended"))
    failing("")
    # While the DAG is paused, no task can see that the driver was cleared too.
    rest.call("PATCH", "/dags/mended", body={"is_paused": True})
    mark(clear(run), "dbt.build", "failed")
    rest.call("PATCH", "/dags/mended", body={"is_paused": False})
    stopped = end(run)
    assert (stopped.state, stopped.tasks["dbt.ft_a"]) == ("failed", "failed")
    assert "no result" in stopped.log("dbt.ft_a")
    assert not_passed(end(clear(run, "dbt.build", downstream=True)).check()) == {}


def test_a_model_says_why_it_waits_and_one_behind_it_is_held_back(stack):
    run = start("patient")
    wait_for(run, "dbt.build", "up_for_retry")
    log = rest.route("dags", run[0], "dagRuns", run[1], "taskInstances", "dbt.ft_b", "logs", 1)
    text = until(lambda: "will retry it" in (t := json.dumps(rest.call("GET", log))) and t, pause=1)
    assert "division by zero" in text
    # A page that has shown an end never asks again, so it must be right while the run goes on.
    held = until(lambda: (t := instance(run, "hasty.ft_b.test"))["state"] != "deferred" and t, 120)
    assert (held["state"], held["duration"]) == ("upstream_failed", None)
    marked = end(mark_run(run, "failed"))
    assert marked.tasks.items() >= {("dbt.ft_b", "failed"), ("dbt.ft_b.test", "upstream_failed")}
    assert instance(run, "dbt.ft_b.test")["duration"] is None


def test_a_group_ends_although_the_triggerer_hangs(stack):
    os.kill(triggerer := stack.pid("triggerer"), signal.SIGSTOP)
    try:
        assert not_passed(end(start("impatient")).check()) == {}
    finally:
        os.kill(triggerer, signal.SIGCONT)


def test_a_bare_schedule_builds_the_days_that_were_asked_for(stack):
    def days():
        return [row["t"][:10] for row in stack.sql("select t from dbt.ft_days order by 1")]

    stack.cli("run", "daily", "--date", "2024-03-01")
    assert days() == ["2024-03-01"]
    ran = stack.json("run", "daily", "--from", "2024-03-02", "--to", "2024-03-03")
    assert [(run["date"][:10], run["state"]) for run in ran] == [
        ("2024-03-02", "success"),
        ("2024-03-03", "success"),
    ]
    assert days() == ["2024-03-01", "2024-03-02", "2024-03-03"]
    refused = stack.cli("run", "mended", "--from", "2024-03-02", "--to", "today", check=False)
    assert (refused.returncode, "no schedule" in refused.stderr) == (2, True)
