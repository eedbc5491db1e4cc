"""What is hard to bring about in a real Airflow. tests/e2e/test_run.py has the rest."""

import itertools
import json
from datetime import UTC, datetime

import boto3
import pytest

from weirline.aws import s3
from weirline.errors import BadInput, WeirlineError
from weirline.operate import dags, rest, runs, task_logs
from weirline.releases import pointer

DAG = "a-dag-whose-id-is-long-" * 4
DETAILS = {"dag_id": DAG, "is_stale": False, "has_import_errors": False, "is_paused": False}
MOVE = pointer.Move("r", "d", "g", 1, "sync", datetime.now(UTC).isoformat())


def listing(key, items):
    return {key: items, "total_entries": len(items)}


def task(name, state, index=-1):
    ids = {"dag_id": DAG, "dag_run_id": "r", "task_id": name, "map_index": index}
    return ids | {"state": state, "try_number": 1, "end_date": None, "duration": 1.0}


def a_run(state, run_id="r", dag_id=DAG):
    return {"dag_id": dag_id, "dag_run_id": run_id, "state": state, "conf": {}}


@pytest.fixture
def airflow(mwaa, no_waiting, monkeypatch):
    monkeypatch.setattr(dags.publishing, "finish", lambda bucket: None)
    pointer.write(mwaa.deployment.bucket, pointer.Pointer((MOVE,), None, None), {})
    mwaa.routes |= {
        f"GET /dags/{DAG}/details": DETAILS | {"file_token": "token"},
        f"GET /dagSources/{DAG}": {"content": MOVE.mark},
        "GET /dags": listing("dags", []),
        "GET /importErrors": listing("import_errors", []),
        "POST /dags/~/dagRuns/~/taskInstances/list": listing("task_instances", []),
    }
    return mwaa


def test_following_reads_every_task_by_short_paths_and_ignores_longer_ids(airflow):
    tasks = [task("each", "success", index) for index in range(230)]
    others = [a_run("failed", run_id="r2"), a_run("failed", dag_id=f"{DAG}2")]
    airflow.in_turn(
        "GET /dags/~/dagRuns",
        *(listing("dag_runs", [*others, a_run(state)]) for state in ("running", "success")),
    )
    airflow.routes["POST /dags/~/dagRuns/~/taskInstances/list"] = lambda call: {
        "task_instances": tasks[call["Body"]["page_offset"] :][:100],
        "total_entries": len(tasks),
    }
    ran = runs.follow(DAG, "r").check()
    assert ran.tasks == {f"each[{index}]": "success" for index in range(230)}
    assert max(len(call["Path"]) for call in airflow.calls) <= rest.LONGEST_PATH


def test_a_trigger_whose_answer_was_lost_runs_once(airflow):
    made = []

    def trigger(call):
        made.append(call["Body"]["dag_run_id"])
        return airflow.airflow_refuses(409 if len(made) > 1 else 504, "")

    airflow.routes[f"POST /dags/{DAG}/dagRuns"] = trigger
    airflow.routes["GET /dags/~/dagRuns"] = lambda _: listing(
        "dag_runs", [a_run("success", made[0])]
    )
    assert runs.run(DAG).run_id == made[0] == made[1]
    assert not [call for call in airflow.calls if call["Path"].endswith("/clear")]


def test_a_stuck_run_says_why_and_a_timeout_leaves_it_running(airflow, monkeypatch, capsys):
    monkeypatch.setattr(runs, "QUIET_SECONDS", 0)
    airflow.routes["GET /dags/~/dagRuns"] = listing("dag_runs", [a_run("queued")])
    airflow.routes["GET /monitor/health"] = {"scheduler": {"status": "unhealthy"}}
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)
    with pytest.raises(WeirlineError, match="still queued after 50 s, and goes on"):
        runs.follow(DAG, "r", timeout=50)
    assert "the scheduler is down" in capsys.readouterr().err


def test_a_deleted_run_is_not_waited_for(airflow):
    airflow.routes["GET /dags/~/dagRuns"] = listing("dag_runs", [])
    with pytest.raises(WeirlineError, match="was deleted"):
        runs.follow(DAG, "r")


def test_a_dag_is_not_given_until_airflow_shows_the_live_mark(airflow):
    earlier = {"content": f"{pointer.MARK}earlier"}
    airflow.in_turn(f"GET /dagSources/{DAG}", earlier, earlier, {"content": MOVE.mark})
    dags.current(DAG)
    assert [call["Path"] for call in airflow.calls].count("/parseDagFile/token") == 2


