"""How each task of a group ends, given what the build task has reported and the others' states."""

import asyncio
import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import airflow
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowTaskTimeout,
    TaskDeferred,
)

from weirline.airflow import DbtTaskGroup, published, triggers
from weirline.airflow.task_group import follower_tasks
from weirline.airflow.task_group.following import Follower, cleared_at
from weirline.airflow.task_group.siblings import Group
from weirline.dbt.graph import Plan, Task
from weirline.dbt.graph_report import LOG_LINES, PAGE_LENGTH, Tally, span
from weirline.dbt.results import Line, Node

TASKS = [
    Task("a", ["a"], []),
    Task("a.test", ["t", "u"], ["a"]),
    Task("b", ["b"], ["a.test"]),
    Task("c", ["c"], ["b"]),
]
NAMES = [*(task.id for task in TASKS), "assets", "verdict"]
ALL_PASS = {"a": "success", "t": "pass", "u": "warn", "b": "success", "c": "success"}
TEST_FAILS = {"a": "success", "t": "fail", "u": "pass", "b": "skipped", "c": "skipped"}
GREEN = {task.id: "success" for task in TASKS}
BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
HELD = "upstream_failed"


def report(statuses, ended=True, error=None, last_try=True):
    tally = Tally(TASKS, str)
    for id, status in statuses.items():
        tally.node(Node(id, status))
    if ended:
        tally.close(error)
    ok = (statuses == ALL_PASS and not error) if ended else None
    found = {"started": time.time() - 5, "run_started": str(BEGAN.timestamp()), "ok": ok}
    tested = ["x"] if ended else []
    return found | {"last_try": last_try, "tasks": tally.outcomes, "tested": tested, "error": error}


class Run:
    """The real tasks of a group, with XCom in a dictionary."""

    def __init__(self, **defaults):
        self.xcom, self.log, self.started = {}, mock.Mock(), BEGAN
        with DAG("d", default_args=defaults):
            self.group = DbtTaskGroup()

    def instance(self, name, cleared=False):
        ids = {"dag_id": "d", "run_id": "r", "task_id": f"dbt.{name}", "map_index": -1}
        return SimpleNamespace(
            **ids,
            id=uuid.UUID(int=int(time.time() * 1000 + 5) << 80),
            try_number=1 + cleared,
            task=self.group[name],
            xcom_push=lambda key, value: self.xcom.update({(name, key): value}),
            get_template_context=lambda: {"dag_run": SimpleNamespace(start_date=self.started)},
        )

    def follower(self, name, cleared):
        ti = self.instance(name, cleared)
        return Follower(ti, self.log, cleared_at(ti))

    def ending(self, name, build, found, cleared=False, **states):
        states = {"build": build} | dict.fromkeys(NAMES, "deferred") | states
        return self.follower(name, cleared).decide(states, found)

    def ends(self, *arguments, **states):
        """By task: how it ends, or None while it waits."""
        return [(e := self.ending(name, *arguments, **states)) and e.state for name in NAMES]


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(published, "plan", lambda selection: Plan.of(TASKS, {}))
    made = Run()
    monkeypatch.setattr(Group, "xcom", lambda _, task, key: made.xcom.get((task, key)))
    return made


def test_a_task_ends_as_soon_as_all_of_its_nodes_have(run):
    half = report({"a": "success", "t": "pass", "u": "running"}, ended=False)
    assert run.ends("running", half) == ["success", *[None] * 5]
    assert run.ends("running", report(ALL_PASS)) == ["success"] * 6


def test_a_tasks_time_leaves_out_the_wait_between_the_build_tasks_tries():
    first, last = (Node("t", "pass", started=at, seconds=1, earlier=True) for at in (10, 70))
    assert span([first]) == [10, 11]
    assert span([first, replace(last, earlier=False)]) == [70, 71]
    assert span([first, last]) == [69, 71]
    assert span([Node("b", "skipped", started=10)]) is None


def test_a_failure_stands_only_once_the_build_task_has_no_retry_left(run):
    early = report(TEST_FAILS, last_try=False)
    assert run.ends("up_for_retry", early) == ["success", *[None] * 5]
    assert mock.call(mock.ANY, "t: fail", "build") in run.log.warning.call_args_list
    assert run.ends("failed", early) == ["success", "failed", HELD, HELD, "work", None]
    assert run.ends("running", report(TEST_FAILS))[:4] == ["success", "failed", HELD, HELD]


def test_a_task_behind_a_failure_names_what_failed_and_not_what_lies_between(run):
    found = report({"a": "error"} | dict.fromkeys("tubc", "skipped"))
    assert run.ending("c", "failed", found).why == "Not run, since a did not pass."
    states = {"a": "failed", "a.test": "failed", "b": "failed"}
    assert run.ending("c", "failed", found, True, **states).why == "Not run, since a did not pass."


