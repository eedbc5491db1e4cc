"""What `only_changed` builds, and why. `make differential` compares its tables with stock dbt's."""

import itertools
import json

import pytest

from tests.fixtures.dbt import GATED, until
from weirline.aws import s3
from weirline.dbt.job import Attempt
from weirline.history import keys

pytestmark = pytest.mark.slow

SOURCE = "{{ source('raw_data', 'sale') }}"
SOURCES = {"sources": [{"name": "raw_data", "tables": [{"name": "sale"}]}]}


@pytest.fixture
def run(project, warehouse):
    """Run the project as a task's next DAG run would."""
    warehouse.query("create schema raw_data")
    warehouse.query("create table raw_data.sale (id int, buyer varchar(9), amount float8)")
    warehouse.query("insert into raw_data.sale values (1, 'a', 0.1), (2, 'b', 2), (2, 'b', 2)")
    project.write({"models/sources.yml": json.dumps(SOURCES)})
    numbers = itertools.count()

    def again(start=False, **command):
        attempt = Attempt("shop", f"run{next(numbers)}", "2027-01-01T00:00:00+00:00", "dbt")
        how = project.start if start else project.run
        return how(job={"attempt": attempt, "only_changed": True}, **command)

    return again


def built(result):
    assert result.ok, result.explain()
    ran = (id.split(".") for id, node in result.nodes.items() if node.status != "unchanged")
    return {name for kind, _, name in ran if kind != "operation"}


def test_every_kind_of_change_to_a_source_counts_and_equal_rows_stop_it(project, warehouse, run):
    project.models(
        staged="{{ config(materialized='view') }} select * from " + SOURCE,
        passing="{{ config(materialized='ephemeral') }} select * from {{ ref('staged') }}",
        sale="select * from {{ ref('passing') }}",
        size="select count(*) as sales from {{ ref('sale') }}",
        last="select * from {{ ref('size') }}",
    )
    project.write({"tests/holds.sql": "select * from {{ ref('size') }} where sales < 0"})
    granting = "on-run-end: grant select on all tables in schema dbt to public"
    project.write({"dbt_project.yml": f"{{name: p, models: {{+materialized: table}}, {granting}}}"})
    everything = {"staged", "sale", "size", "last", "holds"}
    assert built(run()) == everything
    quiet = run()
    sale = quiet.nodes["model.p.sale"]
    assert (built(quiet), sale.table_rows, sale.relation, sale.saved > 0) == (set(), 3, None, True)

    for change in (
        "update raw_data.sale set amount = 0.10000000000000002 where id = 1",
        "update raw_data.sale set buyer = case buyer when 'a' then 'b' else 'a' end",
        "update raw_data.sale set id = 3 where id = 2",  # an even number of equal rows
        "update raw_data.sale set buyer = buyer || ' '",
        "update raw_data.sale set buyer = '' where id = 1",
        "update raw_data.sale set buyer = null where id = 1",
        "alter table raw_data.sale add column note varchar(5)",
    ):
        warehouse.query(change)
        result = run()
        assert built(result) == {"staged", "sale", "size"}, change
    assert "it reads raw_data.sale, which changed" in result.nodes["model.p.staged"].reason
    warehouse.query("delete from raw_data.sale where id = 1")
    assert built(run()) == everything

    warehouse.query("update dbt.last set sales = 9")
    warehouse.query("drop view dbt.staged")
    assert built(run()) - {"sale"} == {"staged", "last"}
    s3.put(warehouse.bucket, keys.memos("shop", "dbt"), b"damaged")
    assert built(run()) == everything


def test_what_cannot_be_shown_equal_is_built(project, warehouse, run):
    warehouse.query("create table raw_data.log (id int)")
    warehouse.query("create view raw_data.theirs as select id from raw_data.sale")
    adding = "{{ config(materialized='incremental') }} select id from " + SOURCE
    project.models(
        clock="select current_date as today",
        named="select id from raw_data.theirs",
        appends=adding,
        merges=adding.replace(")", ", unique_key='id')", 1) + " where id = 1",
        varied="select {{ var('n', 1) }} as n",
        pruned="{{ config(post_hook=\"delete from {{ this }} where id = {{ var('n', 1) }}\") }}"
        "select 1 as id",
        logs="{{ config(post_hook='insert into raw_data.log values (1)') }}"
        "select id from {{ ref('appends') }}, {{ ref('merges') }} as m (x), "
        "{{ ref('named') }} as n (y), "
        "{{ ref('varied') }}, {{ ref('pruned') }} as p (z), {{ ref('clock') }} limit 1",
        logged="select count(*) as n from raw_data.log -- {{ ref('logs') }}",
    )
    project.write({"seeds/fixed.csv": "id\n1\n"})
    run(), run()
    always = {"clock", "appends", "logs", "logged", "pruned"}
    result = run()
    assert built(result) - {"fixed"} == always
    assert "it uses current_date" in result.nodes["model.p.clock"].reason
    assert warehouse.query("select n, (select count(*) from dbt.appends) from dbt.logged") == [
        (3, 9)
    ]
    warehouse.query("insert into raw_data.sale values (7, 'c', 1)")
    project.write({"seeds/fixed.csv": "id\n2\n"})
    assert built(run(vars={"n": 2})) == always | {"named", "merges", "varied", "fixed"}


def test_a_write_during_the_run_counts_even_if_it_is_undone(project, warehouse, run, gate):
    waits = "{{ config(materialized='table') }} select count(*) as n from raw_data.sale"
    project.models(first="select * from raw_data.sale")
    project.models(slow=GATED.replace("gate()", "gate() as g, {{ ref('first') }} as f"))
    project.models(later=waits + " where exists (select 1 from {{ ref('slow') }})")
    running = run(start=True)
    until(gate.waiting)
    warehouse.query("insert into raw_data.sale values (9, 'z', 9)")
    gate.open()
    running.result().check()
    assert warehouse.query("select n from dbt.later") == [(4,)]
    warehouse.query("delete from raw_data.sale where id = 9")
    run().check()
    assert warehouse.query("select n from dbt.later") == [(3,)]


def test_a_failed_test_runs_again_and_its_model_s_asset_is_not_lost(project, run):
    failing = "select * from {{ ref('sale') }} where id > {{ var('most', 0) }}"
    project.write({"models/sale.sql": f"select id from {SOURCE}", "tests/small.sql": failing})
    for _ in range(2):
        assert run().nodes["test.p.small"].status == "fail"
    sales = [run(vars={"most": 5}).nodes["model.p.sale"] for _ in range(2)]
    assert [(each.status, bool(each.relation)) for each in sales] == [
        ("unchanged", True),
        ("unchanged", False),
    ]


def test_a_declared_marker_stands_for_a_source_s_rows(project, warehouse, run):
    marked = {"name": "sale", "config": {"meta": {"change_marker": "max(id)"}}}
    sources = {"sources": [{"name": "raw_data", "tables": [marked]}]}
    project.write({"models/sources.yml": json.dumps(sources)})
    project.models(sale=f"select * from {SOURCE}")
    run()
    warehouse.query("update raw_data.sale set amount = 5")
    assert built(run()) == set()
    warehouse.query("update raw_data.sale set id = 5")
    assert built(run()) == {"sale"}
