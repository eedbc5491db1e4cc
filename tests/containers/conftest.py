import json
import logging
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.execution_time.context import OutletEventAccessors

from tests.fixtures import engines, image
from tests.fixtures.dbt import until
from weirline.airflow import published
from weirline.aws import s3
from weirline.config import Airflow
from weirline.containers import build_context
from weirline.deployment import VARIABLE
from weirline.releases import layout, pointer, publishing

DAY = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="session")
def entrypoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    build_context.write(folder, Airflow())
    return image.build(folder)


@pytest.fixture(params=["Docker", "Ecs", "Kubernetes"])
def engine(request, entrypoint, warehouse, tmp_path, monkeypatch):
    """A back end, and a worker whose stack has `fargate = true`."""
    made = getattr(engines, request.param)(tmp_path, entrypoint)
    stack = warehouse.deployment.model_copy(update={"fargate": engines.Ecs.STACK})
    for name, value in {VARIABLE: stack.model_dump_json(), **made.variables}.items():
        monkeypatch.setenv(name, value)
    yield made
    made.close()


@pytest.fixture
def sync(warehouse, tmp_path, monkeypatch):
    """Publish these models as a release, with the plans of any task groups."""
    monkeypatch.setattr(published, "folder", lambda: tmp_path)

    def sync(models, plans=None):
        graph = json.dumps({asked.key: asdict(plan) for asked, plan in plans or ()})
        release = layout.digest(repr(models).encode())
        index = {"release": release, "dags": "none", "graph": release, "models": len(models)}
        with zipfile.ZipFile(tmp_path / layout.release_file(release), "w") as archive:
            archive.writestr("dbt_project.yml", "{name: p, models: {+materialized: table}}")
            archive.writestr(layout.VARIABLES, "{}")
            for name, sql in models.items():
                archive.writestr(f"models/{name}.sql", sql)
        zipfile.ZipFile(tmp_path / layout.dags_file("none"), "w").close()
        (tmp_path / layout.graph_file(release)).write_text(graph)
        (tmp_path / layout.INDEX).write_text(json.dumps(index))
        publishing.sync(warehouse.bucket, tmp_path)
        (tmp_path / layout.POINTER).write_bytes(s3.get(warehouse.bucket, pointer.KEY)[0])
        return release

    return sync


class Try:
    """One try of a task, under way in a thread."""

    def __init__(self, threads, operator, run_id="r", number=1):
        self.operator, self.xcom, self.lines = operator, {}, []
        operator._cached_logger = SimpleNamespace(
            info=lambda *_: None, log=lambda _level, _, text: self.lines.append(text)
        )
        run = SimpleNamespace(dag_id="d", run_id=run_id, start_date=DAY, logical_date=DAY)
        run.data_interval_start, run.data_interval_end = DAY, DAY + timedelta(days=1)
        run.clear_number = 0
        ti = SimpleNamespace(task_id=operator.task_id, map_index=-1, try_number=number, max_tries=1)
        ti.xcom_push = self.xcom.__setitem__
        context = {"dag_run": run, "ti": ti, "outlet_events": OutletEventAccessors()}
        self.future = threads.submit(type(operator).execute.__wrapped__, operator, context)

    @property
    def log(self):
        return "\n".join(self.lines)

    def reach(self, gate):
        until(lambda: self.future.done() or gate.waiting(), 120)
        assert not self.future.done(), self.result()

    def result(self):
        return self.future.result(180)

    def failure(self):
        error = self.future.exception(180)
        assert error is not None
        return error


@pytest.fixture
def start(engine, caplog):
    """Start a task of this kind on the back end. Of a task group, start the driver."""
    caplog.set_level(logging.DEBUG, "weirline")
    tries = []

    def start(kind, *, run_id="r", number=1, **arguments):
        with DAG("d", default_args={"runner": engine.runner()}):
            if hasattr(kind, "verb"):
                operator = kind(task_id="t", **arguments)
            else:
                operator = kind(**arguments)["build"]
        tries.append(Try(threads, operator, run_id, number))
        return tries[-1]

    with ThreadPoolExecutor() as threads:
        yield start
        for each in tries:
            each.operator.on_kill()
