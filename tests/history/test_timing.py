"""Trends, the critical path and advice."""

import random

import pytest

from tests.history.conftest import START, node
from weirline.history.run_state import TaskState
from weirline.history.timing import duration
from weirline.history.trend import Trend


@pytest.mark.parametrize(
    ("seconds", "sentence"),
    [
        ((1,), None),
        ((0.1, 0.1, 0.5, 0.5), "takes a steady time, about 0.10 s"),
        ((1, 1, 1, 1, 1, 9), "last took 9.0 s, and usually takes 1.0 s"),
        ((1, 1, 1, 1, 9, 1), "varies from 1.0 s to 9.0 s, and last took 1.0 s"),
        ((9, 9, 1, 1, 1, 5, 5), "has been slowing: from 1.0 s to 5.0 s over 3 runs"),
        ((0.6, 0.6, 0.6, 3.5, 3.5, 3.5, 3.5, 3.5, 1.9), "now takes 1.9 s, down from 3.5 s"),
    ],
)
def test_a_trend_tells_its_last_change(seconds, sentence):
    assert Trend(seconds).sentence == sentence


def test_a_trend_names_only_times_that_were_taken_and_is_slower_only_if_the_last_is():
    draw = random.Random(1)
    for _ in range(2000):
        seconds = tuple(draw.choice([0.2, 0.6, 2, 3.5, 9]) for _ in range(draw.randint(2, 13)))
        trend, rest = Trend(seconds), Trend(seconds).sentence
        for each in seconds:
            rest = rest.replace(duration(each), "")
        assert "." not in rest
        assert not trend.is_slower or seconds[-1] >= max(trend.usual * 1.5, trend.usual + 1)


def test_a_test_that_slows_is_named(store, ask, page_of):
    for run, seconds in enumerate([0.2, 0.2, 0.2, 3.2]):
        store(f"r{run}", [node("t", 60 * run, seconds, kind="test", state="pass")], at=60 * run)
    for shown in (ask("t"), ask("--run", "r3"), page_of("r3")):
        assert "last took 3.2 s, and usually takes 0.20 s" in shown


def test_a_model_that_slows_and_is_mended_has_one_story(store, ask, page_of):
    stories = {
        4: "has been slowing: from 0.60 s to 3.5 s over 3 runs",
        6: "has been slowing: from 0.60 s to 3.5 s over 5 runs",
        7: "now takes 0.60 s, down from 3.5 s",
    }
    for run, seconds in enumerate([0.6, 0.6, 0.6, 3.5, 3.5, 3.5, 3.5, 0.6]):
        store(f"r{run}", [node("a", 60 * run, seconds)], at=60 * run)
        if story := stories.get(run):
            assert story in ask("a") and story in page_of(f"r{run}")
    assert "Nothing is clearly slower" in page_of("r7") and "slowing" not in ask("--run", "r7")


def test_the_critical_path_is_the_longest_chain_and_goes_through_gates_and_hooks(store, ask):
    nodes = [
        node("start", 0, 1, kind="operation"),
        node("a", 1, 1),
        node("wide", 1, 5),
        node("unique_a", 2, 3, ["a"], kind="test"),
        node("b", 5, 2, ["a"]),
        node("late_test", 6, 0.5, ["a"], kind="test"),
        node("end", 7, 1, kind="operation"),
    ]
    store("r", nodes)
    assert "takes 8.0 s: start → a → unique_a → b → end\n" in ask("--run", "r")


def test_the_critical_path_follows_the_dag_and_no_threads_would_help(
    store, ask, page_of, airflow_says
):
    store("r", [node("quote_in", 4, 3, kind="load")], task="save", at=4, command="load")
    store("r", [node("quote", 8, 3, thread="1")], at=8)
    store("r", [node("beside", 0, 6, thread="1")], task="other")
    tasks = {
        "fetch": TaskState("success", 1, ran=(START, START + 4)),
        "save": TaskState("success", 1, ["fetch"]),
        "empty": TaskState("success", 1, ["save"]),
        "dbt": TaskState("success", 1, ["empty"]),
        "other": TaskState("success", 1),
    }
    airflow_says("r", "success", tasks)
    assert "takes 10.0 s: fetch → quote_in → quote\n" in ask("--run", "r")
    for shown in (ask("--run", "r"), page_of("r")):
        assert "fetch took 4.0 s. Making it faster would save up to 4.0 s." in shown
        assert "raise threads" not in shown


