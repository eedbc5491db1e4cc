"""`test_first`: what readers see, what is held back, and what can be restored."""

import itertools
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.dbt.overlay.test_project_shapes import settings
from tests.differential import contents
from weirline.dbt.job import Attempt, Restore
from weirline.errors import BadInput
from weirline.warehouse import data_api

pytestmark = pytest.mark.slow

NEWER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
MODELS = {
    "staged": "{{ config(materialized='view') }} select id, n from raw_data.people",
    "people": "select id, n, '{{ ref('staged') }}'::varchar as origin from {{ ref('staged') }}",
    "shown": "{{ config(materialized='view') }} select id from {{ ref('people') }}",
    "log": "{{ config(materialized='incremental') }} select id from {{ ref('people') }} " + NEWER,
    "keyed": "{{ config(materialized='incremental', unique_key='id') }} "
    "select * from raw_data.people",
    "beside": "select count(*) as n from raw_data.people, {{ ref('fixed') }}",
}
FILES = {
    "seeds/fixed.csv": "one\n1\n",
    "models/all.yml": """
models:
  - {name: people, columns: [{name: id, data_tests: [unique]}]}
  - {name: keyed, columns: [{name: n, data_tests: [not_null]}]}
snapshots:
  - name: past
    relation: raw_data.people
    config: {unique_key: id, strategy: check, check_cols: [n]}
    columns: [{name: n, data_tests: [{not_null: {config: {where: dbt_valid_to is null}}}]}]
""",
}


@pytest.fixture
def run(project, warehouse):
    warehouse.query("create schema if not exists raw_data")
    warehouse.query("create table raw_data.people as select 1 as id, 10 as n")
    numbers = itertools.count(1)

    def again(attempt=None, restore=None, only_changed=False, **command):
        first = Attempt("shop", f"run{next(numbers)}", "2027-01-01T00:00:00+00:00", "dbt")
        job = {"attempt": attempt or first, "restore": restore, "only_changed": only_changed}
        return project.run(job=job | {"test_first": True}, **command)

    return again


@pytest.fixture
def shop(project, run):
    project.models(**MODELS)
    snapshot = (
        "{% snapshot past %}{{ config(unique_key='id', strategy='check', check_cols=['n']) }}"
        "select * from raw_data.people {% endsnapshot %}"
    )
    properties = FILES["models/all.yml"].replace("    relation: raw_data.people\n", "")
    project.write(FILES | {"snapshots/past.sql": snapshot, "models/all.yml": properties})
    run().check()
    return project


def statuses(result):
    return {id.split(".")[2]: node.status for id, node in result.nodes.items() if node.relation}


def ids(warehouse, table):
    return sorted(id for (id,) in warehouse.query(f"select id from dbt.{table}"))


def test_what_fails_is_held_back_with_all_that_depends_on_it(shop, run, warehouse):
    assert "dbt" in warehouse.query("select origin from dbt.people")[0][0].split('"')
    warehouse.query("insert into raw_data.people values (2, 20), (2, 21)")
    result = run()
    held = {name for name, status in statuses(result).items() if status == "skipped"}
    assert held == {"people", "shown", "log"}
    assert [ids(warehouse, name) for name in sorted(held)] == [[1]] * 3
    assert warehouse.query("select n from dbt.beside") == [(3,)]
    assert "Held back: model.p.people. Readers keep the copy of 20" in result.explain()

    (failed,) = (node for node in result.nodes.values() if node.failed)
    stack = warehouse.deployment.warehouse
    assert data_api.query(stack, failed.sql) == [{"unique_field": 2, "n_records": 2}]
    usable = f"has_schema_privilege('{stack.connect_user}', 'weirline_candidates_dbt', 'usage')"
    assert warehouse.admin(f"select {usable}") == [(False,)]

    warehouse.query("delete from raw_data.people where n = 21")
    run().check()
    assert [ids(warehouse, name) for name in sorted(held)] == [[1, 2]] * 3


def test_a_snapshot_loses_no_version_by_being_held_back(shop, run, warehouse):
    warehouse.query("update raw_data.people set n = null")
    assert statuses(run(select=["past"])) == {"past": "skipped"}
    assert warehouse.query("select n from dbt.past") == [(10,)]
    warehouse.query("update raw_data.people set n = 30")
    run(select=["past"]).check()
    assert warehouse.query("select n from dbt.past order by n nulls first") == [
        (None,),
        (10,),
        (30,),
    ]


