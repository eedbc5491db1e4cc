"""The laptop stack as a whole. The tests that stop it leave it up again."""

import ipaddress
import json
import os
import shutil
import signal
import socket
import time
from urllib.parse import urlsplit

import boto3
import psutil
import pytest
import requests

from weirline.local import processes
from weirline.operate import rest
from weirline.releases import pointer

WHERE_AM_I = """
    import os, time
    from pathlib import Path

    from airflow.sdk import DAG, task

    with DAG("where-am-i", is_paused_upon_creation=False):

        @task
        def look(_):
            import boto3
            import weirline

            time.sleep(3)  # long enough that one worker cannot take every task
            return {
                "uid": os.getuid(),
                "scratch": os.environ["TMPDIR"],
                "dags_writable": os.access(Path(__file__).parent, os.W_OK),
                "library": weirline.__file__,
                "key": boto3.Session().get_credentials().access_key,
                "zone": os.environ["TZ"],
            }

        @task
        def collect(seen):
            return list(seen)

        collect(look.expand(_=list(range(8))))
"""
QUOTES = "select coin_id, price, last_updated, source from {}.quote order by coin_id, last_updated"


def eventually(check, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


def everything_of(laptop):
    """The stack's processes, found by their folders and arguments, not as `down` finds them."""
    inside = str(laptop.folder)
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline", "status"])
        if inside in f"{process.info['cwd']} {' '.join(process.info['cmdline'] or [])}"
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


@pytest.fixture(scope="module")
def run(laptop):
    return laptop.run("bitcoin-price").check()


def test_a_quote_goes_from_the_simulated_market_to_the_dbt_model(laptop, run):
    assert run.tasks == {"save-quote": "success", "dbt": "success"}
    rows = laptop.json("sql", QUOTES.format("dbt"))
    assert rows == laptop.json("sql", QUOTES.format("public"))
    assert [row for row in rows if row["source"] == "simulated" and row["price"] > 0]


def test_the_ui_needs_the_login_and_shows_the_run_with_dbts_output(laptop, run, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    stack = laptop.stack
    assert requests.get(f"{stack.airflow_url}/api/v2/dags", timeout=60).status_code == 401
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = chromium.new_page(viewport={"width": 1500, "height": 900})
        page.set_default_timeout(180_000)
        page.route(lambda url: not url.startswith(stack.airflow_url), lambda route: route.abort())
        page.goto(stack.airflow_url)
        page.fill("input[name=username]", stack.airflow_user)
        page.fill("input[name=password]", stack.airflow_password)
        page.click("button[type=submit]")
        page.wait_for_url(lambda url: "/auth/" not in url)
        page.goto(f"{stack.airflow_url}/dags/bitcoin-price/runs/{run.run_id}/tasks/dbt")
        expect(page.get_by_text("OK created sql incremental model dbt.quote")).to_be_visible(
            timeout=180_000
        )
        expect(page.get_by_text("save-quote").first).to_be_visible(timeout=180_000)
        page.screenshot(path=tmp_path / "airflow.png")


def test_everything_listens_on_loopback_only(laptop, run):
    addresses = {
        connection.laddr
        for process in everything_of(laptop)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    known = {urlsplit(url).port for url in (laptop.stack.airflow_url, laptop.stack.aws_endpoint)}
    assert known | {laptop.deployment.warehouse.port} < {address.port for address in addresses}
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in addresses)


def test_the_broker_needs_its_password(laptop):
    with socket.create_connection(
        ("127.0.0.1", int((laptop.folder / "broker.port").read_text()))
    ) as s:
        s.sendall(b"PING\r\n")
        assert s.recv(100).startswith(b"-NOAUTH")


def test_the_emulator_answers_no_unsigned_call(laptop):
    url = f"{laptop.stack.aws_endpoint}/{laptop.stack.bucket}/dags/bitcoin_price.py"
    assert requests.get(url, timeout=60).status_code == 403


def test_dags_run_only_on_demand(laptop, run):
    kinds = {found["run_type"] for found in rest.pages("/dags/~/dagRuns", "dag_runs")}
    assert "manual" in kinds and "scheduled" not in kinds


def test_a_killed_worker_is_replaced_and_tasks_run_as_they_would_on_mwaa(laptop):
    worker = psutil.Process(laptop.pid("worker-2"))
    pool = worker.children(recursive=True)
    worker.kill()
    eventually(lambda: laptop.pid("worker-2") not in (None, worker.pid))
    assert pool and not any(map(processes._lives, pool))
    log = processes.log(laptop.folder, "worker-2")
    eventually(lambda: "ready." in log.read_text().rpartition("weirline: dbt's environment")[2])

    with laptop.changed({"dags/where_am_i.py": WHERE_AM_I}):
        seen = laptop.run("where-am-i").check().result("collect")
    machines = processes.machine(laptop.folder)
    assert {task["scratch"] for task in seen} == {f"{machines}/worker-{n}/tmp" for n in (1, 2)}
    for task in seen:
        assert task["uid"] != 0 and not task["dags_writable"]
        assert task["library"].startswith(str(laptop.folder / "airflow/plugins"))
        assert task["key"] != os.environ["AWS_ACCESS_KEY_ID"]
        assert task["zone"] != "UTC"


def test_a_second_up_keeps_the_stack_that_is_running(laptop):
    stack, scheduler = laptop.stack, laptop.pid("scheduler")
    assert json.loads(laptop.up("--json").stdout) == {
        "airflow_url": stack.airflow_url,
        "aws_endpoint": stack.aws_endpoint,
        "bucket": stack.bucket,
    }
    assert laptop.pid("scheduler") == scheduler

    # This `up` reads the emulator's own disk, and would sync if it found no pointer there.
    assert "The stack is already up\n" in laptop.up().stderr

    with laptop.changed():
        laptop.write({"dags/broken.py": "import airflow.no_such_dag_module"})
        refused = laptop.cli("up", check=False)
    assert refused.returncode == 2 and "broken.py" in refused.stderr
    assert laptop.pid("scheduler") == scheduler


def test_up_after_a_crash_loses_nothing_and_moves_off_ports_that_are_taken(laptop, run):
    laptop.cli("secret", "CRASH_TEST", feed="kept")
    before = (laptop.sql(QUOTES.format("dbt")), laptop.json("releases"), landed(laptop))
    ports = (urlsplit(laptop.stack.airflow_url).port, laptop.deployment.warehouse.port)
    # The scheduler and the triggerer are left as orphans.
    spared = {laptop.pid("scheduler"), laptop.pid("triggerer")}
    victims = everything_of(laptop)
    processes.end([p for p in victims if p.pid not in spared], signal.SIGKILL, grace=60)
    assert "weirline up" in laptop.cli("sql", "select 1", check=False).stderr

    with (
        socket.create_server(("127.0.0.1", ports[0])),
        socket.create_server(("127.0.0.1", ports[1])),
    ):
        laptop.up()
    assert not any(map(processes._lives, victims))
    with laptop.attached():
        assert laptop.deployment.warehouse.port != ports[1]
        assert (laptop.sql(QUOTES.format("dbt")), laptop.json("releases"), landed(laptop)) == before
        assert secret(laptop, "CRASH_TEST") == "kept"
    laptop.run("bitcoin-price").check()


def test_down_leaves_no_process_and_up_finds_the_data_without_a_deploy(laptop, run):
    before, password = laptop.sql(QUOTES.format("dbt")), laptop.stack.airflow_password
    at_hand = laptop.sync()
    with laptop.changed({"dbt/models/taken_back.sql": "select 1 as id"}):
        assert "holds its output" not in laptop.cli("down").stderr
    assert everything_of(laptop) == []
    assert not processes.machine(laptop.folder).exists()

    said = laptop.up().stderr
    assert "up to date" in said and password in said
    assert pointer.read(laptop.stack.bucket).live.release == at_hand
    assert laptop.sql(QUOTES.format("dbt")) == before
    with laptop.attached():
        assert "dbt.quote" in run.log("dbt")


def landed(laptop):
    pages = boto3.client("s3").get_paginator("list_objects_v2")
    found = pages.paginate(Bucket=laptop.stack.bucket, Prefix="landing/")
    return sorted(found.search("Contents[].[Key, ETag]"))


def secret(laptop, name):
    found = boto3.client("secretsmanager").get_secret_value(
        SecretId=f"{laptop.deployment.secrets_prefix}/variables/{name}"
    )
    return found["SecretString"]
