import subprocess
import sys
import threading
from types import SimpleNamespace

from weirline.airflow import alerts
from weirline.airflow.alerts import Failure, compose

LOAD_PLUGIN = """
import sys
import airflow.sdk.plugins_manager
before = set(sys.modules)
import weirline.airflow.plugin
print(*sorted(set(sys.modules) - before))
"""
FORK = """
import os
from airflow.listeners.listener import get_listener_manager as core
from airflow.sdk.listener import get_listener_manager as sdk
core()
if os.fork() == 0:
    print("fork", core().has_listeners, sdk().has_listeners, flush=True)
    os._exit(0)
os.wait()
print("scheduler", core().has_listeners)
"""


def test_a_message_names_nodes_and_errors_first_and_ends_with_the_link():
    failures = [
        Failure("dbt.orders"),
        Failure("dbt.build", "a copy", {"failed": {"model.p.orders": "no such\ncolumn"}}),
        Failure("fetch[2]", "ValueError: <!channel>"),
    ]
    subject, message = compose("prod", "sh-op", "a+b:c", "timed_out", failures, "https://x.test/")
    assert subject == "[prod] sh-op failed"
    assert message.splitlines() == [
        "Run a+b:c of sh-op failed in prod. It ran for longer than its dagrun_timeout.",
        "",
        "Task dbt.build",
        "  model.p.orders: no such",
        "  column",
        "Task fetch[2]",
        "  ValueError: <!channel>",
        "Task dbt.orders",
        "  It left no error: see its log.",
        "",
        "https://x.test/dags/sh-op/runs/a%2Bb%3Ac",
    ]


def test_a_huge_failure_fits_the_limits_of_sns_and_slack():
    failures = [Failure(f"task{number}", "é" * 500) for number in range(1000)]
    subject, message = compose("prod", "é" * 250, "r", "task_failure", failures, "https://x.test")
    body, _, link = message.rpartition("\n")
    assert subject.isascii() and len(subject) < 100
    assert len(subject + body) < 3000
    assert "Failed tasks in all: 1000" in body
    assert link.endswith("/runs/r")


def test_the_scheduler_does_not_wait_for_sns_and_each_failure_is_sent_once(monkeypatch):
    answer, sent = threading.Event(), []
    monkeypatch.setattr(alerts, "_publish", lambda *alert: answer.wait(60) and sent.append(alert))
    for clear_number in (0, 0, 1):
        alerts.announce(SimpleNamespace(dag_id="d", run_id="r", clear_number=clear_number), "why")
    assert sent == []

    answer.set()
    alerts._sender.submit(int).result()
    assert sent == [("d", "r", "why")] * 2


def test_the_link_leads_to_the_ui_under_the_options_of_mwaas_image(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTION_API_SERVER_URL", "https://ui.example/execution")
    assert alerts._base_url() == "https://ui.example"
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://own.example")
    assert alerts._base_url() == "https://own.example"


def test_the_plugin_costs_a_task_no_import_of_weight(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    added = subprocess.check_output([sys.executable, "-c", LOAD_PLUGIN], text=True).split()
    others = [name for name in added if not name.startswith("weirline")]
    ours = ["weirline", "weirline.airflow"]
    ours += [f"weirline.airflow.{name}" for name in ("internals", "links", "plugin")]
    assert sorted(set(added) - set(others)) == ours
    assert all("listeners" in name or name.endswith(".operatorlink") for name in others), others


def test_only_the_scheduler_itself_has_a_listener_that_would_refuse_end_from_trigger(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "false")
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/shim.py").write_text("from weirline.airflow.plugin import WeirlinePlugin")
    said = subprocess.check_output([sys.executable, "-c", FORK, "scheduler"], text=True)
    assert said.splitlines()[-2:] == ["fork False True", "scheduler True"]