def test_new_columns_keys_grants_and_comments_reach_the_live_table(shop, run, warehouse):
    warehouse.query("create view dbt.mine as select id from dbt.people")
    hooks = ["comment on table {{ this }} is 'It''s new'", "grant select on {{ this }} to public"]
    config = f"sort='n', post_hook={hooks}"
    shop.models(
        people=f"{{{{ config({config}) }}}} select n, id, 5 as more from {{{{ ref('staged') }}}}"
    )
    run(exclude=["shown"]).check()
    found = contents.read(warehouse, [])
    assert {"comment: It's new", "grant SELECT to public", "column 1: n integer"} <= set(
        found["dbt.people"]
    )
    assert "SORTKEY ( n )" in warehouse.query("show table dbt.people")[0][0]
    assert ids(warehouse, "mine") == ids(warehouse, "shown") == [1]
    assert [name for name in found if "weirline" in name] == []


def test_versions_come_back_whoever_has_written_since(shop, run, warehouse):
    def restore(*models, run_id=None):
        result = run(restore=Restore(run_id), select=models).check()
        return {told["node"]: told["rows"] for told in map(json.loads, result.output)}

    def keyed():
        return warehouse.query("select id, n from dbt.keyed order by 1")

    for sql in (
        "insert into raw_data.people values (2, 20)",
        "update raw_data.people set n = n + 1",
    ):
        warehouse.query(sql)
        run().check()  # run2 and run3
    run().check()  # It changes nothing.
    assert restore("keyed", "people") == {"keyed": 2, "people": 2}
    assert keyed() == [(1, 10), (2, 20)]
    assert restore("keyed", "log", run_id="run1") == {"keyed": 1, "log": 1}
    assert (keyed(), ids(warehouse, "log")) == ([(1, 10)], [1])

    run().check()
    assert (keyed(), ids(warehouse, "log")) == ([(1, 11), (2, 21)], [1, 2])
    warehouse.query("insert into raw_data.people values (3, null)")
    assert statuses(run(select=["keyed"])) == {"keyed": "skipped"}
    shop.run(select=["keyed"])  # A writer with no test_first shows the bad row.
    restore("keyed")
    assert keyed() == [(1, 11), (2, 21)]
    warehouse.query("drop table dbt.keyed")
    restore("keyed")
    assert keyed() == [(1, 11), (2, 21)]

    with pytest.raises(BadInput, match=r"No version of dbt\.people that the run never left"):
        restore("people", run_id="never")
    with pytest.raises(BadInput, match="a view keeps no rows"):
        restore("shown")


def test_only_changed_builds_what_a_candidate_or_a_restore_has_changed(shop, run, warehouse):
    def built(**command):
        found = statuses(run(only_changed=True, exclude=["past"], **command))
        return {name for name, status in found.items() if status != "unchanged"}

    built(), built()
    assert built() == set()
    warehouse.query("insert into raw_data.people values (2, 20)")
    assert {"people", "log", "keyed", "beside"} <= built()
    assert ids(warehouse, "log") == [1, 2]
    run(restore=Restore(), select=["people"]).check()
    assert "people" in built() and ids(warehouse, "people") == [1, 2]


def test_a_start_hooks_delete_is_published_once_with_the_rows_that_follow(project, run, warehouse):
    appends = "{{ config(materialized='incremental') }} select id, 1 / n as r from raw_data.people"
    project.models(a=appends, b=appends.replace(", 1 / n as r", ""))
    run().check()
    project.write(
        settings(
            **{
                "on-run-start": "delete from dbt.a",
                "on-run-end": "create table dbt.seen as select count(*) as id from dbt.b",
            }
        )
    )
    first = Attempt("shop", "retried", "2027-01-01T00:00:00+00:00", "dbt", max_tries=1, retries=1)
    warehouse.query("update raw_data.people set n = 0")
    assert not run(first).ok
    assert ids(warehouse, "a") == ids(warehouse, "b") == [1]
    warehouse.query("update raw_data.people set n = 1")
    run(replace(first, try_number=2)).check()
    assert [ids(warehouse, name) for name in ("a", "b", "seen")] == [[1], [1, 1], [2]]