def test_what_dbt_never_finished_fails(run):
    killed = report({"a": "success"}, ended=False)
    assert run.ends("failed", killed) == ["success", *["failed"] * 3, "success", "failed"]
    assert run.ends("failed", report(ALL_PASS | {"c": "skipped"}))[3] == "failed"
    assert run.ends("queued", None) == [None] * 6
    assert run.ends("failed", None) == run.ends("success", None)
    assert run.ends("failed", None) == [*["failed"] * 4, "success", "failed"]


def test_tasks_cleared_without_the_build_task_run_dbt_in_their_order(run):
    old = report(ALL_PASS)
    assert run.ends("success", old, True)[:3] == ["work", None, None]
    assert run.ends("success", old, True, a="success")[1:3] == ["work", None]
    assert run.ends("success", old, True, **{"a.test": "failed"})[2] == HELD
    assert run.ends("running", old, True) == [None] * 6


@pytest.mark.parametrize(("first", "end"), [(None, "failed"), ("running", "work")])
def test_tasks_cleared_with_a_build_task_that_then_never_starts_fail(run, first, end):
    old = report(TEST_FAILS)
    follower = run.follower("a", cleared=True)
    assert follower.decide({"build": first}, None) is None
    assert follower.decide({"build": "failed"}, old).state == end


def test_a_task_that_a_sync_adds_too_late_is_skipped_unless_the_run_was_cleared(run):
    before = report(ALL_PASS)
    del before["tasks"]["c"]
    assert run.ends("success", before, b="success")[3::2] == ["skipped", None]
    assert run.ending("verdict", "success", before, c="skipped").state == "success"
    run.started = datetime.now(UTC)
    assert run.ending("c", "success", before, b="success").state == "work"


@pytest.mark.parametrize(
    ("build", "found", "states", "alone", "verdict"),
    [
        ("failed", report(ALL_PASS, error="A hook failed."), {}, {}, "failed"),
        ("success", report(ALL_PASS, error="A hook failed."), {}, {}, "failed"),
        ("success", report(ALL_PASS, ended=False), {}, {}, "failed"),
        ("skipped", report(ALL_PASS, ended=False), {}, {}, "failed"),
        ("failed", report(ALL_PASS), {}, {}, "failed"),
        ("success", report(ALL_PASS), {}, {}, "work"),
        ("success", report(ALL_PASS), {"b": "removed"}, {}, "work"),
        ("success", report(ALL_PASS), {"b": "failed"}, {}, "failed"),
        ("success", report(ALL_PASS), {"b": "running"}, {}, None),
        ("success", report(ALL_PASS), {}, {"b": "failed"}, "failed"),
        ("success", report(ALL_PASS), {"added": "success"}, {}, "failed"),
        ("failed", report(TEST_FAILS), {}, {}, "failed"),
        ("failed", report(TEST_FAILS), {"c": "skipped"}, GREEN | {"c": None}, "failed"),
        ("failed", report(TEST_FAILS), {"assets": "running"}, GREEN, None),
        ("failed", report(TEST_FAILS), {}, GREEN, "work"),
    ],
)
def test_a_cleared_verdict_believes_dbt_and_not_the_states(
    run, build, found, states, alone, verdict
):
    for name, state in alone.items():
        run.xcom[name, "ending"] = state and {"state": state, "error": "", "at": time.time() + 1}
    ending = run.ending("verdict", build, found, True, **GREEN | {"assets": "success"} | states)
    assert (ending and ending.state) == verdict


def test_a_pass_does_not_count_for_nodes_that_a_sync_has_since_given_the_task(run):
    verdict, context = run.group["verdict"], {"ti": run.instance("verdict", cleared=True)}
    run.xcom["build", "nodes"] = report(ALL_PASS)
    verdict.work(context)
    assert run.xcom["verdict", "ending"]["state"] == "success"
    verdict.build.plan = Plan.of([TASKS[0], TASKS[1]._replace(nodes=["t", "u", "new"])], {})
    with pytest.raises(AirflowFailException, match=r"changed the nodes of a\.test\."):
        verdict.work(context)


def test_a_task_whose_trigger_is_lost_looks_for_itself_on_a_worker(run, monkeypatch):
    def resume(build, found):
        monkeypatch.setattr(Group, "poll", lambda _: ({"build": build}, found))
        timed_out = {"error": "Trigger timeout"}
        return run.group["a"].resume_execution("__fail__", timed_out, {"ti": run.instance("a")})

    with pytest.raises(TaskDeferred) as again:
        resume("running", None)
    assert again.value.timeout == run.group["a"].start_trigger_args.timeout
    assert resume("success", report(ALL_PASS)) is None
    with pytest.raises(AirflowFailException, match="no result"):
        resume("failed", None)


def test_on_another_airflow_the_same_tasks_run_in_their_order_on_workers(run, monkeypatch):
    monkeypatch.setattr(airflow, "__version__", "3.99.0")
    group = Run().group
    for task in run.group:
        assert group.children[task.task_id].upstream_task_ids == task.upstream_task_ids
    assert run.group["b"].start_from_trigger
    followers = {(t.trigger_rule, t.start_from_trigger) for t in map(group.__getitem__, NAMES)}
    assert followers == {("all_done", False)}


