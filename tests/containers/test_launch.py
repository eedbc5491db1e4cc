"""What all runners take from one piece of code is tried on one back end."""

# ruff: noqa: F811
import os
import threading
from urllib.parse import urlsplit

import pytest
import requests
from airflow.sdk.exceptions import AirflowFailException

from tests.chaos.outside import Relay
from tests.fixtures.dbt import GATED, gate, until  # noqa: F401
from weirline.airflow import DbtRunOperator
from weirline.containers import entry, launch
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.errors import WeirlineError

pytestmark = pytest.mark.slow


def on(name):
    return pytest.mark.parametrize("engine", [name], indirect=True)


@on("Docker")
def test_a_container_guards_its_lent_credentials_and_stops_when_its_task_falls_silent(
    engine, start, sync, gate, monkeypatch
):
    monkeypatch.setattr(launch, "PATIENCE", 6.0)
    sync({"slow": GATED})
    task = start(DbtRunOperator)
    task.reach(gate)
    (dbt,) = engine.containers[0].process.children()
    assert not any("SECRET" in name for name in dbt.environ())
    (port,) = [
        each.laddr.port
        for each in engine.containers[0].process.net_connections()
        if each.status == "LISTEN"
    ]
    assert requests.get(f"http://127.0.0.1:{port}/").status_code == 403

    monkeypatch.setattr(entry.Mailbox, "send", lambda *_: None)

    assert "its queries were cancelled" in str(task.failure())
    assert "nothing has come from the Airflow task for 6 s" in task.log
    until(lambda: not gate.waiting())


@on("Ecs")
def test_a_result_outlasts_a_bucket_that_fails_for_a_while_and_the_size_reaches_ecs(
    engine, start, sync, warehouse, gate, monkeypatch
):
    sync({"slow": GATED})
    relay = Relay("s3", lambda: urlsplit(os.environ["AWS_ENDPOINT_URL"]).port)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", relay.url)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # the task's own calls; the container's are five
    task = start(DbtRunOperator, runner=engine.runner(cpu=4096, memory=16384))
    task.reach(gate)

    relay.spoil("fail", 6)
    until(lambda: not relay.coming)
    gate.open()

    assert task.result()["counts"] == {"success": 1}
    assert task.log.count("OK created sql table model dbt.slow") == 1
    relay.close()
    assert (engine.overrides["cpu"], engine.overrides["memory"]) == ("4096", "16384")


@on("Docker")
def test_a_task_stopped_as_it_starts_sends_no_job(engine):
    (stop := threading.Event()).set()

    with pytest.raises(WeirlineError, match="stopped before its container had started dbt"):
        engine.runner().run(Job(Command("run")).to_json(), {}, print, stop)

    assert not any("/archive" in request and "job" in request for request in engine.requests)
    assert engine.left() == []


@on("Kubernetes")
def test_an_interruption_such_as_a_time_limit_stops_the_container_first(engine, sync):
    sync({"a": "select 1 as n"})

    def interrupt(_line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.runner().run(Job(Command("run")).to_json(), {}, interrupt, threading.Event())

    assert [container.status for container in engine.containers] == [1]
    assert engine.left() == []


@on("Docker")
def test_an_image_of_another_protocol_is_refused_for_good(engine, start, monkeypatch):
    monkeypatch.setattr(entry, "PROTOCOL", entry.PROTOCOL + 1)

    error = start(DbtRunOperator).failure()

    assert type(error) is AirflowFailException
    assert "`weirline image`" in str(error)
    assert engine.left() == []