def test_what_cannot_be_tested_first_is_refused_by_name(project, run):
    project.models(
        stored="{{ config(materialized='materialized_view') }} select 1 as id",
        direct="{% do adapter.execute('select 1') if execute %} select 1 as id",
    )
    with pytest.raises(
        BadInput, match=r"(?s)direct calls adapter\.execute.*stored is a materialized"
    ):
        run().check()
    hook = "create view dbt.v as select * from {{ this }}"
    project.models(viewed=f"{{{{ config(post_hook='{hook}') }}}} select 1 as id")
    hooks = ["create table dbt.copied as select * from {{ this }}", "drop table {{ this }}"]
    hooks.append("alter table dbt.copied rename to deep")
    project.models(deep=f"{{{{ config(post_hook={hooks}) }}}} select 1 as id")
    said = run(select=["viewed", "deep"]).explain()
    assert "Make that view a model" in said and "Build it as dbt.deep__dbt_tmp" in said


def test_no_way_through_views_or_ephemeral_models_shows_rows_that_failed(project, run, warehouse):
    view, plain = "{{ config(materialized='view') }} ", "select id from raw_data.people"
    unique = "columns: [{name: id, data_tests: [unique]}]"
    warns = "{relationships: {to: ref('healthy'), field: id, config: {severity: warn}}}"
    properties = f"""models:
      - {{name: passing, {unique}}}
      - {{name: was_view, {unique}}}
      - {{name: between, {unique}}}
      - {{name: broken, columns: [{{name: id, data_tests: ["{warns}"]}}]}}
    """.replace('"', "")
    project.write({"models/all.yml": properties})
    project.models(
        under_ephemeral=plain,
        passing="{{ config(materialized='ephemeral') }} select * from {{ ref('under_ephemeral') }}",
        under_view=plain,
        was_view=view + "select * from {{ ref('under_view') }}",
        healthy="-- create view counts for each page\n" + plain,
        broken="select 1 as id",
        between=view + "select distinct id from {{ ref('healthy') }}",
        last="select id from {{ ref('between') }}",
    )
    run().check()
    warehouse.query("insert into raw_data.people values (1, 11)")
    project.models(was_view=plain, broken="select 1 / 0 as id")
    found = statuses(run())
    assert ids(warehouse, "under_ephemeral") == ids(warehouse, "was_view") == [1]
    assert found["healthy"] == "success"

    project.models(between=view + "select id from {{ ref('healthy') }}")
    assert not run(select=["healthy", "last"]).ok
    assert ids(warehouse, "between") == ids(warehouse, "last") == [1]


def test_a_restore_goes_to_one_moment_with_todays_grants_and_views(project, run, warehouse):
    def is_public(table):
        return "grant SELECT to public" in contents.read(warehouse, [])[f"dbt.{table}"]

    to_all = "grant select on all tables in schema {{ this.schema }} to public"
    project.models(
        a=f"{{{{ config(post_hook='{to_all}') }}}} select n from raw_data.people",
        counted="select count(*) as id from {{ ref('a') }}",
        v="{{ config(materialized='view') }} select * from {{ ref('a') }}",
    )
    run().check()
    warehouse.query("insert into raw_data.people values (2, 20)")
    run().check()
    assert is_public("a")
    project.models(a="select 0 as n, id from raw_data.people")
    run(select=["a", "v"]).check()
    told = json.loads(run(restore=Restore(), select=["a+"]).check().output[0])
    assert warehouse.query("select n from dbt.a order by 1") == [(10,), (20,)]
    assert (ids(warehouse, "counted"), is_public("a")) == ([2], False)
    assert (told["outdated"], ids(warehouse, "v")) == (["v"], [1, 2])
    run(restore=Restore("run3"), select=["a+"]).check()  # That run left `counted` alone.
    assert ids(warehouse, "a") == [1, 2]


def test_a_restore_sets_aside_the_versions_that_a_snapshot_has_held(shop, run, warehouse):
    warehouse.query("update raw_data.people set n = 20")
    run(select=["past"]).check()
    warehouse.query("update raw_data.people set n = null")
    assert not run(select=["past"]).ok
    run(restore=Restore("run2"), select=["past"]).check()  # It changes nothing.
    assert not warehouse.query("select 1 from pg_tables where tablename like 'past__h%'")
    run(restore=Restore("run1"), select=["past"]).check()
    ((aside,),) = warehouse.query("select tablename from pg_tables where tablename like 'past__h%'")
    assert warehouse.query(f"select count(*) from weirline_candidates_dbt.{aside}") == [(3,)]


