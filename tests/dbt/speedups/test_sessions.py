import json
import time

import pytest

from tests.fixtures.dbt import GATED, until

pytestmark = pytest.mark.slow

SESSION = "select pg_backend_pid() as pid, current_setting('datestyle') as style"


def after(parent, sql, config="tags=[]"):
    return f"{{{{ config({config}) }}}} -- {{{{ ref('{parent}') }}}}\n{sql}"


def test_a_connection_is_reused_only_if_it_has_kept_no_state(project, warehouse):
    project.models(
        a=SESSION,
        b=after("a", SESSION, "pre_hook=\"/* select */ set datestyle to 'German'\""),
        c=after("b", SESSION, "pre_hook='create temp table kept (id int)'"),
        d=after("c", SESSION, "pre_hook='create temp table kept (id int)'"),
    )

    project.run(flags=("--threads", "1")).check()

    (a,), (b,), (c,), (d,) = (warehouse.query(f"select * from dbt.{name}") for name in "abcd")
    assert a[0] == b[0]
    assert len({b[0], c[0], d[0]}) == 3
    assert "German" in b[1]
    assert a[1] == c[1] != b[1]


def test_a_reused_connection_sees_a_table_that_has_changed_shape(project, warehouse):
    read = "{% do run_query('select * from public.t') %}"
    project.write({"dbt_project.yml": "{name: p, query-comment: null}"})
    project.models(
        a=f"{read} select 1 as id",
        b=after("a", "select 1 as id", "post_hook='alter table public.t add column b int'"),
        c=after("b", f"{read} select 1 as id"),
    )
    warehouse.query("create table public.t (a int)")
    project.run().check()


def test_a_long_build_outlives_its_credentials(project, warehouse, gate, monkeypatch):
    logins = warehouse.instance.logins
    issue, issued = logins.issue, []

    def short_lived(*arguments, **named):
        issued.append(arguments)
        return issue(*arguments[:2], 2, *arguments[3:], **named)

    monkeypatch.setattr(logins, "issue", short_lived)
    project.models(slow=f"{{{{ config(post_hook='set seed to 0') }}}} {GATED}")
    project.models(late=after("slow", "select 1 as id"))
    running = project.start(flags=("--threads", "1"))
    until(gate.waiting)
    before = len(issued)
    time.sleep(2.1)

    gate.open()

    running.result().check()
    assert len(issued) > before


def test_no_session_is_reused_once_a_hook_has_changed_what_a_new_one_gets(project, warehouse):
    user = warehouse.deployment.warehouse.user
    hook = f"""alter user "{user}" set timezone to 'Asia/Tokyo'"""
    project.write({"dbt_project.yml": json.dumps({"name": "p", "on-run-start": hook})})
    day = "select cast(cast('2026-01-01 20:00:00+00' as timestamptz) as date) as day"
    table = "{{{{ config(materialized='table', schema='{}') }}}} {}"
    project.models(**{name: table.format(name, day) for name in "abcd"})
    try:
        project.run().check()
    finally:
        warehouse.admin(f'alter role "{user}" reset timezone')
    days = {warehouse.query(f"select day from dbt_{name}.{name}")[0][0].day for name in "abcd"}
    assert days == {2}