def test_on_another_airflow_a_cleared_task_runs_dbt_only_if_the_build_task_did_not(
    run, monkeypatch
):
    monkeypatch.setattr(airflow, "__version__", "3.99.0")
    monkeypatch.setattr(follower_tasks.DbtNode, "work", lambda *_: "ran dbt")
    run, noted = Run(), {}
    store = SimpleNamespace(get=noted.get, set=noted.__setitem__)

    def execute(build, found, cleared):
        monkeypatch.setattr(Group, "poll", lambda _: ({"build": build}, found))
        ti = run.instance("a", cleared)
        del ti.id  # nothing may be read from it
        return run.group["a"].execute({"ti": ti, "task_state_store": store})

    failed = report({"a": "error"})
    with pytest.raises(AirflowFailException, match="a: error"):
        execute("failed", failed, cleared=False)
    assert execute("failed", failed, cleared=True) == "ran dbt"
    with pytest.raises(AirflowRescheduleException):
        execute("queued", None, cleared=True)
    passed = report(ALL_PASS)
    assert execute("success", passed, cleared=True) is None
    assert execute("success", passed, cleared=True) == "ran dbt"
    # Before 3.3, Airflow has no state store, and the task can only show the last result.
    assert run.group["a"].execute({"ti": run.instance("a", cleared=True)}) is None


def test_a_task_that_runs_dbt_by_itself_stops_at_the_groups_timeout():
    with pytest.raises(AirflowTaskTimeout), follower_tasks._time_limit(timedelta(seconds=0.01)):
        time.sleep(5)
    with follower_tasks._time_limit(timedelta(seconds=0.2)):
        pass
    time.sleep(0.3)  # its alarm would now go off, had it been left


def test_a_task_that_never_ran_calls_no_failure_callback(run):
    calls = []
    (callback,) = Run(on_failure_callback=calls.append).group["b"].on_failure_callback
    callback({})
    callback({"exception": "why"})
    assert calls == [{"exception": "why"}]


def test_a_tasks_log_is_bounded_and_masked_and_its_sql_is_whole(run):
    tally, sql = Tally(TASKS, lambda text: text.replace("hunter2", "***")), "y" * PAGE_LENGTH
    for _ in range(1000):
        tally.line(Line("x" * 5000, node="a"))
    tally.line(Line("of another", node="b"))
    tally.node(Node("a", "error", "password hunter2 refused", sql=sql))
    assert tally.outcomes["a"]["error"] == "a: password *** refused"
    tally.turn_page(lambda number, logs: run.xcom.update({("build", f"nodes.{number}"): logs}))
    assert len(repr(tally.outcomes)) < 200
    run.ending("a", "failed", report({}) | {"tasks": tally.outcomes})
    logged = run.log.info.call_args.args[1].splitlines()
    assert logged == [*["x" * 1000] * LOG_LINES, "The SQL of a:", sql]


def test_triggers_share_a_poll_but_never_one_that_began_before_they_asked(monkeypatch):
    polls = []

    async def scenario():
        reading, finish = asyncio.Event(), asyncio.Event()

        async def read(*_):
            polls.append(number := len(polls))
            reading.set()
            await finish.wait()
            return number

        def ask():
            return asyncio.create_task(triggers._next_poll(Group("dag", "run", "dbt", -1), 0))

        monkeypatch.setattr(triggers, "_read", read)
        cancelled, *early = [ask() for _ in range(200)]
        await reading.wait()
        cancelled.cancel()
        late = ask()
        finish.set()
        return set(await asyncio.gather(*early)), await late

    assert asyncio.run(scenario()) == ({0}, 1)
    assert not triggers._polls


@pytest.mark.parametrize(
    ("build", "ok", "others"),
    [("queued", True, False), ("running", None, False), ("running", True, True)],
)
def test_a_poll_reads_every_state_only_once_dbt_has_ended(monkeypatch, build, ok, others):
    def states(dag_id, map_index, run_ids, task_ids=None, task_group_id=None):
        later = {"dbt.build_2": "success", "dbt.a_2_2": "deferred"}
        return {"run": {"dbt.build_2": build} if task_ids else later}

    monkeypatch.setattr(Group, "xcom", lambda *_: {"ok": ok})
    found, _ = Group("dag", "run", "dbt", 2, SimpleNamespace(get_task_states=states)).poll()
    assert found == {"build": build} | ({"a_2": "deferred"} if others else {})


def test_a_trigger_outlasts_its_cancelling_so_that_its_last_lines_arrive(monkeypatch):
    async def scenario():
        trigger = triggers.FollowTrigger()
        await asyncio.wait_for(trigger.cleanup(), 1)
        trigger._logged_at = time.monotonic()
        closing = asyncio.create_task(trigger.cleanup())
        await asyncio.sleep(0)
        closing.cancel()
        await closing
        return time.monotonic() - trigger._logged_at

    monkeypatch.setattr(triggers, "LOG_SECONDS", 0.05)
    assert asyncio.run(scenario()) >= 0.05
