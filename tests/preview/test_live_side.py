"""Edits whose outcome depends on more than a model's own next build. One preview has all."""

import json

import pytest

from weirline.preview import render
from weirline.preview.findings import IN_FULL_REFRESH, Selection

pytestmark = pytest.mark.slow

ONE = "select 1 as id"
NEWER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
GROWING = "{{ config(materialized='incremental') }} select id, v as n from dbt.raw " + NEWER
KEYED = "materialized='incremental', unique_key='id'"
SYNCED = "on_schema_change='sync_all_columns'"
VIEW = "{{ config(materialized='view') }} select * from {{ ref('%s') }}"
FUNCTION = (
    "create or replace function %s(int) returns int stable as $$ select $1 * 111 $$ language sql"
)
WAREHOUSE = (
    "create table dbt.raw as select 1 as id, 10 as v union all select 2, 20",
    "create table dbt.many as " + " union all ".join(f"select {n} as m" for n in range(200)),
    *(f"create table dbt.{name} as select 5 as id" for name in ("archive", "lookup", "precious")),
    "create view dbt.lookup_view as select * from dbt.lookup",
    "create table dbt.audit (id int)",
    *(f"create table dbt.{name} (n int)" for name in ("end_swap", "hook_swap", "hook_fill")),
    "create table public.floating (id int)",  # As in the starter, a model has a raw table's name.
    "create table dbt.price as select cast('12.50' as varchar(9)) as price",
    "create procedure dbt.fill() as $$ begin null; end $$ language plpgsql",
)
VIEWS = ("bound", "late", "materialized", "calling", "shared_bound", "shared_late")
OVER_WHAT_CHANGES = (
    "create view dbt.bound as select * from dbt.commanded",
    "create view dbt.late as select * from dbt.bound with no schema binding",
    "create materialized view dbt.materialized as select * from dbt.commanded",
    "create view dbt.calling as select dbt.f_tax(1) as n",
    "create schema private",
    "create view private.bound as select * from dbt.commanded",
    "create view private.late as select * from dbt.commanded with no schema binding",
    "create view dbt.shared_bound as select * from private.bound",
    "create view dbt.shared_late as select * from private.late with no schema binding",
)
READERS = {f"by_{view}": f"select * from dbt.{view}" for view in VIEWS}
READERS |= {f"by_private_{view}": f"select * from private.{view}" for view in ("bound", "late")}
SWAP = (
    "create table dbt.{0}_new as select * from dbt.{1}; drop table dbt.{0}; "
    "alter table dbt.{0}_new rename to {0}"
)
FILL = (
    "create table dbt.passing as select * from dbt.late; "
    "insert into dbt.hook_fill select * from dbt.passing; drop table dbt.passing"
)
WRITERS = {
    name: f"{{{{ config(post_hook='{hook}') }}}} {ONE}"
    for name, hook in (("swapping", SWAP.format("hook_swap", "late")), ("filling", FILL))
}
AFTER_HOOKS = {f"by_{t}": f"select * from dbt.{t}" for t in ("end_swap", "hook_swap", "hook_fill")}
PROPERTIES = """
sources:
  - {name: s, schema: dbt, tables: [{name: audit, columns: [{name: id, data_tests: [not_null]}]}]}
models:
  - {name: emptied, columns: [{name: n, data_tests: [not_null]}]}
  - {name: warned, columns: [{name: id, data_tests: [{not_null: {config: {severity: warn}}}]}]}
  - name: versioned
    latest_version: 1
    config: {latest_version_pointer: {enabled: true}}
    versions: [{v: 1}, {v: 2}]
unit_tests:
  - name: in_mode_b
    model: branching
    overrides: {vars: {b: true}}
    given: [{input: "ref('base')", rows: [{id: 1}]}]
    expect: {rows: [{id: 1, n: 111}]}
"""
# dbt gives a project's settings to its on-run hooks too, but never runs a hook's own hooks.
FOR_MODELS = {
    "+materialized": "table",
    "+pre-hook": "{{ '' if execute and this.name.lower() else '' }}",
}
SETTINGS = {"name": "p", "profile": "mine", "models": FOR_MODELS}
SETTINGS |= {
    "on-run-start": [FUNCTION % "dbt.f_tax"],
    "on-run-end": ["call dbt.fill()", "{{ go() }}", SWAP.format("end_swap", "commanded")],
}
SNAPSHOT = (
    "{%% snapshot %s %%}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    "select id, v * 111 as n from dbt.raw {%% endsnapshot %%}"
)
FILES = {
    "dbt_project.yml": json.dumps(SETTINGS),
    "models/all.yml": PROPERTIES,
    "macros/go.sql": "{% macro go() %}{% if execute %}select 1{% endif %}{% endmacro %}",
    "macros/time.sql": "{% macro redshift__snapshot_get_time() %}'2020-01-01'::timestamp"
    "{% endmacro %}",
    "snapshots/edited.sql": SNAPSHOT % "edited",
    "snapshots/timed.sql": SNAPSHOT % "timed",
    "tests/of_named.sql": "select * from dbt.named where id <> 1 -- {{ ref('base') }}",
}
MODELS = dict.fromkeys(["base", "named", "warned", "huge", "waiting", "wide", "versioned_v1"], ONE)
MODELS |= dict.fromkeys(["archiving", "astray", "dropping", "trespassing"], ONE)
MODELS |= {
    "versioned_v2": "select 2 as id",
    "divided": GROWING,
    "emptied": GROWING,
    "sampled": GROWING.replace(
        "dbt.raw", "(select * from dbt.raw, dbt.many where random() < 0.5) as s"
    ),
    "synced": f"{{{{ config({KEYED}, {SYNCED}) }}}} select id, v from dbt.raw",
    "synced_view": VIEW % "synced",
    "widened": f"{{{{ config({KEYED}) }}}} select id, 'a'::varchar(5) as s from dbt.raw",
    "widened_view": VIEW % "widened",
    "branching": "select id, {{ 111 if var('b', false) else 0 }} as n from {{ ref('base') }}",
    "auditing": "{{ config(post_hook='insert into dbt.audit values (111)') }} select 1 as id",
    "taxed": "select dbt.f_tax(1) as n",
    "rated": f'{{{{ config(pre_hook="{FUNCTION % "f_rate"}") }}}} select f_rate(1) as n',
    "commanded": "select {{ 111 if invocation_args_dict.which == 'build' else 0 }} as n",
    "moved": "{{ config(alias='here') }} select 1 as id",
    "floating": "select 45678.1::real as small, 500000000001::double precision as large",
    "counting": """-- {{ ref('wide') }} {{ ref('base') }}
        {% set sql = "select count(*) from information_schema.columns "
            "where table_schema = 'dbt' and table_name in ('wide', 'base')" %}
        select {{ run_query(sql)[0][0] if execute else 0 }} as n""",
    "stored": "{{ config(materialized='materialized_view') }} select id, v * 111 as n from dbt.raw",
    "behind_stored": "select * from {{ ref('stored') }}",
    "ordered": "select 1 as a, 2 as b",
    "pivoted": "select 12 as a, 50 as b",
    "behind_huge": "select id from {{ ref('huge') }}",
}
FILES |= {
    f"models/{name}.sql": sql for name, sql in (MODELS | READERS | WRITERS | AFTER_HOOKS).items()
}