def test_no_advice_is_given_that_would_not_shorten_the_run(store, ask, airflow_says):
    store("twins", [node("a", 0, 20, thread="1"), node("b", 0, 19.5, thread="2")])
    store("brief", [node("a", 0, 0.3, thread="1"), node("b", 0.3, 0.3, thread="1")])
    queue = [node(f"m{number}", number, 1, thread="1") for number in range(20)]
    store("alone", queue)
    store("beside", queue)
    store("beside", [node("long", 0, 20, thread="1")], task="other")
    airflow_says("beside", "success", dict.fromkeys(["dbt", "other"], TaskState("success", 1)))
    for run in ("twins", "brief", "beside"):
        assert "would save" not in ask("--run", run), run
    assert "More would save up to 19.0 s" in ask("--run", "alone")


def test_a_loads_fetch_and_a_unit_test_are_on_the_path_and_dbts_start_is_not(
    store, ask, airflow_says
):
    store("r", [node("raw", 15, 1, kind="load")], task="load", at=15, command="load")
    unit = node("unit", 23, 3, ["m"], kind="unit_test")
    store("r", [node("p", 20, 3), unit, node("m", 26, 3, ["p"])], at=17)
    tasks = {
        "load": TaskState("success", 1, ran=(START, START + 16)),
        "dbt": TaskState("success", 1, ["load"], (START + 16, START + 30)),
    }
    airflow_says("r", "success", tasks)
    assert "takes 25.0 s: load → raw → p → unit → m\nload took 15.0 s." in ask("--run", "r")

    store("again", [node("a", 5, 0.2)], task="dbt.build")
    store("again", [node("a", 60, 0.2)], task="dbt.a", at=55, build_task="dbt.build")
    airflow_says("again", "success", {"dbt.build": TaskState("success", 1, ran=(START, START + 6))})
    assert ask("--run", "again").endswith("takes 0.20 s: a\n")


def test_a_rebuilds_path_has_each_model_for_all_its_periods(store, ask):
    for period in range(3):
        at = 10 * period
        store("r", [node("a", at + 1, 2), node("b", at + 3, 1, ["a"])], at=at)
    assert "takes 9.0 s: a → b\n" in ask("--run", "r")


def test_a_long_rebuild_is_compared_with_whole_rebuilds(store, ask, page_of):
    for run in range(4):
        for period in range(50):
            at = 100 * run + period
            store(f"r{run}", [node("a", at, 0.5)], at=at)
    assert "Nothing is clearly slower" in page_of("r3")
    assert "takes a steady time, about 25.0 s" in ask("a")


def test_a_trend_has_the_tries_of_a_groups_cleared_tasks(store, ask, page_of):
    for run, seconds in enumerate([0.2, 0.2, 0.2, 3.2]):
        at, shown = 60 * run, {"shown_by": "dbt.a"}
        store(f"r{run}", [node("a", at, 0.1, state="error", **shown)], task="dbt.build", at=at)
        again = [node("a", at + 9, seconds, **shown)]
        store(f"r{run}", again, task="dbt.a", at=at + 9, build_task="dbt.build")
    for shown in (ask("a"), page_of("r3")):
        assert "last took 3.2 s, and usually takes 0.20 s" in shown


def test_a_resumed_rebuild_has_the_time_of_all_its_periods(store, ask):
    for at, (number, day, state) in enumerate(
        [(1, "mon", "success"), (1, "tue", "error"), (2, "tue", "success"), (2, "wed", "success")]
    ):
        store("r", [node("a", 9 * at, 2, state=state)], at=9 * at, number=number, period=day)
    assert [each["seconds"] for each in ask("a", "--json")] == [6]
