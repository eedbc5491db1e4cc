"""Whose result is whose, and what state a run is in. The page and the command say the same."""

import re

import pytest

from tests.history.conftest import node
from weirline.history import loads
from weirline.history.reader import Reader
from weirline.history.run_state import TaskState

FAILED_TEST = node("unique_a", 1, kind="test", state="fail", message="Got 2 results")


@pytest.fixture
def told(ask, page_of):
    """A run's state, and each node's, where the page and the command agree on them."""

    def tell(run):
        page = page_of(run)
        state = re.search(r"Result</dt><dd><b[^>]*>(\w+)", page)[1]
        rows = sorted((row["node"], row["state"]) for row in ask("--run", run, "--json"))
        assert ask("--run", run).startswith(f"shop {run}: {state}\n")
        assert sorted(re.findall(r'"name">(\w+).*\n<span class="state">(\w+)', page)) == rows
        return state, rows

    return tell


def test_only_a_command_that_builds_or_tests_gives_a_result(store, told, ask):
    store("r", [node("a", 0, 5), FAILED_TEST])
    compiled = [node("a", 10, 0.01), node("unique_a", 10, 0.01, kind="test")]
    store("r", compiled, task="docs", at=10, command="dbt docs generate")
    store("d", compiled, dag="docs", at=20, command="dbt docs generate")
    assert told("r") == ("failed", [("a", "success"), ("unique_a", "fail")])
    assert [(row["run"], row["seconds"]) for row in ask("a", "--json")] == [("r", 5)]
    assert re.search(r"docs +d .* success", ask("--dag", "docs"))


def test_a_model_that_two_tasks_build_has_both_results(store, told, ask):
    store("r", [node("a", state="error")], task="first")
    store("r", [node("a", 5)], task="second", at=5)
    assert told("r") == ("failed", [("a", "error"), ("a", "success")])
    assert [row["task"] for row in ask("a", "--json")] == ["second", "first"]


@pytest.mark.parametrize("cleared", ["dbt.build", "dbt.a.test"])
def test_a_test_that_an_edit_has_replaced_is_no_longer_failed(store, told, airflow_says, cleared):
    wrong = node("below_0", 1, kind="test", state="fail", shown_by="dbt.a.test")
    store("r", [node("a", shown_by="dbt.a"), wrong], task="dbt.build")
    airflow_says("r", "failed", at=5)
    alone = {"build_task": "dbt.build"} if cleared != "dbt.build" else {}
    store("r", [node("below_9", 60, kind="test")], task=cleared, number=2, at=60, **alone)
    airflow_says("r", "success")
    assert told("r") == ("success", [("a", "success"), ("below_9", "success")])


def test_a_run_that_fails_before_dbt_starts_is_listed_as_failed(store, told, ask, airflow_says):
    tasks = {"wait": TaskState("failed", 1), "dbt": TaskState("upstream_failed", 0, ["wait"])}
    store("r", [node("t", kind="load")], task="load", command="load")
    for run in ("r", "nothing ran"):
        airflow_says(run, "failed", tasks)
        assert told(run)[0] == "failed"
        assert "The task wait failed: See its log.\nHeld back: dbt." in ask("--run", run)
    assert ask().count("failed") == ask("--dag", "shop").count("failed") == 2


def test_a_run_between_its_tasks_is_running(store, told, airflow_says):
    store("r", [node("a")])
    airflow_says("r", "running")
    assert told("r") == ("running", [("a", "success")])


def test_a_deleted_runs_id_shows_only_the_new_run(store, told, ask, airflow_says):
    store("r", [FAILED_TEST], error="The old error")
    airflow_says("r", "failed", at=5)
    airflow_says("r", "queued", at=50, created=50)
    assert told("r") == ("queued", [])
    store("r", [node("a", 60)], at=60)
    airflow_says("r", "success", created=50)
    assert told("r") == ("success", [("a", "success")])
    assert "old error" not in ask("--run", "r")


def test_an_earlier_trys_error_is_not_told_of_a_later_one(store, ask, airflow_says):
    store("r", [], error="The first error")
    airflow_says("r", "failed", {"dbt": TaskState("failed", 1)})
    assert "The task dbt failed: The first error" in ask("--run", "r")
    airflow_says("r", "failed", {"dbt": TaskState("failed", 2)}, at=200)
    assert "The task dbt failed: See its log." in ask("--run", "r")


def test_nothing_is_still_running_in_a_run_that_has_ended(store, told, ask, airflow_says):
    store("r", [node("a", state="running")], state="running")
    airflow_says("r", "failed", {"dbt": TaskState("failed", 1)})
    assert told("r") == ("failed", [("a", "error")])
    assert [row["state"] for row in ask("a", "--json")] == ["error"]


def test_a_failure_stands_while_later_tries_stop_before_its_command(store, told):
    store("r", [node("unique_a", kind="test", state="pass")])
    store("r", [FAILED_TEST], number=2, at=1)
    stale = node("s", 9, kind="source", state="error")
    store("r", [stale], number=3, at=9, command="dbt source freshness")
    assert told("r") == ("failed", [("s", "error"), ("unique_a", "fail")])


def test_a_try_that_builds_a_model_period_by_period_has_their_whole_time(store, ask):
    for run, start in (("first", 0), ("second", 100)):
        store(run, [], at=start, command="dbt ls")
        for at in (start + 1, start + 5):
            store(run, [node("a", at, 2)], at=at, command="dbt run")
    assert [(row["run"], row["seconds"]) for row in ask("a", "--json")] == [
        ("second", 4),
        ("first", 4),
    ]


def test_each_copy_of_a_mapped_load_has_its_own_result(warehouse, monkeypatch):
    for name in ("DAG_ID", "DAG_RUN_ID", "TASK_ID"):
        monkeypatch.setenv(f"AIRFLOW_CTX_{name}", "x")
    for index in (0, 1):
        monkeypatch.setenv("AIRFLOW_CTX_MAP_INDEX", str(index))
        loads.save("raw.t", 1, None, "", failed=not index)
    (run,) = Reader(warehouse.bucket).runs("x")
    assert {e.task: e.node.state for e in run.entries} == {"x[0]": "error", "x[1]": "success"}


def test_a_failure_goes_when_its_task_passes_with_nothing_to_record(store, ask, airflow_says):
    store("r", [node("raw", kind="load", state="error")], task="load", command="load")
    airflow_says("r", "success", {"load": TaskState("success", 2)})
    assert ask("--run", "r", "--json") == []


def test_a_nodes_own_history_drops_the_failure_that_its_run_has(store, ask):
    store("earlier", [node("t", kind="test", state="pass")])
    store("r", [node("t", 60, kind="test", state="fail")], at=60)
    store("r", [node("other", 90, kind="test", state="pass")], at=90, number=2)
    assert [each["state"] for each in ask("t", "--json")] == ["pass"]


def test_a_build_stays_when_a_sync_removes_its_task(store, ask, airflow_says):
    store("r", [node("old", shown_by="dbt.old")], task="dbt.build")
    airflow_says("r", "success", {"dbt.old": TaskState("removed", 1)})
    assert [each["state"] for each in ask("old", "--json")] == ["success"]
