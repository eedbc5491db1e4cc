"""Edits that reach further than the nodes that they are in. One preview has all."""

import json

import pytest

from weirline.preview import render
from weirline.preview.findings import IN_FULL_REFRESH, Selection

pytestmark = pytest.mark.slow

ONE = "select 1 as id"
NEWER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
GROWING = "{{ config(materialized='incremental') }} select id, v as n from dbt.raw " + NEWER
FROM_BASE = "select id from {{ ref('base') }}"
PROPERTIES = """
sources: [{name: s, schema: dbt, tables: [{name: audit}]}]
functions: [{name: twice, arguments: [{name: n, data_type: int}], returns: {data_type: int}}]
models:
  - {name: order, columns: [{name: item_id, data_tests: [not_null]}]}
  - {name: order_item, columns: [{name: id, data_tests: [not_null]}]}
  - {name: emptier, columns: [{name: n, data_tests: [not_null]}]}
  - {name: daily, columns: [{name: id, data_tests: [unique]}]}
  - {name: joined, columns: [{name: n, data_tests: [not_null]}]}
  - {name: mended, columns: [{name: v, data_tests: [not_null]}]}
  - name: bound
    config: {contract: {enforced: true}}
    columns: [{name: a, data_type: int}, {name: b, data_type: int}]
"""
DAILY = (
    "{{ config(materialized='incremental', unique_key='day') }} "
    "select id, 1 as day, md5(id::varchar) as who, 111 as amount from dbt.raw"
)
MODELS = dict.fromkeys(["base", "customers", "order_item", "wandering", "stored", "closed"], ONE)
MODELS |= {
    "log": "{{ config(materialized='incremental', post_hook='grant all on {{ this }} to public') }}"
    + ONE,
    "order": "select null::int as item_id",
    "emptier": GROWING,
    "pruned": GROWING.replace("raw", "recent"),
    "forget": "{{ config(post_hook='delete from dbt.customers') }} " + ONE,
    "gone": "{{ config(materialized='view') }} " + FROM_BASE,
    "behind_gone": "select id from {{ ref('gone') }}",
    "doubled": "select {{ function('twice') }}(1) as n",
    "writer": "{{ config(post_hook='insert into dbt.audit values (111)') }} " + ONE,
    "reader": "select id from {{ source('s', 'audit') }}",
    "daily": DAILY,
    "shared": DAILY,
    "run_only": "select {{ 111 if flags.WHICH == 'run' else 0 }} as n",
    "mended": "select v from dbt.raw",
    "blocked": "select v from {{ ref('mended') }} where v is not null",
    "early": "select 1 as a, 2 as b",
    "by_place": "select 0 as a, 0 as b union all select * from dbt.early",
    "turned_later": GROWING,
    "sorted": GROWING.replace("'incremental'", "'incremental', sort='id'"),
    "logged": "{{ config(post_hook='insert into dbt.counted (n) values (1)') }} select 111 as n",
    "blind": "{{ config(post_hook='insert into closed.log values (1)') }} select 111 as n",
    "bound": "select 'x'::text as a, 1 as b",
    "joined": "select max(id) as n from dbt.lookup where id < 111",
}
SETTINGS = {"name": "p", "profile": "mine", "models": {"+materialized": "table"}}
FILES = {f"models/{name}.sql": sql for name, sql in MODELS.items()} | {
    "models/all.yml": PROPERTIES,
    "functions/twice.sql": "select $1 * 111",
}
EDITS = {
    "wandering": (ONE, "{{ config(post_hook='set search_path to dbt; delete from log') }} " + ONE),
    "order_item": ("1", "null::int"),
    "emptier": ("v as n", "null::int as n"),
    "pruned": ("v as n", "v * 2 as n"),
    "behind_gone": ("{{ ref('gone') }}", "dbt.gone"),
    "bound": ("'x'::text as a, 1 as b", "1 as a"),
    "stored": (ONE, "{{ config(materialized='materialized_view') }} select id from dbt.raw"),
    "closed": (ONE, "select id from theirs.events"),
    "mended": ("dbt.raw", "dbt.raw where v is not null"),
    "early": ("1 as a, 2 as b", "2 as b, 1 as a"),
    "turned_later": ("id, v as n", "v as n, id"),
    "sorted": ("sort='id'", "sort='n'"),
    "joined": ("id < 111", "id = 7"),
} | dict.fromkeys(["writer", "daily", "shared", "run_only", "logged", "blind"], ("111", "222"))


