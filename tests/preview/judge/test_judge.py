"""A slice of the preview's judge. `make previews` runs many more edits."""

from collections import Counter

import pytest

from tests.preview.judge import chain, verdict
from tests.preview.judge.verdict import State
from weirline.preview.findings import Doubt, ModelDiff, Preview


@pytest.mark.slow
def test_previews_predict_what_stock_dbt_builds(project, warehouse, tmp_path):
    tally = Counter()
    with chain.opened(warehouse) as judge:
        assert judge.mistakes(1, 2, tmp_path / "edits", tally) == []
    assert tally["relations that the builds changed"] > 0
    assert tally["models not known"] < tally["models reported"] / 4


def state(n):
    facts = ["column 1: id integer", "column 2: n integer", f'{{"id": 1, "n": {n}}}']
    return State({"dbt.a": Counter(facts)}, {"a": "success"})


@pytest.mark.parametrize(
    ("report", "mistake"),
    [
        (None, "was not reported"),
        ({"rows_changed": 0}, "the preview said"),
        ({"rows_changed": 1}, None),
        ({"not_known": Doubt("it is odd")}, None),
    ],
)
def test_a_change_must_be_counted_rightly_or_named_as_not_known(report, mistake):
    known = {"relation": "dbt.a", "key": ["id"], "rows_added": 0, "rows_removed": 0}
    found = Preview([ModelDiff("a", "modified", **known, **report)] if report else [])
    wrong = list(verdict.mistakes(found, state(1), state(2)))
    assert [mistake in each for each in wrong] == ([True] if mistake else [])