def test_a_change_that_airflow_never_reads_ends_the_wait(airflow, monkeypatch):
    monkeypatch.setattr(dags, "PATIENCE_SECONDS", 0)
    airflow.routes[f"GET /dagSources/{DAG}"] = {"content": f"{pointer.MARK}earlier"}
    with pytest.raises(WeirlineError, match="has not read"):
        dags.current(DAG)


def test_an_unknown_dag_is_waited_for_only_while_a_new_file_could_hold_it(airflow):
    bucket, absent = airflow.deployment.bucket, airflow.airflow_refuses(404, "")
    s3.put(bucket, "dags/helpers.py", b"def helper(): ...")
    with pytest.raises(BadInput, match="no DAG 'new'"):
        dags.current("new")
    s3.put(bucket, "dags/new.py", b"from airflow.sdk import DAG")
    airflow.in_turn("GET /dags/new/details", absent, absent, absent, DETAILS)
    airflow.routes["GET /dagSources/new"] = {"content": "put there by hand"}
    assert dags.current("new") == DETAILS


def test_an_unknown_dag_shows_import_errors(airflow):
    error = {"filename": "new.py", "timestamp": MOVE.at, "stack_trace": "…\nNo module named 'x'"}
    airflow.routes["GET /importErrors"] = listing("import_errors", [error])
    with pytest.raises(WeirlineError, match=r"(?s)new.py does not import.*No module named 'x'"):
        dags.current("new")


def test_a_killed_task_or_a_lost_log_is_said_to_be_so(airflow):
    assert "could not be read" in task_logs.why_failed(task("t", "failed"))
    lines = [{"event": "Working"}, {"event": "Process terminated by signal", "level": "critical"}]
    airflow.routes[f"GET /dags/{DAG}/dagRuns/r/taskInstances/t/logs/1"] = {"content": lines}
    assert task_logs.why_failed(task("t", "failed")).endswith(
        "killed.\nProcess terminated by signal"
    )


def test_on_mwaa_a_log_that_airflow_does_not_give_is_read_from_cloudwatch(airflow):
    airflow.routes[f"GET /dags/{DAG}/dagRuns/r/taskInstances/t/logs/1"] = {"content": []}
    logs, group = boto3.client("logs"), f"airflow-{airflow.deployment.airflow_name}-Task"
    place = {"logGroupName": group}
    logs.create_log_group(**place)
    place["logStreamName"] = f"dag_id={DAG}/run_id=at_12_00/task_id=t/map_index=2/attempt=1.log"
    logs.create_log_stream(**place)
    raised = {"event": "Failed", "error_detail": [{"exc_type": "KeyError", "exc_value": "'id'"}]}
    now = int(datetime.now(UTC).timestamp() * 1000)
    events = [{"timestamp": now, "message": text} for text in ("12", json.dumps(raised))]
    logs.put_log_events(**place, logEvents=events)
    failed = task("t", "failed", 2) | {"dag_run_id": "at_12:00"}
    assert task_logs.why_failed(failed) == "KeyError: 'id'"


def test_the_log_of_a_task_that_has_just_ended_is_read_until_its_exception_arrives(airflow):
    route = f"GET /dags/{DAG}/dagRuns/r/taskInstances/t/logs/1"
    raised = {"event": "Failed", "error_detail": [{"exc_type": "KeyError", "exc_value": "'id'"}]}
    early = {"content": ["Failed to read remote log"]}
    just_ended = task("t", "failed") | {"end_date": datetime.now(UTC).isoformat()}
    airflow.in_turn(route, early, early, {"content": [raised]})
    assert task_logs.why_failed(just_ended) == "KeyError: 'id'"
    airflow.routes[route] = early
    assert "no exception" in task_logs.why_failed(just_ended)


@pytest.mark.parametrize(
    "conf", ["[1]", "{start: 1}", "[" * 100_000], ids=["list", "not json", "deep"]
)
def test_conf_must_be_a_json_object(cli, conf):
    done = cli("run", "any", "--conf", conf)
    assert done.status == 2
    assert "JSON object" in done.err


def test_a_run_is_followed_through_a_restart_of_the_web_server(airflow, capsys):
    down = [airflow.refusal("InternalServerException", 500)] * 20
    running, passed = (listing("dag_runs", [a_run(state)]) for state in ("running", "success"))
    airflow.in_turn("GET /dags/~/dagRuns", running, *down, passed)
    assert runs.follow(DAG, "r").state == "success"
    assert "web server does not answer" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["--from today", "--to today", "--date 1 --from 1 --to 1"])
def test_a_range_needs_both_ends_and_no_date(cli, words):
    done = cli("run", "any", *words.split())
    assert (done.status, "together" in done.err) == (2, True)