def test_a_hooks_write_waits_with_its_table_which_gains_columns_in_place(project, run, warehouse):
    grows = "{{ config(materialized='incremental', on_schema_change='append_new_columns') }} "
    project.write(
        {"models/all.yml": "models: [{name: audit, columns: [{name: id, data_tests: [unique]}]}]"}
    )
    project.models(
        audit=grows + "select 0 as id {{ 'where false' if is_incremental() }}",
        writer="{{ config(post_hook='insert into dbt.audit (id) select id from {{ this }}') }} "
        "select id from raw_data.people -- {{ ref('audit') }}",
    )
    run().check()
    warehouse.query("create materialized view dbt.stored as select id from dbt.audit")
    warehouse.query("update raw_data.people set id = 2")
    project.models(audit=grows + "select 7 as id, 1 as more")
    run().check()
    assert warehouse.query("select count(*), count(more) from dbt.audit") == [(4, 1)]
    assert ids(warehouse, "stored") == [0, 1]

    project.models(
        audit=grows + "select 7 as id, 1 as more -- {{ ref('writer') }}",
        writer="{{ config(post_hook='insert into dbt.audit (id) values (9)') }} select 9 as id",
    )
    assert statuses(run()) == {"audit": "skipped", "writer": "skipped"}


def test_a_restored_microbatch_model_owes_the_batches_after_its_last_row(project, run, warehouse):
    days = [datetime.now(UTC).date() - timedelta(back) for back in (4, 3, 2)]
    warehouse.query(f"create table raw_data.events as select 1 as id, '{days[0]}'::timestamp as at")
    project.models(
        daily="{{ config(materialized='incremental', incremental_strategy='microbatch', "
        f"event_time='at', batch_size='day', begin='{days[0]}') }}}} select * from raw_data.events "
        "where at >= '{{ model.batch.event_time_start if model.batch }}' "
        "and at < '{{ model.batch.event_time_end if model.batch }}'"
    )
    run().check()
    warehouse.query(f"insert into raw_data.events values (2, '{days[1]}'), (3, '{days[2]}')")
    run(full_refresh=True).check()
    run(restore=Restore(), select=["daily"]).check()
    assert ids(warehouse, "daily") == [1]
    run().check()
    assert ids(warehouse, "daily") == [1, 2, 3]


def test_what_reads_or_tests_a_candidate_with_no_ref_is_tied_to_it(project, run, warehouse):
    project.write(
        {
            "models/all.yml": "sources: [{name: own, schema: dbt, tables: [{name: a}]}]",
            "tests/once.sql": "select id from {{ source('own', 'a') }} group by 1 "
            "having count(*) > 1 -- {{ ref('last') }}",
            "snapshots/past.sql": "{% snapshot past %}{{ config(unique_key='n', strategy='check', "
            "check_cols='all') }} select * from {{ ref('a') }} {% endsnapshot %}",
        }
    )
    project.models(
        a="select id, n from raw_data.people",
        step="{{ config(materialized='view', sql_header='-- create view x as') }} select 1 as id",
        last="select 1 as id -- {{ ref('past') }} {{ ref('step') }}",
    )
    run().check()
    warehouse.query("insert into raw_data.people values (1, 11)")
    assert statuses(run())["a"] == "skipped"
    assert ids(warehouse, "a") == ids(warehouse, "past") == ids(warehouse, "step") == [1]
    warehouse.query("delete from raw_data.people where n = 11")
    run().check()
    assert ids(warehouse, "past") == [1]


def test_a_reader_or_a_writer_with_no_ref_waits_with_the_candidate(project, run, warehouse):
    grows = "{{ config(materialized='incremental') }} "
    project.write({"tests/few.sql": "select 1 from {{ ref('a') }} where n > 10"})
    project.models(a=grows + "select * from raw_data.people")
    run().check()
    project.models(
        reader="select id from dbt.a",
        writer="{% do run_query('delete dbt.a where id = 0') if execute %} select 1 as id",
    )
    warehouse.query("update raw_data.people set n = 11")
    assert set(statuses(run()).values()) == {"skipped"}
