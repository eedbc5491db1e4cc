"""Edits that are easy to miss or to misreport. They are independent, so one preview has all."""

import json
from datetime import UTC, datetime

import pytest

from tests.sources.conftest import site_of
from weirline.preview import render

pytestmark = pytest.mark.slow

TODAY = datetime.now(UTC).date()
PEOPLE = "{{ source('raw_data', 'people') }}"
MACROS = """
{% macro shown(column) -%}
  {{ "'***'::varchar" if execute and model.columns[column].config.meta.pii else column }}
{%- endmacro %}
{% macro share(table) %}grant select on {{ table }} to reader{% endmacro %}
"""
PROPERTIES = """
sources: [{name: raw_data, tables: [{name: people}]}]
models:
  - name: masked
    columns: [{name: id, data_tests: [unique]}, {name: email, config: {meta: {pii: true}}}]
"""
KEYED = "{{ config(unique_key='id') }}"
LOGGED = "{{ config(post_hook='insert into raw_data.log select id from {{ this }}') }}"
BY_NAME = "select n from {{ target.schema }}.parent"
MODELS = {
    "masked": f"select id, {{{{ shown('email') }}}} as email from {PEOPLE}",
    "spaced": f"{KEYED} select id, split_part(name, ' ', 2) as surname from {PEOPLE}",
    "indented": "select 1 as id",
    "parent": "select 1 as n",
    "by_name": BY_NAME,
    "by_name_after_a_ref": "-- {{ ref('parent') }}\n" + BY_NAME,
    "behind_by_name": "select n from {{ ref('by_name') }}",
    "by_search": """
        {% set search = "select table_name from information_schema.tables "
            "where table_schema = '" ~ target.schema ~ "' and table_name like 'pare%'" %}
        {% for row in (run_query(search) if execute else []) %}
            select n from {{ target.schema }}.{{ row[0] }} union all
        {% endfor %} select 0 as n""",
    "branching": """
        select n from (select n, '{{ ref("parent") }}'::text as origin from {{ ref("parent") }}) p
        where origin like '%"dbt"."parent"'""",
    "watermarked": f"""{{{{ config(materialized='incremental') }}}}
        select id from {PEOPLE} where id > 1
        {{% if is_incremental() %}} and id > (select max(id) from {{{{ this }}}}) {{% endif %}}""",
    "renamed": "{{ config(alias='before') }} select 1 as id",
    "granted": "{{ config(grants={'select': ['reader']}) }} select 1 as id",
    "shared": "{{ config(post_hook='{{ share(this) }}') }} select 1 as id",
    "rated": f"{KEYED} select 1 as id, 1 as rate",
    "noisy": f"{KEYED} select id, case when id = 1 then random() else 1 end as n from {PEOPLE}",
    "hooked": """{{ config(unique_key='id', post_hook=
        'update {{ this }} set n = case when id = 1 then 5 else n /* default */ end') }}
        select 1 as id, 0 as n""",
    "logged": f"{LOGGED} select 1 as id",
    "logged_too": f"{LOGGED} select 1 as id",
    "commented": "select 1 as id",
    "batched": f"""{{{{ config(materialized='incremental', incremental_strategy='microbatch',
            event_time='day', begin='{TODAY}', batch_size='year', unique_key='id') }}}}
        select 1 as id, '{TODAY}'::timestamp as day, {{{{ 3 if model.batch else 0 }}}} as n""",
    "viewing": f"{{{{ config(materialized='view') }}}} select 1 as age from {PEOPLE}",
    "pivoted": "select 1 as id",
}
PIVOT = f"""select 1 as id, 2 as written
    {{% for row in (run_query("select email from " ~ {PEOPLE[2:-2]}) if execute else []) %}}
        , 1 as {{{{ row[0].split('@')[0] }}}}
    {{% endfor %}}"""
# For each model, some of its text and what replaces that.
EDITS = {
    "spaced": ("' '", "'  '"),
    "indented": (" 1", "\n    1"),
    "parent": ("1", "2"),
    "watermarked": ("id > 1", "id > 0"),
    "renamed": ("before", "after"),
    "granted": ("reader", "dashboard"),
    "rated": ("1 as rate", "{{ env_var('RATE', '2') }} as rate"),
    "noisy": ("else 1", "else 1000"),
    "hooked": ("then 5", "then 6"),
    "commented": ("select 1", "/* a note */\n" * 40 + "select 2"),
    "logged": ("1 as", "2 as"),
    "batched": ("3 if", "4 if"),
    "viewing": ("1 as age", "age"),
    "pivoted": (MODELS["pivoted"], PIVOT),
}
HEADER = "id,name,email,age\n"


@pytest.fixture(scope="module")
def site(module_warehouse, tmp_path_factory):
    return site_of(module_warehouse, tmp_path_factory.mktemp("files"))


