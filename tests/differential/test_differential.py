"""A slice of the differential test. `make differential` runs many more seeds."""

from collections import Counter
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest

from tests.differential import compare, modified, only_changed, sides, tasks, tested_first
from tests.differential.macros import HOOKS
from tests.differential.models import KINDS, SOURCE, Model
from tests.differential.projects import CLOCKS, Project
from tests.differential.scenarios import CHANGES, OPERATOR, PER_TASK, WAYS, Run, scenario, sources

SEEDS = {
    "a batch fails once": 404,
    "a start hook deletes what a model appends": 6728,
    "the clock reaches a config": 467,
    "the clock names a table, in a run that is retried": 1196,
    "the post-hook of a model that appends fails": 486,
    "a seed and a snapshot": 9164,
    "a group retries a contract and a hook, in a materialization of the project's": 4408,
}


@pytest.fixture(scope="module")
def both(redshift, moto_url):
    with sides.opened(redshift, moto_url) as opened:
        yield opened


def play(both, folder, *models, **run):
    today = datetime.now(UTC).date()
    first = Run(Project(today, list(models)), sql=sources(today), **run)
    return "\n".join(compare.play(*both, folder / "kept", [first]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_weirline_leaves_what_stock_dbt_does(both, tmp_path, seed):
    found = compare.differences(*both, tmp_path / "kept", seed)
    assert not found, "\n".join(found)


@pytest.mark.slow
def test_a_task_for_each_model_holds_back_what_stock_dbt_skips(both, tmp_path):
    late = Model("m1", "late", [SOURCE], grants=["analyst"], description="Late.")
    failing = Model("m2", "table", ["m1"], unit_test="fails")
    assert play(both, tmp_path, late, failing, through=PER_TASK) == ""
    assert [line for line in both[0].log if line.startswith("--- ")] == [
        "--- run1, dbt.m1, try 1",
        "--- run1, dbt.m2.unit_test, try 1",
        "--- run1, dbt.m2.unit_test, try 2",
    ]


@pytest.mark.slow
def test_a_reader_sees_only_what_test_first_has_published(both, tmp_path):
    tally = Counter()
    found = tested_first.differences(*both, tmp_path / "kept", 2, tally)
    assert not found, "\n".join(found)
    assert tally["reads"] and tally["green runs"]


@pytest.mark.slow
def test_only_changed_leaves_the_tables_of_a_full_build(both, tmp_path):
    tally = Counter()
    found = only_changed.differences(*both, tmp_path / "kept", 1, 5, tally, OPERATOR)
    assert not found, "\n".join(found)
    assert tally["unchanged"]


@pytest.mark.slow
def test_state_modified_leaves_the_tables_of_a_full_build(both, tmp_path):
    tally = Counter()
    found = modified.differences(*both, tmp_path / "kept", 1, 2, tally, OPERATOR)
    assert not found, "\n".join(found)
    assert tally["compared"] == 2


@pytest.mark.slow
def test_a_retry_that_appends_twice_is_found(both, tmp_path, monkeypatch):
    execute = tasks.execute

    def as_a_first_try(operator, context):
        ti = SimpleNamespace(**vars(context["ti"]) | {"try_number": 1})
        run_id = f"forgotten{context['ti'].try_number}"
        dag_run = SimpleNamespace(**vars(context["dag_run"]) | {"run_id": run_id})
        execute(operator, context | {"ti": ti, "dag_run": dag_run})

    monkeypatch.setattr(tasks, "execute", as_a_first_try)
    models = Model("m1", "append", [SOURCE]), Model("m2", "table", [SOURCE])
    found = play(both, tmp_path, *models, faults={"m2": 1})
    assert """dbt.m1: weirline adds {'{"n": 3, "id": 0,""" in found
    assert "dbt.m2:" not in found


@pytest.mark.slow
def test_a_wrong_grant_comment_type_or_order_of_columns_is_found(both, tmp_path, monkeypatch):
    execute = tasks.execute

    def and_spoil(operator, context):
        execute(operator, context)
        both[0].database.admin(
            """revoke select on dbt.m1 from analyst;
            comment on table dbt.m1 is 'Wrong.';
            comment on column dbt.m1.n is null;
            alter table dbt.m2 alter id type bigint;
            create table dbt.swapped as select happened, id, n from dbt.m3;
            drop table dbt.m3;
            alter table dbt.swapped rename to m3"""
        )

    monkeypatch.setattr(tasks, "execute", and_spoil)
    kept = Model("m1", "table", [SOURCE], grants=["analyst"], description="Right.")
    found = play(both, tmp_path, kept, *(Model(name, "table", [SOURCE]) for name in ("m2", "m3")))
    m1, m2, m3 = (line for line in found.splitlines() if line.startswith("dbt."))
    added, lacking = m1.split(" and lacks ")
    assert "comment: Wrong." in added
    assert "grant SELECT to analyst" in lacking
    assert "column 3: n bigint -- n: Right." in lacking
    assert m2.endswith("adds {'column 1: id bigint': 1} and lacks {'column 1: id integer': 1}")
    assert "adds {'column 1: happened timestamp" in m3


def test_a_seed_fixes_its_scenario_and_many_seeds_cover_every_kind():
    day = date(2026, 3, 1)
    assert scenario(7, day) == scenario(7, day)
    runs = [run for seed in range(1, 501) for run in scenario(seed, day)]
    models = [model for run in runs for model in run.project.models]
    assert {model.kind for model in models} == set(KINDS)
    assert {model.jinja for model in models} == {None, *HOOKS}
    assert {run.through for run in runs} == set(WAYS)
    assert {run.project.clock[0] for run in runs if run.project.clock} == set(CLOCKS)
    made = {name for run in runs for name in run.change.split(", ")}
    assert made >= {change.__name__ for change in CHANGES}
