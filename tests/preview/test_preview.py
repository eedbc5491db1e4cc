"""Previews of a small shop, by real dbt, as the preview's own user."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from weirline.errors import BadInput
from weirline.preview import render

pytestmark = pytest.mark.slow

SALE = "select id, buyer, {{ dollars('cents') }} as amount from {{ ref('raw_sale') }}"
BUYER = """select buyer, sum(amount) as spent, getdate() + random() * interval '1 day' as loaded
from {{ ref('sale') }} group by buyer"""
LEDGER = """{{ config(materialized='incremental', unique_key='id') }}
select id, amount from {{ ref('sale') }}"""
SHOP = {
    "dbt_project.yml": "{name: p, profile: mine, models: {+materialized: table}, vars: {least: 0}}",
    "seeds/raw_sale.csv": "id,buyer,cents\n1,ann,100\n2,ann,250\n3,o'b,\n4,cy,900\n",
    "macros/dollars.sql": "{% macro dollars(c) %}({{ c }} / 100.0)::numeric(9, 2){% endmacro %}",
    "models/sale.sql": "{{ config(materialized='view') }}" + SALE,
    "models/buyer.sql": BUYER,
    "models/ledger.sql": LEDGER,
    "models/large.sql": "select id from {{ ref('raw_sale') }} where id > {{ var('least') }}",
    "models/shop.yml": """
models:
  - {name: sale, columns: [{name: id, data_tests: [unique]}]}
  - {name: buyer, columns: [{name: buyer, data_tests: [unique]}]}
exposures:
  - {name: board, type: dashboard, owner: {name: finance}, depends_on: [ref('buyer')]}
