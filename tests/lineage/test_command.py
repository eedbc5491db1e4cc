"""`weirline lineage` on what real loads and real runs of dbt have left in the bucket."""

import io
import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.fixtures.dbt import project, worker  # noqa: F401
from tests.sources.conftest import site  # noqa: F401
from weirline.aws import s3
from weirline.cli import target
from weirline.cli.lineage import lineage
from weirline.dbt.job import Attempt
from weirline.dbt.probe import exposures
from weirline.errors import BadInput
from weirline.history.keys import Try
from weirline.history.reader import Reader
from weirline.history.record import NodeRun, Record, pack
from weirline.history.writer import Writer
from weirline.lineage.models import Models
from weirline.lineage.stored import inputs
from weirline.lineage.stored.project import LiveProject
from weirline.quotes import quote_table
from weirline.releases import layout, pointer
from weirline.sources.copies import columns as copy_columns

SHOP = {
    "seeds/rates.csv": "Currency,rate\neur,2\n",
    "macros/dollars.sql": "{% macro dollars(c) %}{{ c }} / 100.0{% endmacro %}",
    "models/paid.sql": """{{ config(materialized='ephemeral') }}
        select * from {{ source('raw', 'payments') }} where status = 'paid'""",
    "models/sales.sql": """select id, {{ dollars('cents') }} * rate as amount
        from {{ ref('paid') }} p join {{ ref('rates') }} r on p.currency = r.currency""",
    "models/ledger.sql": """{{ config(materialized='incremental') }}
        select id, {% if load_relation(this) %} amount {% else %} id * 1.0 {% endif %} as total
        from {{ ref('sales') }}""",
    "models/by_name.sql": "select cents from raw_data.payments",
    "models/notes.sql": "select * from {{ source('raw', 'notes') }}",
    "models/hooked.sql": """{{ config(post_hook='update {{ this }} set id = {{ 1 + 1 }}') }}
        select id, 0 as n from {{ ref('sales') }}""",
    "models/patched.sql": """{{ config(post_hook="grant select on {{ this }} to public; "
        "update {{ this }} set n = rate from {{ ref('rates') }}, raw_data.payments p "
        "where p.status = 'paid'") }}
        select 1 as one, {{ config.get('meta', {}).get('n', 0) }} as n""",
    "macros/publish.sql": """{% macro publish() %}drop table if exists dbt.published;
        create table dbt.published as select * from {{ this }}{% endmacro %}""",
    "models/maker.sql": """{{ config(post_hook='{{ publish() }}') }}
        select cents from {{ ref('published') }}""",
    "models/published.sql": """{{ config(materialized='ephemeral') }}
        select cents, id from raw_data.payments""",
    "models/copied.sql": "select cents from dbt.published -- after {{ ref('maker') }}",
    "seeds/floor.csv": "least\n1\n",
    "macros/tidy.sql": "{% macro tidy() %}select 1{% endmacro %}",
    "models/asking.sql": """{{ config(post_hook='{{ tidy() }}') }}
        {% set rows = run_query('select min(status) from raw_data.payments') %}
        select '{{ rows[0][0] if execute }}' as first""",
    "models/tidied.sql": "{{ config(post_hook='{{ tidy() }}') }} select 1 as one",
    "models/quote.sql": """{{ config(materialized='incremental') }} select * from public.quote
        {% if is_incremental() %} where load_id > (select max(load_id) from {{ this }})
        {% endif %}""",
    "snapshots/sales.sql": """{% snapshot past %}
        {{ config(unique_key='id', strategy='check', check_cols=['amount']) }}
        select *, {{ dollars('id') }} as odd from {{ ref('sales') }} {% endsnapshot %}""",
    "snapshots/more/rates.yml": """snapshots:
        - name: old_rates
          relation: ref('rates')
          config: {unique_key: currency, strategy: check, check_cols: all}""",
    "models/shop.yml": """sources:
        - {name: raw, schema: raw_data, tables: [{name: payments}, {name: notes}]}""",
    "seeds/floor.yml": """seeds:
        - name: floor
          config: {post_hook: 'update {{ this }} set "least" = id from raw_data.payments'}""",
}


