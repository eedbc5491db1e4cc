"""A slice of the differential test. `make differential` runs many more seeds."""

from collections import Counter
from datetime import date

import pytest

from tests.differential import compare, only_changed, sides
from tests.differential.projects import CLOCKS, KINDS
from tests.differential.scenarios import CHANGES, scenario

SEEDS = {
    "a batch fails once": 119,
    "a start hook deletes what a model appends": 135,
    "the clock reaches a config": 38,
    "the clock names a table, in a run that is retried": 15,
    "the post-hook of a model that appends fails": 19,
    "a seed and a snapshot": 165,
}


@pytest.fixture(scope="module")
def both(redshift, moto_url):
    with sides.opened(redshift, moto_url) as opened:
        yield opened


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_weirline_leaves_what_stock_dbt_does(both, tmp_path, seed):
    found = compare.differences(*both, tmp_path / "kept", seed)
    assert not found, "\n".join(found)


@pytest.mark.slow
def test_only_changed_leaves_the_tables_of_a_full_build(both, tmp_path, monkeypatch):
    monkeypatch.setattr(both[0], "arguments", {})
    monkeypatch.setattr(both[1], "partial_parse", False)
    found = only_changed.differences(*both, tmp_path / "kept", 1, 5, tally := Counter())
    assert not found, "\n".join(found)
    assert tally["unchanged"]


def test_a_seed_fixes_its_scenario_and_many_seeds_cover_every_kind():
    day = date(2026, 3, 1)
    assert scenario(7, day) == scenario(7, day)
    runs = [run for seed in range(1, 501) for run in scenario(seed, day)]
    assert {model.kind for run in runs for model in run.project.models} == set(KINDS)
    assert {run.project.clock[0] for run in runs if run.project.clock} == set(CLOCKS)
    made = {name for run in runs for name in run.change.split(", ")}
    assert made >= {change.__name__ for change in CHANGES}
