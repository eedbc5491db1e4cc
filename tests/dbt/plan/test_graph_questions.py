"""Locks, owners, selections and windows, from the graph alone."""

from datetime import datetime

import pytest

from tests.dbt.plan.resources import appending, full, ids, node, project
from weirline.dbt.plan import batches, locks, owners, selection
from weirline.dbt.plan.owners import RELEASE, Owner
from weirline.dbt.plan.project import Batching, Project


def names(text):
    return {f"d.s.{name}" for name in text.split()}


def test_a_job_writes_the_views_that_fall_with_its_tables_and_reads_through_views():
    made = project(
        node("source.p.raw"),
        node("staged", "source.p.raw", materialized="view"),
        node("table", "staged"),
        node("passing", "table", materialized="ephemeral"),
        node("bound", "passing", materialized="view"),
        node("late", "table", materialized="view", is_late_binding=True),
        node("test.p.t", "table"),
    )
    assert locks.needed(made, ids("table")) == (names("table bound"), names("staged raw"))
    assert locks.needed(made, ids("test.p.t")) == (set(), names("table"))
    assert locks.needed(made, ids("test.p.t"), store_failures=True) == (names("t"), names("table"))


def test_lock_names_are_found_in_linear_time():
    """In a chain of views, each is dropped with every one before it."""
    size, looked = 5000, []

    class Counting(Project):
        def __getitem__(self, id):
            looked.append(id)
            return super().__getitem__(id)

    views = [node(f"v{n}", *[f"v{n - 1}"][:n], materialized="view") for n in range(size)]
    write, read = locks.needed(Counting("p", {v.id: v for v in views}), [v.id for v in views[10:]])
    assert (len(write), len(read)) == (size - 10, 10)
    assert len(looked) < 10 * size


def test_only_another_project_from_another_place_is_a_rival():
    known = {"d.s.a": Owner("model.p.a", "first", RELEASE)}

    def contested(name, origin):
        return owners.contested(known, {"d.s.a": Owner("model.p.a", name, origin)})

    assert contested("second", "/other") == ["d.s.a"]
    assert contested("renamed", RELEASE) == contested("first", "/copy") == []
    assert owners.updated(known, {}, project(node("b")), RELEASE) == {}
    assert owners.updated(known, {}, project(node("b")), "/other") == known
    assert owners.updated(known, {}, project(disabled=ids("a")), RELEASE) == known


def test_exact_terms_tell_apart_nodes_that_share_a_name():
    made = project(node("a"), node("test.p.a"), node("b", fqn=("p", "my folder", "b")), node("c"))
    assert selection.exactly(made, made.resources) == [
        "fqn:p.[a],resource_type:model,package:p",
        "fqn:p.my?folder.b,resource_type:model,package:p",
        "fqn:p.[c]",
        "fqn:p.[a],resource_type:test,package:p",
    ]


def test_a_selector_is_opened_into_its_terms():
    tag, changed = {"method": "tag", "value": "x"}, {"method": "state", "value": "modified"}
    inner = {"method": "selector", "value": "inner"}
    selectors = {
        "outer": {"default": True, "definition": {"union": [inner, {"exclude": [changed]}]}},
        "inner": {"definition": {"intersection": [tag, inner]}},
    }
    made = project(selectors=selectors)
    assert selection.terms(made, (), (), None) == (["tag:x"], ["state:modified"])
    assert selection.terms(made, ["a,1+result:error b"], ["c"], None) == (
        ["a", "1+result:error", "b"],
        ["c"],
    )
    assert selection.comparisons(["a", "1+result:error", "@state:new"]) == {"result", "state"}


def test_a_failed_test_holds_back_what_is_built_on_its_model_and_no_other_test():
    made = project(
        node("a"), node("b", "a"), node("test.p.t", "a"), node("test.p.u", "a"), node("z")
    )
    assert made.held_back_by(ids("test.p.t")) == ids("test.p.t b")


@pytest.mark.parametrize(
    ("size", "start"),
    [
        ("hour", (2026, 1, 9, 3)),
        ("day", (2026, 1, 7)),
        ("month", (2025, 11, 1)),
        ("year", (2024, 1, 1)),
    ],
)
def test_the_usual_window_looks_back_whole_batches(size, start):
    batching, now = Batching(datetime(2020, 1, 1), size, 2), datetime(2026, 1, 9, 5, 30)
    assert batches.usual_start(batching, now, is_incremental=True) == datetime(*start)
    assert batches.usual_start(batching, now, is_incremental=False) == batching.begin


def test_models_that_owe_different_windows_are_built_in_waves_and_in_order():
    daily, long_ago = {"batching": Batching(datetime(2020, 1, 1), "day", 1)}, datetime(2021, 1, 1)
    made = project(
        node("a"), appending("x", "a", **daily), appending("y", "x", **daily), node("z", "y")
    )
    assert batches.waves(made, made.resources, {}) == [batches.Wave(ids("a x y z"))]
    assert batches.waves(made, made.resources, {full("x"): long_ago}) == [
        batches.Wave(ids("a x"), long_ago),
        batches.Wave(ids("y z")),
    ]