@pytest.fixture(scope="module")
def found(module_project, module_warehouse):
    rows = "select 1 as id, null::int as v union all select 2, 20 union all select 3, 30"
    for name in ("raw", "recent", "lookup"):
        module_warehouse.query(f"create table dbt.{name} as {rows}")
    module_warehouse.query("create table dbt.audit (id int)")
    module_warehouse.admin("create schema theirs; create table theirs.events (id int)")
    module_warehouse.query("create table dbt.counted (id int identity(1, 1), n int)")
    module_warehouse.admin(
        "create schema closed; create table closed.log (n int); "
        "grant usage on schema closed to public; grant insert on closed.log to public"
    )
    module_project.write(FILES)
    module_project.run("run", select=["early"]).check()
    module_project.run()
    module_warehouse.query("delete from dbt.recent where id = 1")
    module_warehouse.query("insert into dbt.recent values (0, 0)")
    files = {f"models/{name}.sql": MODELS[name].replace(*edit) for name, edit in EDITS.items()}
    files |= {
        "models/forget.sql": None,
        "models/gone.sql": None,
        "functions/twice.sql": "select $1 * 222",
        "dbt_project.yml": json.dumps(
            SETTINGS | {"on-run-start": "insert into dbt.lookup values (7, 7)"}
        ),
    }
    return module_project.preview(files, selection=Selection([], ["twice", "writer"]))


@pytest.fixture(scope="module")
def models(found):
    return {model.name: model for model in found.models}


def test_a_search_path_leads_no_write_to_a_live_table(found, module_warehouse):
    assert module_warehouse.query("select count(*) from dbt.log") == [(1,)]


def test_an_older_failure_hides_no_new_one(found):
    causes = {
        "not_null_order_item_id": "Got 1 result",
        "not_null_emptier_n": f"{IN_FULL_REFRESH}Got 3 results",
        "bound": "missing in definition",
    }
    assert sorted(found.errors) == sorted(causes)
    assert {name: said for name, said in found.errors.items() if causes[name] not in said} == {}
    assert {"not_null_emptier_n", "bound"} <= found.broken_before.keys()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("wandering", "sets search_path"),
        ("log", "a model's hook writes it"),
        ("customers", "removed or not selected"),
        ("behind_gone", "reads a changed table by name"),
        ("doubled", "--exclude leaves out"),
        ("reader", "reads a changed table by name"),
        ("run_only", "other SQL in `dbt run`"),
        ("blocked", "a failing test that no longer fails"),
        ("by_place", "reads a changed table by name"),
        ("closed", "lacks a privilege"),
        ("joined", "does not run the on-run-start"),
    ],
)
def test_what_a_preview_has_not_seen_is_not_known(models, name, reason):
    assert reason in models[name].not_known.reason


def test_rows_are_paired_only_by_a_key_that_tells_them_apart(models):
    assert (models["daily"].key, models["daily"].changed_columns) == (["id"], {"amount": 3})
    shared = models["shared"]
    assert (shared.rows_added, shared.rows_removed, shared.rows_changed) == (3, 3, 0)


def test_what_a_run_or_a_refresh_would_lose_is_named(found, models):
    assert "it goes when dbt next replaces" in models["gone"].notes[0]
    assert "  A full refresh loses 1 row that its inputs no longer give." in render.terminal(found)
    assert not models["stored"].needs_full_refresh
    assert found.left_out == ["twice", "writer"]


@pytest.mark.parametrize("name", ["turned_later", "sorted"])
def test_a_kept_table_takes_a_new_layout_only_in_a_full_refresh(models, name):
    assert models[name].needs_full_refresh


@pytest.mark.parametrize("name", ["logged", "blind"])
def test_a_hooks_odd_table_does_not_hide_its_models_change(models, name):
    assert (models[name].rows_added, models[name].rows_removed) == (1, 1)
