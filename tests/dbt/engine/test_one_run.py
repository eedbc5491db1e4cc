"""What a project's Jinja sees when a run takes several tries."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.dbt.engine.test_retry import APPENDS, FIRST, SECOND, count
from tests.dbt.overlay.test_project_shapes import settings
from weirline.dbt.by_hand import by_hand
from weirline.dbt.job import InGroup
from weirline.errors import WeirlineError
from weirline.history.reader import Reader

pytestmark = pytest.mark.slow


def in_two_tries(project, warehouse, verb="build", **command):
    assert not project.run(verb, job={"attempt": FIRST}, **command).ok
    warehouse.query("create table dbt.later (n int)")
    project.run(verb, job={"attempt": SECOND}, **command).check()


def test_an_end_hook_finds_the_row_that_its_start_hook_wrote(project, warehouse):
    warehouse.query("create table dbt.audit (id varchar(50), state varchar(9))")
    hooks = {
        "on-run-start": "insert into dbt.audit values ('{{ invocation_id }}', 'running')",
        "on-run-end": "{{ done() }} and id = '{{ invocation_id }}'",
    }
    done = "update dbt.audit set state = 'done' where id = '{{ invocation_id }}'"
    project.write(
        settings(**hooks) | {"macros/m.sql": f"{{% macro done() %}}{done}{{% endmacro %}}"}
    )
    project.models(a="select * from dbt.later")
    in_two_tries(project, warehouse)
    assert warehouse.query("select state from dbt.audit") == [("done",)]


def test_a_model_finds_what_was_carried_over_among_the_selected(project, warehouse):
    warehouse.query("create table dbt.a (id int)")
    project.models(
        a="{{ config(materialized='incremental') }} select 1 as id",
        b="""select {{ 'model.p.a' in selected_resources }} as is_selected
            from {{ ref('a') }} left join dbt.later on true""",
    )
    in_two_tries(project, warehouse)
    assert warehouse.query("select is_selected from dbt.b") == [(True,)]


@pytest.mark.parametrize("verb", ["seed", "build"])
def test_an_end_hook_that_is_left_runs_no_node_again(project, warehouse, verb):
    warehouse.query("create table dbt.log (n int)")
    end = "insert into dbt.later values ({{ results[0].adapter_response.rows_affected }})"
    seeds = {"+post-hook": "insert into dbt.log values (1)"}
    project.write(settings(seeds=seeds, **{"on-run-end": end}) | {"seeds/s.csv": "id\n1\n2\n"})
    in_two_tries(project, warehouse, verb, flags=("--resource-type", "seed") * (verb == "build"))
    assert (count(warehouse, "dbt.log"), warehouse.query("select n from dbt.later")) == (1, [(2,)])


def test_an_end_hook_that_is_left_runs_though_no_node_can_idle(project, warehouse):
    strict = """{% macro generate_schema_name(custom, node) %}
        {% if node.resource_type == 'model' %}
            {{ custom or exceptions.raise_compiler_error('no schema') }}
        {% endif %}
    {% endmacro %}"""
    project.write(settings(**{"on-run-end": "insert into dbt.later values (1)"}))
    project.write({"macros/m.sql": strict})
    warehouse.query("create table dbt.raw (n int)")
    view = "{{ config(materialized='materialized_view', schema='dbt') }} select n from dbt.raw"
    project.models(a=view)
    in_two_tries(project, warehouse, flags=("--exclude-resource-type", "seed"))
    assert count(warehouse, "dbt.later") == 1


def test_a_model_that_deletes_as_it_is_rendered_is_not_rendered_again(project, warehouse):
    warehouse.query("create table dbt.a (id int)")
    project.write(settings(**{"on-run-end": "select * from dbt.later"}))
    deletes = "{% do run_query('delete from ' ~ this) if execute %}"
    project.models(a="{{ config(materialized='incremental') }}" + deletes + "select 1 as id")
    in_two_tries(project, warehouse)
    assert count(warehouse, "dbt.a") == 1


def test_of_the_start_hooks_only_a_temporary_table_is_made_again(project, warehouse):
    warehouse.query("create table dbt.log (n int)")
    made, kept = "create temp table t as select 1 as n", "insert into dbt.log select n from t"
    project.write(settings(**{"on-run-start": [made, kept, "select * from t, dbt.later"]}))
    project.models(a="select 1 as id")
    in_two_tries(project, warehouse)
    assert count(warehouse, "dbt.log") == 1


def test_an_end_hook_finds_where_an_earlier_try_stored_failures(project, warehouse):
    built = "results | map(attribute='node') | selectattr('is_relational') | list | length"
    project.write(settings(**{"on-run-end": f"{{{{ log([schemas | sort, {built}], true) }}}}"}))
    stored = "{{ config(store_failures=true) }} select * from {{ ref('a') }} where false"
    project.write({"tests/stored.sql": stored, "tests/plain.sql": "select 1 where false"})
    project.models(a="select 1 as id", b="select * from dbt.later")
    in_two_tries(project, warehouse)
    assert "[['dbt', 'dbt_dbt_test__audit'], 3]" in project.log


def test_a_groups_task_runs_again_only_the_start_hooks_that_were_undone(project, warehouse):
    warehouse.query("create table dbt.a (id int)")
    start = ["delete from dbt.a", "create table dbt.scratch (n int)"]
    project.write(settings(**{"on-run-start": start, "on-run-end": "drop table dbt.scratch"}))
    project.models(a=APPENDS, b="select id from {{ ref('a') }} left join dbt.scratch on true")
    for name in "ab":
        job = {"attempt": replace(FIRST, task_id=name), "group": InGroup(id="dbt")}
        project.run(nodes=(f"model.p.{name}",), job=job).check()
    assert count(warehouse, "dbt.b") == 1


def test_a_start_hook_that_a_retry_spares_keeps_its_result(project, warehouse):
    project.write(settings(**{"on-run-start": "create table dbt.once (n int)"}))
    project.models(a="select * from dbt.later")
    in_two_tries(project, warehouse)
    (run,) = Reader(warehouse.bucket).runs(FIRST.run_id)
    tries = {entry.node.kind: entry.record.number for entry in run.entries}
    assert tries == {"operation": 1, "model": 2}


def test_a_cleared_model_fails_if_a_start_hook_empties_another(project, warehouse):
    warehouse.query("create table dbt.a (id int)")
    project.write(settings(**{"on-run-start": "delete from dbt.a"}))
    project.models(a=APPENDS, b="select 1 as id")
    job = {"attempt": replace(FIRST, task_id="dbt.b"), "group": InGroup(build_task="dbt.build")}
    with pytest.raises(WeirlineError, match=r"changed dbt\.a, which this task does not build"):
        project.run(nodes=("model.p.b",), job=job).check()


@pytest.mark.parametrize("between", ["a sibling", "another run, and a try with no login"])
def test_a_retry_builds_again_what_another_has_built_with_other_vars(project, warehouse, between):
    project.models(
        staged="select {{ var('day') }} as day",
        days=APPENDS.replace("1 as id", "day from {{ ref('staged') }} left join dbt.later on true"),
    )
    assert not project.run(vars={"day": 1}, job={"attempt": FIRST}).ok
    warehouse.query("create table dbt.later (n int)")
    other = replace(FIRST, map_index=1) if between == "a sibling" else replace(FIRST, run_id="next")
    project.run(vars={"day": 2}, job={"attempt": other}).check()
    if between != "a sibling":
        limit = f"alter database {warehouse.deployment.warehouse.database} connection limit"
        warehouse.admin(f"{limit} 0")
        assert not project.run(vars={"day": 1}, job={"attempt": SECOND}).ok
        warehouse.admin(f"{limit} -1")
    project.run(vars={"day": 1}, job={"attempt": replace(FIRST, try_number=3)}).check()
    assert warehouse.query("select day from dbt.days order by 1") == [(1,), (2,)]


@pytest.mark.parametrize("patches", ["1", "0"])
def test_a_config_and_its_sql_see_one_invocation(project, warehouse, patches):
    hook = """'delete from {{ this }} where made_by <> \\'' ~ invocation_id ~ '\\''"""
    made_by = "select '{{ invocation_id }}'::varchar(40) as made_by"
    project.models(a=f"{{{{ config(post_hook={hook}) }}}} {made_by}")
    project.run(env={"WEIRLINE_PATCHES": patches}).check()
    assert count(warehouse, "dbt.a") == 1


def test_a_schema_that_is_named_by_the_clock_gets_every_model(project, warehouse):
    named = "{% macro generate_schema_name(_, node) %}at_{{ run_started_at.microsecond }}"
    project.write({"macros/m.sql": named + "{% endmacro %}"})
    project.models(a="select 1 as id", b="select * from dbt.later")
    in_two_tries(project, warehouse)
    made = "select count(*) from pg_tables where schemaname ~ '^at_' group by schemaname"
    assert warehouse.admin(made) == [(2,)]


def test_a_groups_task_retries_only_its_end_hook_that_failed(project, warehouse):
    warehouse.query("create table dbt.log (n int)")
    counts = "insert into dbt.log values (1)"
    fails = "{% if 'model.p.b' in selected_resources %}select * from dbt.later{% endif %}"
    project.write(settings(**{"on-run-start": "select 1", "on-run-end": [counts, fails]}))
    project.models(a="select 1 as id", b=APPENDS)

    def task(name, attempt):
        job = {"attempt": replace(attempt, task_id=name), "group": InGroup(id="dbt")}
        return project.run(nodes=(f"model.p.{name}",), job=job)

    assert [task("a", FIRST).ok, task("b", FIRST).ok] == [True, False]
    warehouse.query("create table dbt.later (n int)")
    task("b", SECOND).check()
    assert (count(warehouse, "dbt.b"), count(warehouse, "dbt.log")) == (1, 2)


@pytest.fixture
def five_days(project, warehouse):
    """A microbatch model whose second batch fails, and another that is built on it."""
    days = [datetime.now(UTC).date() - timedelta(ago) for ago in range(5)]
    rows = ", ".join(f"('{day}', {int(ago != 3)})" for ago, day in enumerate(days))
    warehouse.query("create table dbt.raw (day timestamp, n int)")
    warehouse.query(f"insert into dbt.raw values {rows}")
    daily = f"""{{{{ config(materialized='incremental', incremental_strategy='microbatch',
        event_time='day', batch_size='day', begin='{days[-1]}') }}}}"""
    project.models(
        staged="{{ config(materialized='view', event_time='day') }} select * from dbt.raw",
        first=daily + "select day, 1 / n as n from {{ ref('staged') }}",
        second=daily + "select * from {{ ref('first') }}",
    )


def test_a_view_that_becomes_a_microbatch_model_owes_every_batch(project, warehouse, five_days):
    warehouse.query("create view dbt.first as select * from dbt.raw")
    assert not project.run(job={"attempt": FIRST}).ok
    warehouse.query("update dbt.raw set n = 1")
    project.run(job={"attempt": SECOND}).check()
    assert (count(warehouse, "dbt.first"), count(warehouse, "dbt.second")) == (5, 5)


def test_a_first_builds_retry_looks_back_no_further_than_begin(project, warehouse, five_days):
    begin = datetime.now(UTC).date() - timedelta(1)
    warehouse.query(f"update dbt.raw set n = case when day > '{begin}' then 0 else 1 end")
    late = f"{{{{ config(begin='{begin}', lookback=3) }}}}"
    project.models(first=(project.folder / "models/first.sql").read_text() + late)
    assert not project.run(select=("+first",), job={"attempt": FIRST}).ok
    warehouse.query("update dbt.raw set n = 1")
    project.run(select=("+first",), job={"attempt": SECOND}).check()
    assert count(warehouse, "dbt.first") == 2


def test_a_retry_by_hand_builds_the_batches_that_failed(project, warehouse, five_days):
    for verb in ("run", "retry"):
        with pytest.raises(WeirlineError, match="division by zero"):
            by_hand([verb], project.folder, {}, print)
    warehouse.query("update dbt.raw set n = 1")
    by_hand(["retry"], project.folder, {}, print)
    assert (count(warehouse, "dbt.first"), count(warehouse, "dbt.second")) == (5, 5)
