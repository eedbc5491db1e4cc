"""All that can be seen of a run that has ended."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

import pytest
import requests
from click.testing import CliRunner

from tests.fixtures import dag_runs
from tests.sequences.pipelines import LOG
from weirline.cli.history import history
from weirline.operate import rest


@dataclass(frozen=True)
class Task:
    id: str  # It changes when the task is cleared.
    state: str | None
    start: float | None
    end: float | None
    seconds: float | None


@dataclass(frozen=True)
class Screens:
    state: str
    tasks: dict
    events: list  # each as its asset's model, and when that was built
    log: list  # the warehouse's, oldest first
    history: list  # what --json gives
    printed: str  # and what the command prints without it
    page_state: str
    page_rows: list  # each as its node's name and state


class Onlooker:
    def __init__(self, laptop):
        self.laptop, stack = laptop, laptop.stack
        login = {"username": stack.airflow_user, "password": stack.airflow_password}
        token = requests.post(f"{stack.airflow_url}/auth/token", json=login, timeout=60).json()
        self.cookies = {"_token": token["access_token"]}

    def look(self, run):
        dag_id, run_id = run
        tasks = rest.pages(dag_runs.route(run) + "/taskInstances", "task_instances")
        events = rest.pages("/assets/events", "asset_events", source_run_id=run_id)
        page = self.page(run)
        rows = re.findall(r'class="name">([\w.]+).*\n<span class="state">([\w ]+)', page)
        return Screens(
            state=rest.call("GET", dag_runs.route(run))["state"],
            tasks={task["task_id"]: _task(task) for task in tasks},
            events=[
                (event["name"].removeprefix("dbt/"), _time(event["extra"]["built"]))
                for event in events
                if event["name"].startswith("dbt/")
            ],
            log=self.laptop.sql(f"select * from {LOG} where pipeline = '{dag_id}' order by noted"),
            history=json.loads(self.history("--run", run_id, "--json")),
            printed=self.history("--run", run_id),
            page_state=re.search(r"Result</dt><dd><b[^>]*>(\w+)", page)[1],
            page_rows=rows,
        )

    def page(self, run):
        path = "/".join(quote(name, safe="") for name in run)
        url = f"{self.laptop.stack.airflow_url}/dbt-run/{path}"
        reply = requests.get(url, cookies=self.cookies, timeout=120)
        assert reply.status_code == 200, reply.text
        return reply.text

    def history(self, *words):
        """In this process, since starting Python would take longer than the command."""
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.laptop.root)
            return CliRunner().invoke(history, words, catch_exceptions=False).stdout


def _task(task):
    times = _time(task["start_date"]), _time(task["end_date"]), task["duration"]
    return Task(task["id"], task["state"], *times)


def _time(text):
    return text and datetime.fromisoformat(text).timestamp()
