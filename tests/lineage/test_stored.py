"""What lineage makes of a manifest and of builds, with both in memory."""

from types import SimpleNamespace

import pytest

from weirline.dbt.engine import lookups
from weirline.lineage import walk
from weirline.lineage.models import Models
from weirline.lineage.stored import project
from weirline.lineage.stored.builds import Build
from weirline.lineage.traces import Column

RATES = "source.p.raw.rates"
FIX = "update m.a set x = (select max(rate) from raw.rates)"


def node(id, sql="select 1 as x", *, parents=(), hook=None, **config):
    is_source, name = id.startswith("source."), id.split(".", 2)[2]
    hooks = {"post-hook": [{"sql": hook}] if hook else []}
    return {
        "unique_id": id,
        "schema": "raw" if is_source else "m",
        "alias": name.removeprefix("raw.").replace(".", "_"),
        "raw_code": sql,
        "columns": {},
        "depends_on": {"nodes": list(parents)},
        "config": {} if is_source else {"materialized": "table", **hooks, **config},
    }


@pytest.fixture
def live(monkeypatch):
    """Each model was built once from its code, unless `builds` has (SQL, is_first) of others."""

    def make(*models, builds=None, sent=None):
        nodes = {each["unique_id"]: each for each in models}
        manifest = {"nodes": nodes, "sources": {RATES: node(RATES)}, "macros": {}}
        record = SimpleNamespace(
            manifest="key",
            release="r",
            of=SimpleNamespace(started=0),
            artifacts={lookups.ARTIFACT: sent or {}},
        )

        def built(id):
            is_inlined = nodes[id]["config"]["materialized"] == "ephemeral"
            for sql, is_first in [] if is_inlined else builds or [(nodes[id]["raw_code"], False)]:
                yield Build(sql, record, "", is_first, (), False)

        graph = {
            id: SimpleNamespace(
                table=project.table_of(each),
                materialized=each["config"].get("materialized", ""),
                parents=each["depends_on"]["nodes"],
            )
            for id, each in (nodes | manifest["sources"]).items()
        }
        relations = SimpleNamespace(nodes=graph, exposures={})
        history = SimpleNamespace(
            of=built, read=lambda _: manifest, manifest=lambda _: manifest, newest_manifest=manifest
        )
        release = SimpleNamespace(id="r", release="r", model=lambda *_: "")
        monkeypatch.setattr(project.pointer, "read", lambda _: SimpleNamespace(live=release))
        monkeypatch.setattr(project.Relations, "of", lambda *_: relations)
        monkeypatch.setattr(project, "Builds", lambda _: history)
        monkeypatch.setattr(project, "Release", lambda *_: release)
        monkeypatch.setattr(project.inputs.Inputs, "loaded", lambda *_: None)
        monkeypatch.setattr(project.inputs.Inputs, "documented", lambda *_: None)
        return project.LiveProject("bucket", {})

    return make


def up(found, table):
    return walk.upstream(Models(found), Column(table, "x"))


def fed_by_rate(found):
    reached = walk.downstream(Models(found), Column("raw.rates", "rate"), found.readers)
    return {column.table for column in reached.roles} - {"raw.rates"}


@pytest.mark.parametrize(
    "hook",
    [
        "{{ model.config.meta.fix }}",
        "{{ config.meta_get('fix') }}",
        "{{ run_query('select sql from raw.rates').rows[0][0] }}",
        "update {{ this }} set x = (select max(rate) from {{ target.schema }}.rates)",
        "update {{ this }} set x = {{ 1 }} * (select max(rate) from rates)",
    ],
)
def test_a_hook_that_gets_its_sql_or_a_schema_elsewhere_is_met_from_both_ends(live, hook):
    found = live(node("model.p.a", hook=hook, meta={"fix": FIX}))
    assert "hook that may write" in str(up(found, "m.a").unknown)
    assert fed_by_rate(found) == {"m.a"}


def test_a_hook_that_grants_by_a_setting_writes_nothing(live):
    hook = "{% do run_query('revoke select on m.a from ' ~ model.config.meta.who) %}"
    assert not up(live(node("model.p.a", hook=hook, meta={"who": "bi"})), "m.a").unknown


def test_a_hook_may_write_a_versioned_model_that_has_a_source_s_name(live):
    hook, parents = "update {{ ref('rates') }} set x = 2", [RATES, "model.p.rates.v2"]
    found = live(node("model.p.a", hook=hook, parents=parents), node("model.p.rates.v2"))
    assert "a hook of a names it" in str(up(found, "m.rates_v2").unknown)
    assert "m.rates_v2" in fed_by_rate(found)


READER = node(
    "model.p.b",
    "with __dbt__cte__a as (select 1 as x) select x from __dbt__cte__a",
    parents=["model.p.a"],
)


def test_an_ephemeral_model_s_hook_does_not_count(live):
    found = live(node("model.p.a", hook=FIX, materialized="ephemeral"), READER)
    assert (fed_by_rate(found), up(found, "m.b").unknown) == (set(), {})


def test_an_ephemeral_model_is_shaped_by_the_queries_that_history_has_of_it(live):
    sent = {"model.p.a": ["select max(rate) from raw.rates"]}
    found = live(node("model.p.a", materialized="ephemeral"), READER, sent=sent)
    assert up(found, "m.b").roles[Column("raw.rates", "rate")] == "shapes"
    assert "m.b" in fed_by_rate(found)


OLD, NEW = "select rate as x from raw.rates", "select 1 as x"


@pytest.mark.parametrize(
    ("builds", "is_known", "is_fed"),
    [
        ([(NEW, False), (OLD, True)], False, True),
        ([(NEW, False)], False, False),
        ([(NEW, False), (NEW, True), (OLD, True)], True, False),
    ],
)
def test_a_materialized_view_has_the_sql_of_its_last_full_refresh(live, builds, is_known, is_fed):
    found = live(node("model.p.a", materialized="materialized_view"), builds=builds)
    assert ("materialized view" not in str(up(found, "m.a").unknown)) == is_known
    assert bool(fed_by_rate(found)) == is_fed
