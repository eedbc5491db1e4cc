from types import SimpleNamespace

import pytest

from weirline.operate import erasure
from weirline.releases.relations import Placed, Relations

SOURCE = {"source.p.app.users": Placed("raw.users", "", [])}
MODEL = {"model.p.people": Placed("dbt.people", "table", ["source.p.app.users"])}


@pytest.mark.parametrize("models", [{}, MODEL])
def test_a_single_model_is_named_with_the_step_for_its_kept_versions(models, monkeypatch):
    monkeypatch.setattr(erasure.pointer, "read", lambda bucket: SimpleNamespace(live=None))
    monkeypatch.setattr(Relations, "of", lambda *_: Relations(SOURCE | models, []))
    log = SimpleNamespace(table="raw.users", landing=SimpleNamespace(bucket="b"))
    said = " ".join(erasure.out_of_reach(log))
    assert ("weirline forget raw.users" in said) == bool(models) != ("No model has" in said)
