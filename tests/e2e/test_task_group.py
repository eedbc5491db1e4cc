"""A task per model, and releases, on real Airflow with two Celery workers."""

import boto3
import pytest

from tests.fixtures.dag_runs import assets, clear, end, start, wait_for
from weirline.local import processes
from weirline.operate import dags

DAGS = """
import time

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException

from weirline.airflow import DbtRunOperator, DbtTaskGroup

SHOP = {"select": "path:models/shop", "vars": {"dag": "{{ dag.dag_id }}"}}
READY = {"is_paused_upon_creation": False}


@task
def step(dag_run=None):
    if dag_run.conf.get("step") == "skip":
        raise AirflowSkipException
    assert dag_run.conf.get("step") != "fail"


@task
def gate(run_id=None):
    import boto3

    from weirline.deployment import Deployment

    s3, bucket = boto3.client("s3"), Deployment.current().bucket
    while not s3.list_objects_v2(Bucket=bucket, Prefix=f"runs/open/{run_id}")["KeyCount"]:
        time.sleep(0.5)


with DAG("shop", **READY):
    step.override(task_id="before")() >> DbtTaskGroup(**SHOP) >> step.override(task_id="after")()

with DAG("shop-apart", **READY):
    DbtTaskGroup(per_task=True, **SHOP)

with DAG("shop-held", **READY):
    DbtRunOperator(task_id="first", select="shop_other") >> gate() >> DbtTaskGroup(**SHOP)

with DAG("retried", **READY):
    DbtTaskGroup(select="+retried_last", retries=1, retry_delay=0)

with DAG("checked", **READY):
    DbtTaskGroup(select="checked_stale checked_one unit_test:alone", source_freshness=True)

with DAG("killed", **READY):
    DbtTaskGroup(select="+killed_last")
"""
TABLE = "{{ config(materialized='table') }} "
STAMP = "'{{ invocation_id }}'::varchar as built_by, '{{ var('dag', '') }}'::varchar as dag"
BASE = "dbt/models/shop/shop_base.sql"
ADDED = "dbt/models/shop/shop_added.sql"


def base(amount):
    return TABLE + f"select {amount}::int as amount"


def reading(parent, columns="*"):
    return TABLE + f"select {columns} from {{{{ ref('{parent}') }}}}"


FILES = {
    "dags/shop.py": DAGS,
    BASE: base("null"),
    "dbt/models/shop/shop_middle.sql": "{{ config(materialized='ephemeral') }} "
    "select * from {{ ref('shop_base') }}",
    "dbt/models/shop/shop_total.sql": reading("shop_middle", f"amount, {STAMP}"),
    "dbt/models/shop/shop_other.sql": TABLE + f"select null::int as id, {STAMP}",
    "dbt/models/shop/shop_after_other.sql": reading("shop_other"),
    "dbt/models/shop/shop.yml": """
        models:
          - name: shop_base
            columns: [{name: amount, data_tests: [not_null]}]
          - name: shop_other
            columns: [{name: id, data_tests: [{not_null: {config: {severity: warn}}}]}]
    """,
    "dbt/models/retried_first.sql": TABLE + f"select {STAMP}",
    # It passes only in an invocation that has not built its parent.
    "dbt/models/retried_second.sql": reading(
        "retried_first", "1 / (built_by <> '{{ invocation_id }}')::int as one"
    ),
    "dbt/models/retried_last.sql": reading("retried_second"),
    "dbt/models/checked_stale.sql": "select 1 as id from {{ source('checked', 'tables') }}",
    "dbt/models/checked_one.sql": "select 1 as id",
    "dbt/models/checked_unselected.sql": "select 1 as id",
    "dbt/models/checked.yml": """
        sources:
          - name: checked
            schema: information_schema
            tables: [{name: tables}]
            config:
              loaded_at_field: "'2020-01-01'::timestamp"
              freshness: {error_after: {count: 1, period: day}}
        unit_tests:
          - {name: first, model: checked_one, given: [], expect: {rows: [{id: 1}]}}
          - {name: alone, model: checked_unselected, given: [], expect: {rows: [{id: 2}]}}
    """,
    "dbt/models/killed_first.sql": TABLE + "select 1 as id",
    "dbt/models/killed_second.sql": reading("killed_first", "pg_sleep(600)::varchar as slept"),
    "dbt/models/killed_last.sql": reading("killed_second"),
}
UNTOUCHED = dict.fromkeys(
    ["dbt.shop_base", "dbt.shop_other", "dbt.shop_other.test", "dbt.shop_after_other"], "success"
)


@pytest.fixture(scope="module")
def shop(laptop):
    with laptop.changed(FILES):
        yield laptop


def one(shop, table):
    (row,) = shop.sql(f"select * from dbt.{table}")
    return row


