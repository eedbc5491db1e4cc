"""A task's tries, between them, leave what one clean run of dbt would."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from weirline.dbt.job import Attempt, InGroup, Profile

pytestmark = pytest.mark.slow

FIRST = Attempt("dag", "manual__1", "2027-01-01T00:00:00+00:00", "dbt", max_tries=2, retries=2)
SECOND, LAST = replace(FIRST, try_number=2), replace(FIRST, try_number=3)
CLEARED = replace(FIRST, run_started="2027-01-02T00:00:00+00:00", try_number=4, max_tries=5)

LATE = "select id from public.late"  # it fails until `mend`
APPENDS = "{{ config(materialized='incremental') }} select 1 as id"


def mend(warehouse):
    warehouse.query("create table public.late as select 1 as id")


def script(warehouse, statements):
    for sql in statements.split(";"):
        warehouse.query(sql)


def count(warehouse, table):
    return warehouse.query(f"select count(*) from {table}")[0][0]


def hooks(project, start=(), end=(), **more):
    settings = {"name": "p", "on-run-start": start, "on-run-end": end, **more}
    project.write(
        {"dbt_project.yml": json.dumps(settings | {"models": {"+materialized": "table"}})}
    )


def note(text):
    return f"insert into public.notes values ('{text}')"


@pytest.fixture
def notes(warehouse):
    warehouse.query("create table public.notes (note varchar)")
    return lambda: sorted(text for (text,) in warehouse.query("select * from public.notes"))


def ran(result):
    return {
        name.split(".")[2]
        for name, node in result.nodes.items()
        if not node.earlier and "operation" not in name
    }


def broken_chain(project):
    project.models(
        a="select 1 as id",
        b="select id from {{ ref('a') }} join public.late using (id)",
        c="select id from {{ ref('b') }}",
    )
    assert not project.run(job={"attempt": FIRST}).ok


def test_a_retry_redoes_only_what_failed_or_was_skipped(project, warehouse):
    broken_chain(project)
    assert ran(project.run(job={"attempt": SECOND})) == {"b", "c"}
    warehouse.query("create table public.late as select 1 as id")

    result = project.run(job={"attempt": replace(FIRST, try_number=3)}).check()

    assert ran(result) == {"b", "c"}
    assert result.nodes["model.p.a"].relation  # so its asset is still emitted
    assert warehouse.query("select id from dbt.c") == [(1,)]


def test_anything_but_a_plain_retry_redoes_all(project, warehouse):
    broken_chain(project)
    everything = {"a", "b", "c"}
    cleared_task = replace(SECOND, max_tries=4)
    cleared_run = replace(SECOND, run_started="2027-01-02T00:00:00+00:00")

    for attempt in (cleared_task, cleared_run, replace(SECOND, map_index=1)):
        assert ran(project.run(job={"attempt": attempt})) == everything
    assert ran(project.run(job={"attempt": SECOND}, vars={"since": 2})) == everything
    assert ran(project.run(job={"attempt": SECOND}, env={"SINCE": "2"})) == everything
    project.models(a="select 2 as id")
    assert ran(project.run(job={"attempt": SECOND})) == everything


def test_a_start_hook_does_not_undo_what_is_carried_over(project, warehouse, notes):
    warehouse.query("create table dbt.day (id int)")
    start = ["delete from dbt.day", note("start"), "{{ log('only reads', info=true) }} select 1"]
    hooks(project, start, [note("end {{ results | length }} {{ schemas | join }}")])
    project.models(day=APPENDS, flaky=f"{{{{ config(schema='x') }}}} {LATE}")
    assert not project.run(job={"attempt": FIRST}).ok
    assert notes() == ["start"]
    mend(warehouse)
    project.lines.clear()

    assert ran(project.run(job={"attempt": SECOND}).check()) == {"flaky"}

    assert count(warehouse, "dbt.day") == 1
    assert notes() in (["end 2 dbtdbt_x", "start"], ["end 2 dbt_xdbt", "start"])
    assert "only reads" in project.log


@pytest.mark.parametrize("group", ["", "dbt"])
@pytest.mark.parametrize(
    "delete", ["delete from dbt.day", "{% do run_query('truncate dbt.day') %}"]
)
def test_a_start_hook_that_had_nothing_to_do_does_nothing_later(project, warehouse, delete, group):
    exists = "execute and adapter.get_relation(target.database, 'dbt', 'day')"
    hooks(project, [f"{{% if {exists} %}}{delete}{{% endif %}}"])
    project.models(day=APPENDS, flaky=LATE)
    assert not project.run(job={"attempt": FIRST, "group": InGroup(id=group)}).ok
    mend(warehouse)

    later = replace(FIRST, task_id="flaky") if group else SECOND
    nodes = ("model.p.flaky",) if group else ()
    project.run(nodes=nodes, job={"attempt": later, "group": InGroup(id=group)}).check()

    assert count(warehouse, "dbt.day") == 1


def test_a_table_named_by_the_clock_keeps_its_name_in_a_retry(project, warehouse):
    project.models(
        a="{{ config(alias='archive_' ~ py_current_timestring()) }} select 1 as id",
        b="select id from {{ ref('a') }} join public.late using (id)",
    )
    assert not project.run(job={"attempt": FIRST}).ok
    mend(warehouse)

    assert ran(project.run(job={"attempt": SECOND}).check()) == {"b"}

    assert count(warehouse, "pg_tables where left(tablename, 8) = 'archive_'") == 1


def test_a_groups_tasks_run_a_start_hook_once_between_them(project, warehouse, notes):
    warehouse.query("create table dbt.day (id int)")
    each = note("{{ selected_resources | join }}")
    hooks(project, ["delete from dbt.day", note("start"), each], [note("end")])
    project.models(day=APPENDS, a="select 1 as id", flaky=LATE)

    def task(name, attempt=FIRST):
        job = {"attempt": replace(attempt, task_id=name), "group": InGroup(id="dbt")}
        return project.start(nodes=(f"model.p.{name}",), job=job)

    assert [run.result().ok for run in (task("day"), task("a"))] == [True, True]
    assert not task("flaky").result().ok
    mend(warehouse)
    task("flaky", SECOND).result().check()

    assert count(warehouse, "dbt.day") == 1
    assert notes() == [*["end"] * 3, "model.p.a", "model.p.day", "model.p.flaky", "start"]
    task("day", replace(SECOND, max_tries=3)).result().check()  # cleared
    assert count(warehouse, "dbt.day") == 1


def test_start_hooks_run_in_each_task_if_the_end_hooks_undo_them(project, warehouse):
    hooks(project, ["create table public.late as select 1 as id"], ["drop table public.late"])
    project.models(a=LATE, b=LATE)
    for name in "ab":
        job = {"attempt": replace(FIRST, task_id=name), "group": InGroup(id="dbt")}
        project.run(nodes=(f"model.p.{name}",), job=job).check()


def test_the_end_hooks_run_in_the_last_try_even_if_it_fails(project, warehouse, notes):
    hooks(project, end=[note('{{ results | map(attribute="status") | sort | join(" ") }}')])
    project.models(a="select 1 as id", flaky=LATE)
    for attempt in (FIRST, LAST):
        assert not project.run(job={"attempt": attempt}).ok
    assert notes() == ["error success"]


def test_after_a_failed_end_hook_only_that_hook_is_left(project, warehouse, notes):
    hooks(project, [note("start")], [note("end"), LATE, note("{{ schemas | join }}")])
    project.models(log=APPENDS, e="{{ config(materialized='ephemeral') }} select 1")
    assert "public.late" in project.run(job={"attempt": FIRST}).explain()
    mend(warehouse)

    assert ran(project.run(job={"attempt": SECOND}).check()) == set()

    assert (count(warehouse, "dbt.log"), notes()) == (1, ["dbt", "end", "start"])


@pytest.mark.parametrize(
    "start",
    [
        [note("once"), LATE],
        ["begin", note("once"), LATE, "commit"],
        [
            "create temp table t as select 'once'::varchar",
            LATE,
            "insert into notes select * from t",
        ],
    ],
)
def test_no_model_is_built_on_start_hooks_that_failed(project, warehouse, notes, start):
    hooks(project, start, flags={"skip_nodes_if_on_run_start_fails": False})
    project.models(log=APPENDS)
    assert project.run(job={"attempt": FIRST}).nodes["model.p.log"].status == "skipped"
    mend(warehouse)

    project.run(job={"attempt": SECOND}).check()

    assert (count(warehouse, "dbt.log"), notes()) == (1, ["once"])


def test_a_build_that_passed_is_not_repeated_when_its_task_is(project, warehouse, notes):
    """As in a group whose check of one source fails, and holds back the models behind it."""
    hooks(project, [note("start {{ flags.WHICH }}")], [note("end {{ flags.WHICH }}")])
    project.models(log=APPENDS, held="select 1 as id")
    fresh = (
        "config: {loaded_at_field: getdate(), freshness: {error_after: {count: 1, period: day}}}"
    )
    project.write(
        {"models/s.yml": f"sources: [{{name: public, tables: [{{name: late, {fresh}}}]}}]"}
    )
    assert not project.run("source freshness", job={"attempt": FIRST}).ok
    project.run(nodes=("model.p.log",), job={"attempt": FIRST, "incomplete": True}).check()
    mend(warehouse)

    project.run("source freshness", job={"attempt": SECOND}).check()
    result = project.run(nodes=("model.p.log", "model.p.held"), job={"attempt": SECOND}).check()

    assert (ran(result), count(warehouse, "dbt.log")) == ({"held"}, 1)
    assert notes() == ["end build", "end freshness", "start build", "start freshness"]


@pytest.mark.parametrize("in_transaction", [True, False])
def test_rows_that_were_committed_before_a_failure_are_not_appended_again(
    project, warehouse, in_transaction
):
    hook = {"sql": LATE, "transaction": in_transaction}
    hooks(project, ["set seed to 0"])  # so that the model has to open a connection
    project.models(log=f"{{{{ config(post_hook={hook}) }}}} {APPENDS}")
    assert not project.run(job={"attempt": FIRST}).ok
    mend(warehouse)

    result = project.run(job={"attempt": SECOND})

    assert count(warehouse, "dbt.log") == 1
    assert result.ok if in_transaction else "append them twice" in result.explain()


def test_a_retry_with_other_inputs_keeps_appended_rows_only_if_they_are_untouched(
    project, warehouse
):
    project.models(
        base="select 1 as id",
        log="{{ config(materialized='incremental') }} select id from {{ ref('base') }}",
        varying="select {{ env_var('TRY') }} as id",
        varying_log="{{ config(materialized='incremental') }} select id from {{ ref('varying') }}",
        flaky="select nope",
    )
    assert not project.run(job={"attempt": FIRST}, env={"TRY": "1"}).ok
    project.models(flaky="select 1 as id")

    result = project.run(job={"attempt": SECOND}, env={"TRY": "2"})

    assert [id for id, node in result.nodes.items() if not node.passed] == ["model.p.varying_log"]
    assert "neither be kept nor appended again" in result.explain()
    assert (count(warehouse, "dbt.log"), count(warehouse, "dbt.varying_log")) == (1, 1)


def test_rows_that_a_changed_start_hook_has_deleted_stay_a_failure(project, warehouse):
    warehouse.query("create table dbt.log (id int)")
    hooks(project, ["delete from dbt.log where id <= {{ var('n') }}"])
    project.models(log=APPENDS, flaky=LATE)
    assert not project.run(job={"attempt": FIRST}, vars={"n": 1}).ok
    mend(warehouse)
    for attempt in (SECOND, LAST):
        assert "start hook" in project.run(job={"attempt": attempt}, vars={"n": 2}).explain()


def test_what_was_built_on_a_failed_model_is_built_again(project, warehouse):
    warehouse.query("create table dbt.a as select 0 as id")
    project.models(
        a=f"{{{{ config(on_error='continue') }}}} {LATE}", b="select id from {{ ref('a') }}"
    )
    assert project.run(job={"attempt": FIRST}).nodes["model.p.b"].passed
    mend(warehouse)
    project.run(job={"attempt": SECOND}).check()
    assert warehouse.query("select id from dbt.b") == [(1,)]


def daily(project, warehouse, divisor="divisor"):
    """Five days, of which the second divides by zero."""
    begin = datetime.now(UTC).date() - timedelta(days=4)
    project.models(
        m=f"""{{{{ config(materialized='incremental', incremental_strategy='microbatch',
            event_time='day', begin='{begin}', batch_size='day', unique_key='day') }}}}
            select day, 1 / {divisor} as n from public.days
            where day = '{{{{ model.batch and model.batch.event_time_start.date() }}}}'"""
    )
    rows = (f"select '{begin + timedelta(days=n)}'::date, {int(n != 1)}" for n in range(5))
    script(
        warehouse,
        "drop table if exists public.days; create table public.days (day date, divisor int); "
        f"insert into public.days {' union all '.join(rows)}",
    )


@pytest.mark.parametrize("full_refresh", [False, True])
def test_a_failed_batch_fails_each_try_until_it_is_built(project, warehouse, full_refresh):
    daily(project, warehouse)
    for attempt in (FIRST, SECOND):
        result = project.run(job={"attempt": attempt}, full_refresh=full_refresh)
        assert "by zero" in result.explain()
    warehouse.query("update public.days set divisor = 1")
    project.lines.clear()

    project.run(job={"attempt": LAST}, full_refresh=full_refresh).check()

    assert count(warehouse, "dbt.m") == 5
    assert "Batch 5 of 5 " in project.log


def test_a_cleared_task_builds_the_failed_batch_of_a_mended_model(project, warehouse):
    daily(project, warehouse)
    assert not project.run(job={"attempt": replace(FIRST, max_tries=0, retries=0)}).ok
    daily(project, warehouse, "greatest(divisor, 1)")
    project.run(job={"attempt": CLEARED}).check()
    assert count(warehouse, "dbt.m") == 5


def test_with_no_bucket_a_retry_on_another_worker_does_not_append(project, warehouse, monkeypatch):
    place = warehouse.deployment.warehouse
    warehouse.instance.logins.set_password("plain", "Plain-password-1")
    warehouse.admin(f'grant "{place.user}" to plain')
    login = {"host": place.host, "port": place.port, "dbname": place.database, "user": "plain"}
    profile = Profile(settings=login | {"password": "Plain-password-1"})
    monkeypatch.delenv("AIRFLOW__WEIRLINE__DEPLOYMENT")
    project.models(log=APPENDS, flaky=LATE)
    assert not project.run(job={"attempt": FIRST, "profile": profile}).ok
    assert ran(project.run(job={"attempt": SECOND, "profile": profile})) == {"flaky"}
    for record in project.worker.glob("weirline-progress-*/*"):
        record.unlink()

    assert "another worker" in project.run(job={"attempt": LAST, "profile": profile}).explain()

    assert warehouse.admin("select count(*) from dbt.log") == [(1,)]
