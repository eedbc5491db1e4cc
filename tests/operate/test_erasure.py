from types import SimpleNamespace

import pytest

from weirline.dbt.engine import built_record
from weirline.dbt.engine.built_record import Built
from weirline.operate import erasure
from weirline.releases.relations import Placed, Relations

SOURCE = {"source.p.app.users": Placed("raw.users", "", [])}
MODEL = {"model.p.people": Placed("dbt.people", "table", ["source.p.app.users"])}


def notes(monkeypatch, models, built=(), disabled=()):
    now = SimpleNamespace(live=SimpleNamespace(release="new"), history=())
    record = {f"dbt.{at}": Built(f"model.p.{at}", kind, "old", 0.0, 1, False) for at, kind in built}
    monkeypatch.setattr(erasure.pointer, "read", lambda bucket: now)
    monkeypatch.setattr(Relations, "of", lambda *_: Relations(SOURCE | models, list(disabled)))
    monkeypatch.setattr(built_record, "read", lambda bucket: record)
    log = SimpleNamespace(table="raw.users", landing=SimpleNamespace(bucket="b"))
    return " ".join(erasure.out_of_reach(log))


@pytest.mark.parametrize("models", [{}, MODEL])
def test_a_single_model_is_named_with_the_step_for_its_kept_versions(models, monkeypatch):
    said = notes(monkeypatch, models)
    assert ("weirline forget raw.users" in said) == bool(models) != ("No model has" in said)
    assert "orphans" not in said


def test_the_tables_of_removed_and_disabled_models_are_named(monkeypatch):
    built = {"people": "table", "renamed": "table", "off": "incremental", "seen": "view"}
    said = notes(monkeypatch, MODEL, built.items(), ["model.p.off"])
    assert "no run mends: dbt.off dbt.renamed. Run `weirline orphans --drop`" in said
