import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fixtures.dbt import GATED, until
from weirline.aws import s3
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.worker import locks
from weirline.errors import WeirlineError


def lease(bucket, name):
    return locks.Lease(bucket, Job(Command("run"), id=name))


def held(bucket):
    return {job: entry["names"] for job, entry in json.loads(s3.get(bucket, locks.KEY)[0]).items()}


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


def test_a_dead_holders_lease_runs_out(bucket):
    dead = {"dead": {"names": ["a"], "who": "dbt", "until": time.time() + 1}}
    s3.put(bucket, locks.KEY, json.dumps(dead).encode())

    with lease(bucket, "next") as waiting:
        waiting.take(lambda: {"a"})

        assert time.time() > dead["dead"]["until"]
        assert held(bucket) == {"next": ["a"]}


def test_a_name_is_given_up_once_its_model_is_built(bucket, monkeypatch):
    monkeypatch.setattr(locks, "RENEW", 0.05)
    needed = {"a", "b"}
    with (
        lease(bucket, "long") as long,
        lease(bucket, "short") as short,
        ThreadPoolExecutor() as pool,
    ):
        long.take(needed.copy)
        waiting = pool.submit(short.take, lambda: {"a"})
        needed.remove("a")
        waiting.result()
        assert held(bucket) == {"long": ["b"], "short": ["a"]}


def test_a_holder_that_cannot_renew_stops_before_its_lease_runs_out(bucket, monkeypatch):
    assert locks.RENEW * 3 < locks.GIVE_UP < locks.EXPIRE
    with lease(bucket, "cut off") as holder:
        holder.take(lambda: {"a"})
        holder.check()
        later = time.time() + locks.GIVE_UP + 1
        with monkeypatch.context() as patch, pytest.raises(WeirlineError, match="could not renew"):
            patch.setattr(time, "time", lambda: later)
            holder.check()
