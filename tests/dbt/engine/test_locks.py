import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from tests.dbt.engine.test_retry import FIRST, SECOND, ran
from tests.dbt.engine.test_stopping import TASK
from tests.fixtures.dbt import GATED, until
from weirline.aws import s3
from weirline.dbt.job import InGroup

pytestmark = pytest.mark.slow

KEY = "locks/dbt.json"
UNIQUE = "models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]"
ORDERS = "select 1 as id {{ 'union all select 1' if var('twice', false) }}"
OTHER_RUN = {"attempt": replace(FIRST, run_id="manual__2", max_tries=0)}


def test_two_runs_never_build_one_model_at_once(project, warehouse, gate):
    project.models(slow=GATED, other="select 1 as id")
    first = project.start(select=("slow",))
    until(gate.waiting)
    second = project.start(select=("slow",))
    until(lambda: ".dbt.slow, which dbt has locked" in project.log)

    assert project.run(select=("other",)).ok
    sessions = """select count(*) from pg_stat_activity
        where datname = current_database() and strpos(usename, 'IAMR') > 0"""
    before = warehouse.admin(sessions)
    project.lines.clear()
    third = project.start(select=("slow",))
    until(lambda: "Waiting for" in project.log)
    assert gate.waiting() == 1
    assert warehouse.admin(sessions) <= before  # waiting does not wake the warehouse

    gate.open()
    assert [run.result().ok for run in (first, second, third)] == [True] * 3


def test_two_runs_take_turns_to_replace_tables_under_one_view(project, warehouse, gate):
    project.models(
        a=GATED,
        b="select 1 as id",
        e="{{ config(materialized='ephemeral') }} select id from {{ ref('b') }}",
        v="""{{ config(materialized='view') }}
            select id from {{ ref('a') }} join {{ ref('e') }} using (id)""",
    )
    first = project.start(select=("a",))
    until(gate.waiting)
    second = project.start(select=("b",))
    until(lambda: ".dbt.v, which" in project.log)

    gate.open()

    assert first.result().ok
    assert second.result().ok


def test_runs_that_need_the_same_new_schema_all_succeed(project, warehouse):
    project.models(**dict.fromkeys("abcd", "{{ config(schema='new') }} select 1 as id"))
    project.run("ls").check()
    for running in [project.start(select=(name,)) for name in "abcd"]:
        running.result().check()


@pytest.mark.parametrize("through", ["orders", "late_view"])
def test_a_table_stays_as_it_was_tested_until_it_has_been_read(project, warehouse, gate, through):
    project.models(
        orders=ORDERS,
        late_view="{{ config(materialized='view', bind=false) }} select * from {{ ref('orders') }}",
        slow=GATED,
        mart=f"select id from {{{{ ref('{through}') }}}} join {{{{ ref('slow') }}}} using (id)",
    )
    project.write({"models/a.yml": UNIQUE})
    first = project.start()

    def only_read():
        held = s3.get(warehouse.bucket, KEY)
        return held and any("dbt.orders" in str(e["read"]) for e in json.loads(held[0]).values())

    until(only_read)
    second = project.start(select=("orders",), vars={"twice": True})
    until(lambda: ".dbt.orders, which" in project.log)
    gate.open()

    assert (first.result().ok, second.result().ok) == (True, False)
    assert warehouse.query("select id from dbt.mart") == [(1,)]


def test_a_retry_does_not_trust_a_table_that_another_run_has_replaced(project, warehouse):
    project.models(
        orders=ORDERS,
        other="select 1 as id",
        mart="select id from {{ ref('orders') }} join public.late using (id)",
    )
    project.write({"models/a.yml": UNIQUE})
    assert not project.run(job={"attempt": FIRST}).ok
    assert not project.run(select=("orders",), vars={"twice": True}, job=OTHER_RUN).ok
    warehouse.query("create table public.late as select 1 as id")

    assert ran(project.run(job={"attempt": SECOND}).check()) == {
        "orders",
        "unique_orders_id",
        "mart",
    }
    assert warehouse.query("select id from dbt.mart") == [(1,)]


def test_a_models_own_task_tests_again_what_another_run_has_replaced(project, warehouse):
    project.models(orders=ORDERS, mart="select id from {{ ref('orders') }}")
    project.write({"models/a.yml": UNIQUE})
    driver = {"attempt": FIRST, "group": InGroup(drives="dbt")}
    upstream = project.run(select=("orders",), job=driver).check()
    (test,) = upstream.nodes["model.p.orders"].tests
    job = {
        "attempt": replace(FIRST, task_id="mart", max_tries=0),
        "group": InGroup(passed_tests=(test,), id="dbt"),
    }
    assert list(project.run(nodes=("model.p.mart",), job=job).check().nodes) == ["model.p.mart"]
    assert not project.run(select=("orders",), vars={"twice": True}, job=OTHER_RUN).ok

    result = project.run(nodes=("model.p.mart",), job=job)

    assert (result.nodes[test].status, result.nodes["model.p.mart"].status) == ("fail", "skipped")


def test_whoever_takes_over_a_dead_jobs_locks_ends_its_query(project, warehouse, gate):
    project.models(a=GATED)
    task = subprocess.Popen([sys.executable, "-c", TASK, project.folder])
    until(gate.waiting)
    (dbt,) = project.jobs()
    task.send_signal(signal.SIGSTOP)  # or it would clear up after dbt
    dbt.kill()
    task.kill()
    task.wait()
    until(lambda: not project.jobs())
    holders = json.loads(s3.get(warehouse.bucket, KEY)[0])
    expired = {id: holder | {"until": time.time()} for id, holder in holders.items()}
    s3.put(warehouse.bucket, KEY, json.dumps(expired).encode())
    assert gate.waiting() == 1
    project.models(a="select 1 as id")

    project.run().check()

    until(lambda: not gate.waiting())
