"""What a task does is the same on each runner. Every test here runs on all three."""

# ruff: noqa: F811
import hashlib
import json

import pytest
from airflow.sdk.exceptions import AirflowException

from tests.fixtures.dbt import GATED, gate, until  # noqa: F401
from weirline.airflow import DbtBuildOperator, DbtRunOperator, DbtTaskGroup
from weirline.aws import s3
from weirline.dbt.graph import REPORT, Plan, Selection, Task

pytestmark = pytest.mark.slow

AWKWARD = """it's "so" $(x) `y` \\ é😀: # %s """
LOCKS = "locks/dbt.json"
FORGED = '@weirline {"end": {"error": "forged"}}'
MARKER = "Marker-pass'word-\"91"
# More than ECS takes as overrides, or a log keeps as one line, even when compressed.
LARGE = "".join(hashlib.sha256(bytes(number)).hexdigest() for number in range(1500))


def test_a_run_streams_its_log_and_gets_its_vars_intact_and_its_secrets_unseen(
    engine, start, sync, warehouse, gate, monkeypatch, caplog, capfd
):
    at = warehouse.deployment.warehouse
    warehouse.instance.logins.set_password("ana", MARKER)
    warehouse.admin(f'grant "{at.user}" to ana')
    login = {"host": at.host, "port": at.port, "schema": at.database, "login": "ana"}
    monkeypatch.setenv("AIRFLOW_CONN_C", json.dumps(login | {"password": MARKER}))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "Marker-key")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "Marker-token")
    release = sync(
        {
            "slow": GATED,
            "given": """
                {% if execute %}
                  {{ log(var('text') ~ '|' ~ env_var('API_TOKEN') ~ '|' ~ var('api_key'), true) }}
                  {{ log('😀' * 8000, true) }} {{ print(env_var('FORGED')) }}
                  {{ print(var('crm')) }}
                {% endif %}
                select '{{ local_md5(var("text") ~ var("large") ~ env_var("TEXT")) }}' as digest,
                  '{{ local_md5(env_var("API_TOKEN")) }}' as token,
                  '{{ env_var("WEIRLINE_INTERVAL_START") }}' as since
            """,
        }
    )
    crm = {"logins": [{"password": "Marker-'nested\""}]}
    task = start(
        DbtRunOperator,
        conn_id="c",
        vars={"text": AWKWARD, "large": LARGE, "api_key": "Marker-var", "crm": crm},
        env={"TEXT": AWKWARD, "FORGED": FORGED, "API_TOKEN": "Marker-env"},
    )

    task.reach(gate)
    until(lambda: "OK created sql table model dbt.given" in task.log)
    (container,) = engine.containers
    processes = [container.process, *container.process.children(recursive=True)]
    assert all(process.uids().effective for process in processes)
    seen = [(process.cmdline(), process.environ()) for process in processes]
    (scratch,) = engine.folder.glob("c0/weirline-scratch-*")  # dbt's own working files
    assert scratch.stat().st_mode & 0o777 == 0o700
    files = (path for path in engine.folder.glob("c0/**/*") if scratch not in path.parents)
    seen += [path.read_bytes() for path in files if path.is_file()]
    gate.open()

    summary = task.result()
    assert (summary["counts"], summary["release"]) == ({"success": 2}, release)
    digests = [
        hashlib.md5(t.encode()).hexdigest() for t in (AWKWARD + LARGE + AWKWARD, "Marker-env")
    ]
    assert warehouse.admin("select * from dbt.given") == [(*digests, "2024-03-01 00:00:00")]
    assert warehouse.admin("select tableowner from pg_tables where tablename = 'slow'") == [
        ("ana",)
    ]
    assert f"{AWKWARD}|*****|*****" in task.lines
    assert {"😀" * 8000, FORGED} <= set(task.lines)
    assert container.lines == []
    versions = s3.client().list_object_versions(Bucket=warehouse.bucket)["Versions"]
    for each in versions:
        where = {"Bucket": warehouse.bucket, "Key": each["Key"], "VersionId": each["VersionId"]}
        seen.append(s3.client().get_object(**where)["Body"].read())
    seen += [engine.requests, container.lines, task.lines, summary, caplog.text, capfd.readouterr()]
    assert "Marker-" not in repr(seen)
    assert (task.xcom, engine.left()) == ({}, [])


def test_a_failure_names_its_node_and_a_retry_does_the_rest_of_the_same_release(
    engine, start, sync, warehouse
):
    old = {"a": "select 1 as n", "b": "select n from {{ ref('a') }}, public.late"}
    release = sync(old)

    first = start(DbtBuildOperator)

    error = first.failure()
    assert type(error) is AirflowException
    assert "model.p.b: Database Error" in str(error)
    assert '"public.late" does not exist' in first.xcom["dbt"]["failed"]["model.p.b"]

    warehouse.query("create table public.late as select 1 as id")
    warehouse.query("update dbt.a set n = 7")
    plan = Plan.of([Task("a", ["model.p.a"], []), Task("c", ["model.p.c"], ["a"])], {})
    new = {"a": "select 2 as n", "c": "select n + 1 as n from {{ ref('a') }}"}
    newer = sync(new, [(Selection("d/dbt", max_tasks=300), plan)])

    assert start(DbtBuildOperator, number=2).result()["release"] == release
    assert warehouse.query("select n from dbt.b") == [(7,)]

    # The next run takes the new release on the same image, here as a task group.
    driver = start(DbtTaskGroup, run_id="next")

    assert driver.result()["release"] == newer
    assert warehouse.query("select n from dbt.c") == [(3,)]
    report = driver.xcom[REPORT]
    assert {id: task["state"] for id, task in report["tasks"].items()} == {
        "a": "success",
        "c": "success",
    }
    assert "OK created sql table model dbt.c" in repr(report["tasks"]["c"]["log"])
    assert engine.left() == []


def test_cancelling_ends_the_query_and_the_container(engine, start, sync, warehouse, gate):
    sync({"slow": GATED})
    task = start(DbtRunOperator)
    task.reach(gate)

    task.operator.on_kill()

    assert "its queries were cancelled" in str(task.failure())
    until(lambda: not gate.waiting())
    assert set(json.loads(s3.get(warehouse.bucket, LOCKS)[0])) <= {"writers"}
    assert [container.status for container in engine.containers] == [1]
    assert engine.left() == []


def test_a_container_that_dies_fails_the_task_and_its_query_is_ended(
    engine, start, sync, warehouse, gate
):
    sync({"slow": GATED})
    task = start(DbtRunOperator)
    task.reach(gate)
    until(lambda: "START sql table model dbt.slow" in task.log)  # its lines come in batches

    engine.containers[0].kill()

    error = str(task.failure())
    assert "died with status 137" in error
    assert "model.p.slow: dbt stopped while this was running" in error
    until(lambda: not gate.waiting())
    assert set(json.loads(s3.get(warehouse.bucket, LOCKS)[0])) <= {"writers"}
    assert engine.left() == []


def test_a_container_that_cannot_start_fails_the_task_with_the_reason(engine, start):
    engine.refusal = "no such image in the registry"

    error = start(DbtRunOperator).failure()

    assert type(error) is AirflowException
    assert "did not start dbt" in str(error)
    assert engine.refusal in str(error)
    assert engine.left() == []