""",
}


@pytest.fixture
def shop(project, warehouse):
    project.write(SHOP)
    project.run().check()
    return project


def report(found):
    return {
        m.name: (m.change, m.rows_added, m.rows_removed, m.rows_changed, m.changed_columns)
        for m in found.models
    }


def scratch(warehouse):
    return warehouse.admin("select nspname from pg_namespace where nspname ~ '^preview_'")


def test_a_filter_is_followed_downstream_and_newer_data_is_no_difference(shop, preview, warehouse):
    warehouse.query("insert into dbt.raw_sale values (5, 'di', 5)")  # the marts are now behind
    found = preview({"models/sale.sql": SHOP["models/sale.sql"] + " where id <> 2"})
    assert report(found) == {
        "sale": ("modified", 0, 1, 0, {}),
        "buyer": ("downstream", 0, 0, 1, {"spent": 1}),
        "ledger": ("downstream", 0, 1, 0, {}),
    }
    models = {model.name: model for model in found.models}
    assert models["buyer"].volatile_columns == ["loaded"]
    assert models["ledger"].needs_full_refresh
    assert (found.ok, found.exposures, found.tests_passed) == (True, ["board"], 2)
    assert "buyer='ann'  spent: '3.5' → '1'" in "\n".join(render.terminal(found))
    assert "ann" not in render.markdown(found) + str(found.to_json())
    assert "  Cause for spent: the rows of sale" in render.terminal(found)
    assert scratch(warehouse) == []


def test_macros_vars_seeds_and_new_and_removed_models_count(shop, preview, warehouse):
    edits = [
        {"macros/dollars.sql": SHOP["macros/dollars.sql"].replace("100.0", "10.0")},
        {
            "dbt_project.yml": SHOP["dbt_project.yml"].replace("least: 0", "least: 3"),
            "models/fresh.sql": "select 1 as id",
            "models/ledger.sql": None,
        },
        {"seeds/raw_sale.csv": SHOP["seeds/raw_sale.csv"].replace("4,cy", "4,ann")},
    ]
    with ThreadPoolExecutor() as pool:  # previews do not get in each other's way
        started = [pool.submit(preview, files) for files in edits]
    macro, var, seed = (report(each.result()) for each in started)
    assert macro["sale"] == ("modified", 0, 0, 3, {"amount": 3})
    assert "large" not in macro
    assert var == {
        "large": ("modified", 0, 3, 0, {}),
        "fresh": ("added", 1, 0, 0, {}),
        "ledger": ("removed", 0, 4, 0, {}),
    }
    assert seed["raw_sale"] == ("modified", 1, 1, 0, {})
    assert seed["buyer"] == ("downstream", 0, 1, 1, {"spent": 1})


def test_what_would_fail_in_production_fails_here(shop, preview, warehouse):
    found = preview(
        {
            "models/ledger.sql": LEDGER.replace("id, amount", "id, amount as total"),
            "models/buyer.sql": f"{BUYER} union all select 'ann', 0, getdate()",
            "models/large.sql": "select nothing from {{ ref('raw_sale') }}",
        },
        keep=True,
    )
    assert set(found.errors) == {"ledger", "large", "unique_buyer_buyer"}
    (ledger,) = (model for model in found.models if model.name == "ledger")
    assert (ledger.columns_added, ledger.columns_removed) == (["total"], ["amount"])
    assert ledger.needs_full_refresh
    assert sorted(found.schemas) == sorted(name for (name,) in scratch(warehouse)) != []

    old = found.schemas[0]
    warehouse.admin(f"alter schema {old} rename to preview_1000_abcdef_old")  # as of a killed one
    assert preview({}).models == []
    assert sorted(name for (name,) in scratch(warehouse)) == sorted(found.schemas[1:])


def test_no_macro_hook_or_statement_reaches_a_live_table(project, preview, warehouse):
    naming = "{% macro generate_schema_name(custom, node) %}live{% endmacro %}"
    project.write({"macros/naming.sql": naming})
    project.models(a="select 1 as id union all select 2", b="select id from {{ ref('a') }}")
    project.models(d="select 1 as id")
    project.run().check()
    hook = "{{ config(pre_hook='delete from live.a') }}"
    found = preview(
        {
            "models/b.sql": hook + "select id from {{ ref('a') }} where id = 1",
            "models/c.sql": "{% if execute %}{% do run_query('drop table live.d') %}{% endif %} "
            "select 1 as id",
        }
    )
    assert report(found)["c"] == ("added", 1, 0, 0, {})
    doubts = {model.name: model.not_known.names for model in found.models if model.not_known}
    assert doubts == {"a": ["b"], "b": ["a"], "d": ["c"]}
    assert warehouse.query("select count(*) from live.a, live.b, live.d") == [(4,)]


def test_a_folder_that_does_not_parse_is_refused(project, preview, warehouse):
    with pytest.raises(BadInput, match="The working folder does not parse"):
        preview({"models/a.sql": "select * from {{ ref('nothing') }}"})


def test_an_edit_that_only_an_increment_shows_and_a_renamed_parent(shop, preview, warehouse):
    warehouse.query("insert into dbt.raw_sale values (5, 'di', 5)")
    only_later = LEDGER + " {% if is_incremental() %} where id < 5 {% endif %}"
    hook = SHOP["dbt_project.yml"].replace("vars:", "on-run-start: select 1, vars:")
    found = preview({"models/ledger.sql": only_later, "dbt_project.yml": hook})
    assert report(found) == {"ledger": ("modified", 0, 1, 0, {})}
    assert "on-run-start" in found.notes[0]

    shop.models(report="select * from {{ ref('large') }}")
    shop.run().check()
    warehouse.query("insert into dbt.raw_sale values (6, 'ed', 6)")
    renamed = {"models/large.sql": None, "models/big.sql": SHOP["models/large.sql"]}
    found = preview(renamed | {"models/report.sql": "select * from {{ ref('big') }}"})
    assert report(found)["report"] == ("modified", 0, 0, 0, {})


def test_a_full_refresh_is_asked_for_only_where_an_increment_leaves_old_rows(
    project, preview, warehouse
):
    config = "{{ config(materialized='incremental', unique_key='id') }}"
    whole = f"{config} select 1 as id, 5 as n, random() as built"
    newer = whole + "{% if is_incremental() %} where 1 > 2 {% endif %}"
    view = "select 1 as id, 5 as n"
    project.write(
        {"models/whole.sql": whole, "models/newer.sql": newer, "models/was_view.sql": view}
    )
    project.run().check()
    edited = {"whole": whole, "newer": newer, "was_view": config + view}
    found = preview({f"models/{name}.sql": sql.replace("5", "6") for name, sql in edited.items()})
    assert {m.name: (m.rows_changed, m.needs_full_refresh) for m in found.models} == {
        "whole": (1, False),
        "newer": (1, True),
        "was_view": (1, False),
    }
