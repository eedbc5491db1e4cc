import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from weirline.aws import s3
from weirline.cli import target
from weirline.cli.history import history
from weirline.history import page
from weirline.history.keys import Try
from weirline.history.reader import Reader
from weirline.history.record import NodeRun, Record
from weirline.history.run_report import RunReport
from weirline.history.run_state import RunState
from weirline.history.writer import Writer

START = 1_800_000_000


def node(name, at=0.0, seconds=1.0, parents=(), kind="model", state="success", **more):
    parents = tuple(f"model.p.{parent}" for parent in parents)
    more = {"sql": f"select * from {name}_input", "started": START + at} | more
    return NodeRun(f"{kind}.p.{name}", name, state, seconds=seconds, parents=parents, **more)


@pytest.fixture
def store(bucket):
    """Store one try, as a job would."""

    def save(run, nodes, *, dag="shop", task="dbt", number=1, at=0, command="dbt build", **more):
        of = Try(dag, run, task, int((START + at) * 1000))
        writer = Writer(bucket, of, pytest.fail)
        writer.begin(of.started)
        passed = all(each.passed for each in nodes) and "error" not in more
        more = {"state": "success" if passed else "failed"} | more
        seconds = max([START + at, *(each.ended for each in nodes)]) - START - at
        writer.save(Record(of, number, command, seconds=seconds, nodes=tuple(nodes), **more))

    return save


@pytest.fixture
def airflow_says(bucket):
    """Store a run's state, as the scheduler would."""

    def save(run, state, tasks=None, *, at=100, created=-1):
        times = START + at, START + created, START + created
        for key, body in RunState("shop", run, state, *times, tasks or {}).objects().items():
            s3.put(bucket, key, body)

    return save


@pytest.fixture
def ask(bucket, monkeypatch):
    attached = SimpleNamespace(deployment=SimpleNamespace(bucket=bucket))
    monkeypatch.setattr(target, "attach", lambda env: attached)

    def invoke(*words):
        printed = CliRunner().invoke(history, words, catch_exceptions=False).stdout
        return json.loads(printed) if "--json" in words else printed

    return invoke


@pytest.fixture
def page_of(bucket):
    def render(run):
        reader = Reader(bucket)
        return page.page(RunReport.of(reader, *reader.runs(run)))

    return render