def hooked(sql):
    return ONE, f"{{{{ config(post_hook='{sql}') }}}} {ONE}"


PIVOT = """, 1 as "{{ run_query('select price from dbt.price')[0][0] if execute }}" """
MODEL_EDITS = {
    "divided": ("v as n", "100 / (v - 10) as n"),
    "emptied": ("v as n", "nullif(v, 10) as n"),
    "sampled": ("v as n", "v * 2 as n"),
    "synced": ("id, v", "id"),
    "widened": ("(5)", "(50)"),
    "auditing": ("111", "null"),
    "named": ("1", "2"),
    "warned": ("1", "null::int"),
    "archiving": hooked("create table dbt.archive as select 1 as id"),
    "astray": hooked("create table nowhere.copy as select 1 as id"),
    "dropping": hooked("drop table dbt.lookup cascade"),
    "trespassing": hooked("delete from theirs.events"),
    "moved": ("here", "precious"),
    "floating": ("78.1::real as small, 500000000001", "78.4::real as small, 500000000004"),
    "wide": ("id", "id, 2 as more"),
    "ordered": ("1 as a, 2 as b", "2 as b, 1 as a"),
    "pivoted": ("as b", "as b" + PIVOT),
    "huge": ("id", "id, 2 as more"),
    "behind_huge": ("id", "id, more"),
    "waiting": (ONE, "select id from dbt.prepared"),
} | dict.fromkeys(["branching", "rated", "commanded", "stored"], ("111", "222"))
EDITS = {f"models/{name}.sql": edit for name, edit in MODEL_EDITS.items()} | {
    "dbt_project.yml": (
        '111 $$ language sql"',
        '222 $$ language sql", "create table dbt.prepared (id int)"',
    ),
    "models/all.yml": ("latest_version: 1", "latest_version: 2"),
    "macros/go.sql": ("select 1", "{{ typo() }}"),
    "macros/time.sql": ("2020", "2025"),
    "snapshots/edited.sql": ("111", "222"),
}


