"""`undo` offers a restore only where the warehouse still has the version."""

from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from weirline.dbt.engine.logins import Logins
from weirline.dbt.engine.publishing import versions
from weirline.dbt.engine.publishing.rows import Checksum
from weirline.dbt.engine.queries import Direct
from weirline.dbt.plan.candidates import Name
from weirline.history.keys import Try
from weirline.history.record import NodeRun, Record
from weirline.history.writer import Writer
from weirline.operate import after_undo
from weirline.releases import dropping, kept_versions, pointer
from weirline.releases.relations import Placed, Relations
from weirline.sources.landing import Landing
from weirline.sources.log import Entry, Log

ORDERS, PEOPLE = "source.p.app.orders", "source.p.app.people"
NODES = {
    ORDERS: Placed("raw.orders", "", []),
    PEOPLE: Placed("raw.people", "", []),
    "model.p.daily": Placed("dbt.daily", "incremental", [ORDERS]),
    "snapshot.p.past": Placed("dbt.past", "snapshot", [ORDERS, PEOPLE]),
}
LOADED = 1_800_000_000
RUNS = {"clean": LOADED - 60, "spoilt": LOADED + 60}


def record_runs(bucket):
    for run, at in RUNS.items():
        of = Try("shop", run, "dbt", at * 1000)
        built = (id for id in NODES if not id.startswith("source."))
        nodes = tuple(NodeRun(id, id.rpartition(".")[2], "success", at) for id in built)
        writer = Writer(bucket, of, pytest.fail)
        writer.begin(of.started)
        writer.save(Record(of, 1, "dbt build", "success", nodes=nodes))


def publish_versions(warehouse):
    made = [
        versions.Version(Name("dbt", name), number, Checksum("", number, 0), run)
        for name in ("daily", "past")
        for number, run in enumerate(RUNS, 1)
    ]
    with closing(Direct(Logins(warehouse))) as direct, direct.session() as session:
        versions.prepare(session)
        session.run(versions.noting(made))


def test_no_restore_is_offered_of_a_version_that_is_not_kept(warehouse, monkeypatch):
    now = SimpleNamespace(live=SimpleNamespace(release="new"), history=())
    monkeypatch.setattr(pointer, "read", lambda bucket: now)
    monkeypatch.setattr(Relations, "of", lambda *_: Relations(NODES, []))
    record_runs(warehouse.bucket)
    log = Log(Landing(warehouse.bucket), "raw.orders")
    entry = Entry(id="bad", at=datetime.fromtimestamp(LOADED, UTC), files=[], options={})
    clean_runs = after_undo.clean_runs(log, entry)

    def said():
        restorable = kept_versions.restorable(warehouse.deployment.warehouse, clean_runs)
        first, *mends, last = after_undo.notes(log, entry, restorable)
        assert first == "These have read those rows, and keep them: daily, past."
        assert last.endswith("--full-refresh --select source:app.orders+`")
        return mends

    assert said()[0].startswith("No version of daily, past ")  # as without test_first
    publish_versions(warehouse.deployment.warehouse)
    assert said() == ["A restore mends: `weirline restore daily past --run clean`"]
    dropping.drop_kept(warehouse.deployment, "raw.people")  # as `forget` does, of another table
    assert said() == [
        "A restore mends: `weirline restore daily --run clean`",
        "No version of past from just before those rows is kept to restore.",
        "First delete those rows from past by hand.",
    ]