@pytest.fixture(scope="module")
def found(module_project, site):
    rows = "1,Ann Lee,annlee@a.test,30\n2,Bo Day,boday@a.test,40\n3,Cy Orr,cyorr@a.test,50\n"
    site.load(HEADER + rows, table="raw_data.people")
    site.query("create table raw_data.log (id int)")
    module_project.write({"macros/all.sql": MACROS, "models/all.yml": PROPERTIES})
    module_project.models(**MODELS)
    # The models that find `parent` by name do not wait for it.
    module_project.run(select=["parent"]).check()
    module_project.run(exclude=["parent"]).check()
    files = {f"models/{name}.sql": MODELS[name].replace(*edit) for name, edit in EDITS.items()}
    files["models/all.yml"] = PROPERTIES.replace("pii: true", "pii: false")
    files["macros/all.sql"] = MACROS.replace("to reader", "to public")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RATE", "99")
        preview = module_project.preview(files, keep=True)
    assert (preview.errors, preview.broken_before) == ({}, {})
    return preview


@pytest.fixture(scope="module")
def models(found):
    return {model.name: model for model in found.models}


def counts(model):
    return model.rows_added, model.rows_removed, model.rows_changed


def line(found, start):
    return next(each for each in render.terminal(found) if each.startswith(start))


def test_yaml_that_a_macro_reads_is_a_change(models):
    assert (models["masked"].change, models["masked"].changed_columns) == ("modified", {"email": 3})


def test_white_space_counts_inside_a_string_and_nowhere_else(found, models):
    assert models["spaced"].changed_columns == {"surname": 3}
    assert line(found, "The same as before") == "The same as before: indented"


@pytest.mark.parametrize("name", ["by_name", "by_search"])
def test_a_model_that_finds_a_changed_table_by_name_is_not_known(found, models, name):
    assert counts(models[name]) == (None, None, None)
    assert models[name].not_known.names == ["dbt.parent"]
    assert "reads a changed table by name" in line(found, "Not known: by_name, by_search")


def test_what_is_built_from_a_model_that_is_not_known_is_not_known(models):
    assert models["behind_by_name"].not_known.names == ["by_name"]


def test_a_table_that_is_read_by_name_after_a_ref_is_the_changed_one(models):
    assert counts(models["by_name_after_a_ref"]) == (1, 1, 0)


def test_a_relation_has_the_name_that_it_has_in_a_run(models):
    assert counts(models["branching"]) == (1, 1, 0)


def test_a_filter_that_is_loosened_below_the_watermark_needs_a_full_refresh(found, models):
    model = models["watermarked"]
    assert model.needs_full_refresh
    assert (counts(model), counts(model.next_run)) == ((1, 0, 0), (0, 0, 0))
    assert line(found, "  It needs a full refresh").endswith("the next run gives the same 2 rows.")


def test_an_alias_and_grants_are_named(found, models):
    assert line(found, "  It moves").startswith("  It moves from dbt.before to dbt.after.")
    assert models["renamed"].settings_changed == ["alias"]
    assert models["granted"].settings_changed == models["shared"].settings_changed == ["grants"]


def test_env_var_does_not_see_the_callers_shell(models):
    (example,) = models["rated"].examples
    assert (example.old["rate"], example.new["rate"]) == ("1", "2")


def test_a_random_cell_hides_no_other_of_its_column(models):
    assert (models["noisy"].changed_columns, models["noisy"].volatile_columns) == ({"n": 2}, ["n"])


def test_a_hook_that_ends_in_the_word_end_runs(models):
    (example,) = models["hooked"].examples
    assert (example.old["n"], example.new["n"]) == ("5", "6")


def test_an_edit_that_only_a_batch_shows_is_a_change(models):
    assert models["batched"].changed_columns == {"n": 1}


def test_a_table_that_hooks_write_is_compared_and_casts_no_doubt_on_their_models(models, site):
    assert counts(models["logged"]) == counts(models["raw_data.log"]) == (1, 1, 0)
    assert "logged_too" not in models
    assert site.query("select id from raw_data.log") == [(1,), (1,)]


def test_forty_comments_in_a_row_get_a_report(models):
    assert counts(models["commented"]) == (1, 1, 0)


def test_kept_schemas_do_not_hold_up_a_load_that_widens_a_column(found, models, site):
    assert found.schemas and counts(models["viewing"]) == (3, 3, 0)
    site.load(HEADER + "4,Di Fox,difox@a.test,2.5\n", table="raw_data.people")
    assert site.query("select count(*) from raw_data.people where age = 2.5") == [(1,)]


def test_markdown_names_no_column_that_is_made_of_data(found, models):
    assert sorted(models["pivoted"].columns_added) == ["annlee", "boday", "cyorr", "written"]
    text = render.markdown(found)
    assert "Columns added: <code>written</code>, and 3 that the project's files do not name" in text
    assert "annlee" not in text


def test_json_has_the_keys_that_programs_read(found):
    whole = json.loads(json.dumps(found.to_json()))
    assert (whole["ok"], whole["failed"]) == (True, [])
    masked = next(model for model in whole["models"] if model["name"] == "masked")
    assert (masked["change"], masked["rows_changed"], masked["not_known"]) == ("modified", 3, None)
    assert "a.test" not in json.dumps(whole)