def test_a_failing_test_stops_exactly_what_is_downstream_until_it_is_fixed(shop):
    together, apart = map(end, [start("shop"), start("shop-apart")])
    assert (together.state, apart.state) == ("failed", "failed")
    assert together.tasks == UNTOUCHED | {
        "before": "success",
        "dbt.build": "failed",
        "dbt.shop_base.test": "failed",
        "dbt.shop_total": "upstream_failed",
        "dbt.assets": "success",
        "dbt.verdict": "failed",
        "after": "upstream_failed",
    }
    assert apart.tasks == UNTOUCHED | {
        "dbt.shop_base.test": "failed",
        "dbt.shop_total": "upstream_failed",
    }
    assert "not_null_shop_base_amount" in together.log("dbt.shop_base.test")
    assert "configured to warn" in together.log("dbt.shop_other.test")
    own = together.log("dbt.shop_other")
    assert "OK created" in own and "shop_base" not in own
    assert assets(together) == assets(apart) == ["shop_after_other", "shop_other"]

    shop.write({BASE: base(1)})
    shop.sync()
    untouched = one(shop, "shop_other")
    mended = end(clear(together, "dbt.shop_base", downstream=True)).check()
    assert set(mended.tasks.values()) == {"success"}
    assert {"shop_base", "shop_total"} < set(assets(mended))
    assert one(shop, "shop_total").items() >= {("amount", 1), ("dag", "shop")}
    assert one(shop, "shop_other") == untouched

    again = end(start("shop")).check()
    assert set(again.tasks.values()) == {"success"}
    assert len(assets(again)) == 4
    total, other = one(shop, "shop_total"), one(shop, "shop_other")
    end(clear(again, "dbt.shop_other")).check()
    assert one(shop, "shop_other") != other
    assert one(shop, "shop_total") == total


def test_the_group_follows_the_task_before_it(shop):
    skipped, failed = map(end, [start("shop", step="skip"), start("shop", step="fail")])
    assert (skipped.state, set(skipped.tasks.values())) == ("success", {"skipped"})
    assert (failed.state, set(failed.tasks.values())) == ("failed", {"failed", "upstream_failed"})
    assert "a task before the group failed" in failed.log("dbt.shop_total")


def test_a_retry_does_only_what_failed_or_was_skipped(shop):
    assert set(end(start("retried")).tasks.values()) == {"success"}


def test_freshness_and_unit_tests_have_tasks_of_their_own(shop):
    run = end(start("checked"))
    assert run.state == "failed"
    assert run.tasks.items() >= {
        ("dbt.source.checked.tables.freshness", "failed"),
        ("dbt.checked_stale", "upstream_failed"),
        ("dbt.checked_one.unit_test", "success"),
        ("dbt.checked_one", "success"),
        ("dbt.checked_unselected.unit_test", "failed"),
    }
    assert "2020-01-01" in run.log("dbt.source.checked.tables.freshness")
    assert "actual differs from expected" in run.log("dbt.checked_unselected.unit_test")


def test_when_dbt_dies_finished_models_keep_their_state_and_the_rest_fail(shop):
    run = start("killed")
    wait_for(run, "dbt.killed_first")
    port = shop.deployment.warehouse.port
    workers = [processes.machine(shop.folder, name) for name in ("worker-1", "worker-2")]
    (dbt,) = {
        process
        for process in processes._members(workers)
        if any(link.raddr[1:] == (port,) for link in process.net_connections())
        and not process.children()  # The job has a connection too.
    }
    dbt.kill()
    ended = end(run)
    assert ended.state == "failed"
    assert [ended.tasks[f"dbt.killed_{name}"] for name in ("first", "second", "last")] == [
        "success",
        "failed",
        "upstream_failed",
    ]
    assert "dbt stopped" in ended.log("dbt.killed_second")
    assert "died" in ended.log("dbt.verdict")


def test_a_run_keeps_its_release_and_a_changed_graph_is_never_green(shop):
    def held(files):
        run = start("shop-held")
        wait_for(run, "first")
        shop.write(files)
        shop.sync()
        dags.current("shop-held")
        key = f"runs/open/{run[1]}"
        boto3.client("s3").put_object(Bucket=shop.deployment.bucket, Key=key, Body=b"")
        return end(run)

    shop.write({BASE: base(1)})
    first = shop.sync()
    held({BASE: base(2)}).check()
    assert one(shop, "shop_total")["amount"] == 1

    grown = held({ADDED: reading("shop_total")})
    assert grown.state == "failed"
    assert "graph and the run disagree" in grown.log("dbt.build")
    assert grown.tasks.get("dbt.shop_added") != "success"
    assert end(start("shop")).check().tasks["dbt.shop_added"] == "success"
    assert one(shop, "shop_added")["amount"] == 2

    assert shop.json("rollback", first) == {"release": first}
    assert [row["release"] for row in shop.json("releases") if row["live"]] == [first]
    assert "dbt.shop_added" not in end(start("shop")).check().tasks
    assert one(shop, "shop_total")["amount"] == 1

    shop.sync()
    shrunk = held({ADDED: None})
    assert shrunk.state == "failed"
    assert "graph and the run disagree" in shrunk.log("dbt.build")
    assert shrunk.tasks.get("dbt.shop_added") != "success"


def test_a_sync_that_is_refused_changes_nothing(shop):
    before = shop.json("releases")
    shop.write({BASE: "select {{ ref('nowhere') }}"})
    refused = shop.cli("sync", check=False)
    shop.write({BASE: base(1)})
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "nowhere" in refused.stderr and "Traceback" not in refused.stderr
    assert shop.json("releases") == before