@pytest.fixture(scope="module")
def found(module_project, module_warehouse):
    for sql in WAREHOUSE:
        module_warehouse.query(sql)
    module_warehouse.admin(
        "create schema theirs; create table theirs.events as select 1 as id; "
        "grant usage on schema theirs to public; grant select on theirs.events to public"
    )
    module_project.write(FILES)
    module_project.run(exclude=["of_named", *READERS, *WRITERS]).check()
    for sql in OVER_WHAT_CHANGES:
        module_warehouse.query(sql)
    for view in ("private.bound", "private.late"):
        module_warehouse.unshare(view)
    files = {name: FILES[name].replace(*edit) for name, edit in EDITS.items()}
    return module_project.preview(files, selection=Selection([], ["huge"]))


@pytest.fixture(scope="module")
def models(found):
    return {model.name: model for model in found.models}


def test_what_a_run_would_fail_is_reported_with_its_cause(found):
    causes = {
        "divided": f"{IN_FULL_REFRESH}division by zero",
        "not_null_emptied_n": f"{IN_FULL_REFRESH}Got 1 result",
        "synced": "cannot drop column v of dbt.synced, because these depend on it: dbt.synced_view",
        "widened_view": 'relation "dbt.widened_view" does not exist',
        "branching.in_mode_b": "actual differs from expected",
        "source_not_null_s_audit_id": "Got 1 result",
        "of_named": "Got 1 result",
        "archiving": 'relation "dbt.archive" already exists',
        "astray": 'schema "nowhere" does not exist',
        "p-on-run-end-1": "'typo' is undefined",
    }
    assert (sorted(found.errors), found.broken_before) == (sorted(causes), {})
    assert {name: said for name, said in found.errors.items() if causes[name] not in said} == {}


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sampled", "what a full refresh of it would give"),
        ("trespassing", "the user of a run may not write"),
        ("taxed", "reads a changed table by name"),
        *((name, "a live view of a changed table") for name in READERS),
        *((name, "reads a changed table by name") for name in AFTER_HOOKS),
        ("counting", "several tables at once"),
        ("behind_huge", "--exclude leaves out"),
        ("waiting", "does not run the on-run-start"),
    ],
)
def test_what_a_preview_cannot_build_as_a_run_would_is_not_known(models, name, reason):
    assert reason in models[name].not_known.reason


@pytest.mark.parametrize("name", ["rated", "commanded", "floating", "dbt.versioned"])
def test_a_changed_value_is_seen(models, name):
    assert (models[name].rows_added, models[name].rows_removed) == (1, 1)


def test_a_new_order_of_columns_is_named(found):
    assert "  Its columns come in another order." in render.terminal(found)


def test_a_snapshot_is_paired_by_its_versions_and_heeds_its_clock(models):
    assert (models["edited"].rows_added, models["edited"].changed_columns) == (
        2,
        {"dbt_valid_to": 2},
    )
    assert models["timed"].change == "modified"


def test_what_reads_a_materialized_view_needs_its_full_refresh(models):
    assert models["stored"].needs_full_refresh
    assert models["behind_stored"].needs_full_refresh


def test_what_a_run_would_destroy_is_named(models):
    assert models["dbt.lookup"].change == models["dbt.lookup_view"].change == "removed"
    assert "whose rows are lost" in models["moved"].notes[0]


def test_a_warning_and_a_procedure_are_named(found):
    assert found.tests_warned == ["not_null_warned_id"]
    assert any("calls a procedure" in note for note in found.notes)


def test_a_value_is_not_taken_for_a_name_whose_parts_the_files_have(found, models):
    assert models["pivoted"].columns_added == ["12.50"]
    assert "12.50" not in render.markdown(found)
