"""What `orphans` lists, and what `--drop` leaves alone."""

import io
import json
import zipfile

import pytest

from weirline.aws import s3
from weirline.dbt.engine import built_record
from weirline.dbt.engine.built_record import Built
from weirline.releases import dropping, layout, orphans, pointer
from weirline.releases.pointer import Move, Pointer

pytestmark = pytest.mark.slow


def keep_releases(bucket, **releases):
    """Each is {model: (table, materialization)}, and the first is live."""
    for name, models in releases.items():
        nodes = {f"model.p.{id}": [f"dbt.{at}", kind, []] for id, (at, kind) in models.items()}
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
            opened.writestr(
                layout.RELATIONS, json.dumps({"nodes": nodes, "disabled": ["model.p.off"]})
            )
        s3.put_if(bucket, layout.PREFIX + layout.dags_file(name), archive.getvalue(), None)
    moves = tuple(Move(name, name, name, 1, "sync", "2027-01-01") for name in releases)
    pointer.write(bucket, Pointer(moves, None, None), {})


def test_only_what_weirline_built_and_nothing_needs_is_dropped(warehouse):
    def build(name, kind="table", release="kept", had_vars=False, query="select 1 as id"):
        warehouse.query(f"create {'view' if kind == 'view' else 'table'} dbt.{name} as {query}")
        ((oid,),) = warehouse.query(f"select oid::bigint from pg_class where relname = '{name}'")
        built = Built(f"model.p.{name}", kind, release, 0.0, oid, had_vars)
        built_record.change(warehouse.bucket, lambda known: known | {f"dbt.{name}": built})

    warehouse.query("create schema if not exists dbt")
    for name in ("live", "off", "removed", "under_bound", "under_late", "made_anew"):
        build(name)
    build("on_removed", "view", query="select id from dbt.removed")
    build("past", "snapshot")
    build("log", "incremental")
    build("moved", "incremental", release="forgotten")
    build("by_vars", release="forgotten", had_vars=True)
    for sql in (
        "create table dbt.theirs as select 1 as id",
        "create view dbt.bound as select id from dbt.under_bound",
        "create view dbt.late as select id from dbt.under_late with no schema binding",
        "drop table dbt.made_anew",
        "create table dbt.made_anew as select 2 as id",
    ):
        warehouse.query(sql)
    live = {"live": ("live", "table"), "moved": ("m", "incremental"), "by_vars": ("b", "table")}
    keep_releases(warehouse.bucket, now=live, kept={"log": ("log", "incremental")})

    def relations():
        within = "relnamespace in (select oid from pg_namespace where nspname = 'dbt')"
        return {name for (name,) in warehouse.query(f"select relname from pg_class where {within}")}

    gone, before = {"removed", "on_removed", "moved"}, relations()
    kept = {"under_bound", "under_late", "made_anew", "past", "log"}
    listed = {each.table.removeprefix("dbt.") for each in orphans.find(warehouse.bucket)}
    assert listed == gone | kept
    outcome = dropping.drop(warehouse.deployment, [f"dbt.{name}" for name in before])
    assert relations() == before - gone
    assert outcome["dbt.under_late"] == "it is read by the view dbt.late"
    assert {each.table for each in orphans.find(warehouse.bucket)} == {f"dbt.{n}" for n in kept}