def publish(bucket, release, folder, manifest, more=()):
    """As a sync would, but with no DAG files to import."""
    nodes = {
        id: [
            f"{node['schema']}.{node.get('alias') or node['identifier']}",
            node["config"].get("materialized", ""),
            node.get("depends_on", {}).get("nodes", []),
        ]
        for id, node in (manifest["nodes"] | manifest["sources"]).items()
    }
    graph = {
        "nodes": nodes | dict(more),
        "disabled": [],
        "exposures": {"model.p.ledger": ["Board"]},
    }
    files = {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*.*")}
    for name, texts in (
        (layout.release_file(release), files),
        (layout.dags_file(release), {layout.RELATIONS: json.dumps(graph)}),
    ):
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
            for path, text in texts.items():
                opened.writestr(path, text)
        s3.put(bucket, layout.PREFIX + name, archive.getvalue())
    move = pointer.Move(release, release, release, 1, "sync", "2027-01-01")
    pointer.write(bucket, replace(pointer.read(bucket), history=(move,)), {})


@pytest.mark.slow
def test_a_shop_is_followed_both_ways_through_its_runs_and_edits(
    project,  # noqa: F811
    site,  # noqa: F811
    warehouse,
    monkeypatch,
):
    bucket, reader = warehouse.bucket, Reader(warehouse.bucket)
    monkeypatch.setattr(
        target, "attach", lambda _: SimpleNamespace(deployment=warehouse.deployment)
    )

    def run(name, verb="build", job=(), **command):
        attempt = Attempt("shop", name, "2027-01-01T00:00:00+00:00", "dbt")
        project.run(verb, job={"attempt": attempt, **dict(job)}, **command).check()
        record = reader.runs(name)[0].records[0]
        store(record := replace(record, release="first"))
        return record

    def store(record):
        s3.put(bucket, record.of.record, pack(record.to_json()))

    def say(*words):
        return CliRunner().invoke(lineage, words, catch_exceptions=False).stdout

    def ask(*words):
        found = json.loads(say(*words, "--json"))
        roles = {each["column"]: each["role"] for each in found["columns"]}
        return found["sources"], roles, " ".join(map(str, found["unknown"]))

    def is_in_order(table):
        return Models(LiveProject(bucket, {})).seen(table).items[0].is_placed

    site.load("id,cents,currency,status\n1,100,eur,paid\n", table="raw_data.payments")
    warehouse.query("create table raw_data.notes as select 1 as body")
    warehouse.query(quote_table.DDL)
    project.write(SHOP)
    first = run("one")
    manifest = reader.read(first.manifest)
    publish(bucket, "first", project.folder, manifest)

    assert say("Sales.Amount").splitlines() == [
        "sales.amount",
        "├─ paid.cents",
        "│  ├─ raw_data.payments.cents",
        "│  └─ the rows of paid",
        "│     └─ raw_data.payments.status  (filters)",
        "├─ dbt.rates.rate",
        "└─ the rows of sales",
        "   ├─ paid.currency  (joins)",
        "   │  └─ raw_data.payments.currency",
        "   ├─ dbt.rates.currency  (joins)",
        "   └─ the rows of paid  (see above)",
        "",
        "Sources: dbt.rates.rate, raw_data.payments.cents",
    ]
    assert ask("past.dbt_scd_id")[0] == ["raw_data.payments.id"]
    assert ask("past.odd")[::2] == (["raw_data.payments.id"], "")
    assert reader.read(first.shared_sql)["snapshot.p.old_rates"][0]
    assert "hook that may write" in ask("hooked.id")[2]
    assert ask("hooked.n", "--downstream")[1]["hooked.id"] == "unknown"
    assert ask("patched.n")[::2] == (["dbt.rates.rate"], "")
    assert ask("patched.one") == ([], {}, "")
    assert ask("asking.first") == ([], {"raw_data.payments.status": "shapes"}, "")
    _, fed, _ = ask("payments.status", "--downstream")
    assert (fed["asking.first"], fed["patched.n"]) == ("shapes", "filters")
    assert ask("payments.cents", "--downstream")[1]["asking.first"] == "unknown"
    store(replace(first, artifacts={}))  # as an earlier weirline has left it
    assert "queries the warehouse" in ask("asking.first")[2]
    store(first)
    assert "a hook of maker names it" in ask("copied.cents")[2]
    assert ask("copied.cents")[0] == ["dbt.published.cents"]  # It is not the ephemeral model.
    assert "hook that may write" in ask("floor.least")[2]
    _, fed, _ = ask("payments.cents", "--downstream")
    assert fed["copied.cents"] == fed["dbt.floor.least"] == "unknown"
    assert not is_in_order("dbt.rates") and is_in_order("dbt.ledger")
    assert "not all known" in ask("notes.body")[2]
    assert "only the SQL of its full build" in ask("ledger.total")[2]
    as_backfill = (
        replace(n, change=n.change and replace(n.change, intent="backfill")) for n in first.nodes
    )
    store(replace(first, nodes=tuple(as_backfill)))
    assert "only the SQL of its full build" in ask("quote.price")[2]
    for asked, error in {
        "sales.amuont": "Did you mean amount",
        "sale.amount": "Did you mean sales",
        "raw_data.payments": "is a table",
        "raw.payments.cent": "Did you mean cents",
        "sales": "Give MODEL.COLUMN",
    }.items():
        with pytest.raises(BadInput, match=error):
            say(asked)

    run("two", select=("ledger", "quote"))
    assert not is_in_order("dbt.ledger")
    assert "not all known" in ask("quote.price")[2]  # It may be a team's own table of that name.
    writer = Writer(bucket, of := Try("prices", "one", "load", first.of.started), print)
    load = NodeRun("load.public.quote", "public.quote", "success")
    writer.save(Record(of, 1, "load", "success", nodes=(load,)))
    assert ask("quote.price")[::2] == (["public.quote.price"], "")

    run("docs", "docs generate", {"publish_docs": True}, flags=("--static",))
    assert is_in_order("dbt.rates") and is_in_order("dbt.ledger")
    assert ask("notes.body")[::2] == (["raw_data.notes.body"], "")
    assert ask("ledger.total")[::2] == ([*ask("sales.amount")[0], "raw_data.payments.id"], "")
    _, fed, _ = ask("raw_data.payments.cents", "--downstream")
    assert fed["by_name.cents"] == fed["ledger.total"] == fed["past.amount"] == "carried"
    assert (fed["past.id"], fed["hooked.id"]) == ("filters", "unknown")
    assert "sales.id" not in fed
    assert ask("payments.status", "--downstream")[1]["ledger.id"] == "filters"
    assert "ledger.total  (exposure Board)" in say("rates.rate", "--downstream")

    paid = manifest["nodes"]["model.p.paid"]["depends_on"]["nodes"]
    for asked, fed, moved in (
        ("rates.rate", "sales.amount", {"seed.p.rates": ["moved.rates", "seed", []]}),
        ("paid.cents", "sales.amount", {"model.p.paid": ["dbt.paid", "table", paid]}),
    ):
        publish(bucket, asked, project.folder, manifest, moved)
        assert ask(asked, "--downstream")[1][fed] == "unknown"
        assert "has moved" in ask(fed)[2]

    project.write({"models/meta.yml": "models: [{name: patched, config: {meta: {n: 1}}}]"})
    project.write({"macros/ours.sql": "{% macro redshift__tidy() %}select 2{% endmacro %}"})
    publish(bucket, "indirect", project.folder, manifest)
    assert "edited" in ask("patched.one")[2] and "edited" in ask("tidied.one")[2]
    assert not ask("by_name.cents")[2]
    (project.folder / "macros/ours.sql").unlink()

    hook = "models: [{name: by_name, config: {post_hook: 'update {{ this }} set cents = 0'}}]"
    tidy = "{% macro tidy() %}update {{ this }} set one = 2{% endmacro %}"
    project.write({"models/new.yml": hook, "macros/tidy.sql": tidy})
    project.write({"models/new.sql": "select body from raw_data.notes"})
    project.write({"macros/dollars.sql": "{% macro dollars(c) %}{{ c }} * id{% endmacro %}"})
    new = {"model.p.new": ["dbt.new", "table", ["model.p.sales"]]}
    publish(bucket, "second", project.folder, manifest, new)
    _, fed, unknown = ask("payments.id", "--downstream")
    assert fed["sales.amount"] == fed["new.*"] == "unknown"
    assert "edited after its last build" in unknown and "no compiled SQL" in unknown
    assert not ask("paid.cents")[2]
    assert "edited" in ask("by_name.cents")[2] and "edited" in ask("tidied.one")[2]
    assert ask("raw.notes.body", "--downstream")[1]["new.*"] == "unknown"

    writer = Writer(bucket, of := Try("repair", "one", "restore", first.of.started + 1), print)
    writer.begin(of.started)
    restored = NodeRun("model.p.notes", "notes", "success")
    writer.save(Record(of, 1, "restore", "success", nodes=(restored,)))
    assert "it was restored" in ask("notes.body")[2]


def test_an_exposure_of_a_metric_reads_the_model_under_it():
    def on(*ids):
        return SimpleNamespace(depends_on_nodes=ids, label="Board")

    manifest = SimpleNamespace(
        exposures={"exposure.p.e": on("metric.p.ratio")},
        metrics={"metric.p.ratio": on("metric.p.sum"), "metric.p.sum": on("semantic_model.p.s")},
        semantic_models={"semantic_model.p.s": on("model.p.paid")},
        saved_queries={},
    )
    assert exposures.by_node(manifest)["model.p.paid"] == {"Board"}


def test_a_copy_s_own_columns_are_those_that_the_loader_makes():
    assert (*inputs.OF_A_COPY, inputs.DELETED_AT) == copy_columns.OWN
