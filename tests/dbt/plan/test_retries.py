"""The table of retries in docs/operators.md, a row at a time."""

from dataclasses import replace
from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st

from tests.dbt.plan.resources import appending, full, hook, ids, node, project
from weirline.dbt.plan import retries
from weirline.dbt.plan.hooks import PassedHook
from weirline.dbt.plan.project import Batching, Relation
from weirline.dbt.plan.retries import Action, EarlierTries, PassedNode, ThisTry

CHAIN = project(node("a"), node("b", "a"), appending("log", "a"), node("c", "b"), node("z"))
START, END = hook("start"), hook("end")


def nodes_of(project):
    return {id for id in project.resources if not id.startswith("operation.")}


def after(project, passed, hooks=(), **more):
    """What a first try leaves, if these nodes and hooks pass in it."""
    prints = retries.plan(project, ThisTry(nodes_of(project), "same"), EarlierTries()).fingerprints
    nodes = {id: PassedNode(prints.get(id), project[id].relation) for id in ids(passed)}
    done = {each.id: replace(did, fingerprint=prints[each.id]) for each, did in hooks}
    return EarlierTries("same", nodes, hooks=done, **more)


def planned(project, earlier, invocation="same", **now):
    return retries.plan(project, ThisTry(nodes_of(project), invocation, **now), earlier)


def test_a_first_try_runs_everything():
    assert planned(CHAIN, EarlierTries()).those_to(Action.RUN) == nodes_of(CHAIN)


def test_a_node_that_passed_is_kept_and_one_that_failed_runs_again():
    plan = planned(CHAIN, after(CHAIN, "a log z"))
    assert plan.those_to(Action.CARRY) == ids("a log z")
    assert plan.those_to(Action.RUN) == ids("b c")


def test_other_arguments_run_all_again_but_for_rows_that_would_be_the_same():
    plan = planned(CHAIN, after(CHAIN, "a log z"), "other")
    assert plan.those_to(Action.CARRY) == ids("log")
    assert "arguments" in plan.steps[full("z")].reason


def test_appended_rows_that_are_out_of_date_are_refused():
    reads_a_var = project(node("a", words=frozenset({"var"})), appending("log", "a"), node("z"))
    assert planned(reads_a_var, after(reads_a_var, "a log")).those_to(Action.RUN) == ids("z")
    plan = planned(reads_a_var, after(reads_a_var, "a log"), "other")
    assert plan.steps[full("log")] == retries.Step(Action.REFUSE, retries.OUT_OF_DATE)

    edited = project(*(CHAIN.resources | {full("a"): node("a", definition="new")}).values())
    assert planned(edited, after(CHAIN, "a log"), "other").those_to(Action.REFUSE) == ids("log")


def test_what_another_run_has_written_is_built_again_with_all_behind_it():
    plan = planned(CHAIN, after(CHAIN, "a b log z"), rewritten=ids("a"))
    assert plan.those_to(Action.RUN) == ids("a b c")
    finished = planned(CHAIN, after(CHAIN, "a b c log z"), rewritten=ids("a"))
    assert not finished.those_to(Action.RUN)


def test_a_doubt_stops_only_a_model_that_appends():
    earlier = after(CHAIN, "a", refused=dict.fromkeys(ids("log b"), "In doubt."))
    assert planned(CHAIN, earlier).those_to(Action.REFUSE) == ids("log")
    assert not planned(CHAIN, earlier, full_refresh=True).those_to(Action.REFUSE)


def test_a_try_of_which_nothing_is_known_refuses_appends_and_batches():
    daily = appending("daily", batching=Batching(datetime(2026, 1, 1), "day", 1))
    mixed = project(node("a"), appending("log"), appending("keyed", has_unique_key=True), daily)
    assert planned(mixed, EarlierTries(is_lost=True)).those_to(Action.REFUSE) == ids("log daily")


def test_a_start_hook_stays_done_and_an_end_hook_waits_for_the_work():
    hooked = project(*CHAIN.resources.values(), START, END)
    hooks = [(START, PassedHook(wrote=True)), (END, PassedHook(wrote=True))]
    assert planned(hooked, after(hooked, "a", hooks)).hooks.done.keys() == {START.id}
    whole = planned(hooked, after(hooked, "a b c log z", hooks))
    assert whole.hooks.done.keys() == {START.id, END.id}


def test_all_starts_again_if_a_start_hook_is_changed_unrecorded_or_undone():
    hooked = project(*CHAIN.resources.values(), START, END)
    edited = project(*CHAIN.resources.values(), replace(START, definition="new"), END)
    wrote = (START, PassedHook(wrote=True))
    for now, hooks in (
        (edited, [wrote]),
        (hooked, []),
        (hooked, [wrote, (END, PassedHook(wrote=True, removed=True))]),
    ):
        plan = planned(now, after(hooked, "a log", hooks))
        assert (plan.hooks.done, plan.those_to(Action.CARRY)) == ({}, set())
        assert plan.those_to(Action.REFUSE) == ids("log")


def test_a_name_made_from_the_clock_is_kept_unless_the_project_has_changed():
    later = project(node("a", relation=Relation("d", "s", "a_later")), node("b", "a"))
    earlier = after(CHAIN, "a")
    assert retries.renamed(later, "same", earlier) == {full("a"): Relation("d", "s", "a")}
    assert retries.renamed(later, "other", earlier) == {}


@given(st.data())
def test_nothing_appends_twice_and_nothing_else_is_kept_behind_new_work(data):
    names = [f"m{number}" for number in range(data.draw(st.integers(1, 7)))]
    some = st.sets(st.sampled_from(names))
    appends = ids(" ".join(data.draw(some)))
    made = project(
        *(
            (appending if full(name) in appends else node)(name, *data.draw(some) & {*names[:at]})
            for at, name in enumerate(names)
        )
    )
    earlier = after(made, " ".join(data.draw(some)))
    invocation = data.draw(st.sampled_from(["same", "other"]))
    plan = planned(made, earlier, invocation, rewritten=ids(" ".join(data.draw(some))))

    again = plan.those_to(Action.RUN)
    assert not again & appends & earlier.passed.keys()
    assert made.descendants(again) & plan.those_to(Action.CARRY) <= appends
    assert plan.those_to(Action.CARRY) <= earlier.passed.keys()
