"""The laptop stack, and a second Airflow for each peer, on the same warehouse."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import psutil
import requests

from bench import dags, meter, projects
from weirline import shipped, venvs
from weirline.cli import target
from weirline.dbt.job import THREADS
from weirline.local import control, processes, state, unprivileged
from weirline.local.mwaa import components, mirror
from weirline.local.mwaa.boot_files import Image
from weirline.local.redshift.postgres import Postgres
from weirline.project import init
from weirline.warehouse import login

PATIENCE = 1800
ENDED = "select state, end_date - start_date from dag_run where run_id = %s and end_date notnull"
SETTLE = 0.5  # seconds after a run, in which work that it left to the background is still counted


class Failed(Exception):
    """A side did not do the work, so there is nothing to compare."""


@dataclass(frozen=True)
class Side:
    """One DAG in one Airflow."""

    name: str
    dag_id: str
    schema: str
    url: str
    password: str
    home: Path  # of this Airflow
    own: list[Path]  # where its processes and its database work
    shared: list[Path]  # the warehouse and the AWS emulator, which count for whoever is running

    def _metadata(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with Postgres(self.home / "metadata").connect() as connection:
            return connection.execute(sql, values).fetchall()

    def wait_until_parsed(self) -> None:
        deadline = time.monotonic() + 300
        while not self._metadata("select 1 from serialized_dag where dag_id = %s", self.dag_id):
            if errors := self._metadata("select stacktrace from import_error"):
                raise Failed(f"{self.name}'s DAG does not import:\n{errors[0][0]}")
            if time.monotonic() > deadline:
                raise Failed(f"Airflow did not find {self.name}'s DAG.")
            time.sleep(0.5)

    def reboot(self) -> None:
        """Have the stack replace each of Airflow's machines. A peer's are new in every case."""
        names = ["api-server", "dag-processor", "scheduler", "triggerer"]
        for name in names:
            processes.kill(self.home, name)
        while not all(processes.pid(self.home, name) for name in names):
            time.sleep(0.5)
        meter.wait_until_idle()
        requests.get(f"{self.url}/execution/health").raise_for_status()  # as `up` does

    def run(self) -> meter.Sample:
        """Wall time is the run's own duration, without the wait for the scheduler to notice it."""
        run_id = uuid.uuid4().hex
        user = {"username": components.USER, "password": self.password}
        token = requests.post(f"{self.url}/auth/token", json=user).json()["access_token"]
        before = meter.cpu(self.own + self.shared)
        requests.post(
            f"{self.url}/api/v2/dags/{self.dag_id}/dagRuns",
            json={"dag_run_id": run_id, "logical_date": None},
            headers={"Authorization": f"Bearer {token}"},
        ).raise_for_status()
        deadline = time.monotonic() + PATIENCE
        with Postgres(self.home / "metadata").connect() as connection:
            while not (found := connection.execute(ENDED, [run_id]).fetchone()):
                if time.monotonic() > deadline:
                    raise Failed(f"{self.name} did not finish.")
                time.sleep(0.1)
        time.sleep(SETTLE)
        used = meter.cpu(self.own + self.shared) - before
        unfinished = "select task_id from task_instance where run_id = %s and state <> 'success'"
        if (tasks := self._metadata(unfinished, run_id)) or found[0] != "success":
            logs = sorted((self.home / "airflow/logs").glob(f"*/*{run_id}/*{tasks[0][0]}/*"))
            text = logs[0].read_text()[-3000:] if logs else ""
            raise Failed(f"{self.name} failed in {tasks[0][0]}:\n{text}")
        return meter.Sample(found[1].total_seconds(), used)

    def task_ids(self) -> set[str]:
        ran = self._metadata("select task_id from task_instance where dag_id = %s", self.dag_id)
        return {id for (id,) in ran}


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "project"
        self.stack = state.folder(self.root)
        self.workers: int | None = None
        self.shared = [self.stack / name for name in ("redshift", "machines/aws")]
        self.shared.append(self.stack / "machines/supervisor")
        init.init(self.root)

    def publish(self, files: Mapping[str, str], workers: int = 0) -> None:
        """Make these the project's only DAG and dbt files, and have the stack run them."""
        for name in ("dags", "dbt"):
            shutil.rmtree(self.root / name)
        projects.write(self.root, dict(files))
        if workers == self.workers:
            self.cli("sync")
        else:
            control.up(self.root, state.Options(workers=workers))
            self.workers = workers
        os.chdir(self.root)
        self.deployment = target.attach("local").deployment
        os.chdir("/")
        # As Airflow's role, so that every side is the same warehouse user.
        os.environ["AWS_ACCESS_KEY_ID"] = components.ACCESS_KEY
        boto3.setup_default_session()

    def ready(self) -> None:
        """Have the stack up, for a case that needs only its warehouse."""
        if self.workers is None:
            files = {f"dbt/{path}": text for path, text in projects.generate(0, 1, 0).items()}
            self.publish(files | {"dags/ours.py": dags.weirline("idle", "DbtTaskGroup")})

    def cli(self, *arguments: str) -> None:
        _check([sys.executable, "-m", "weirline", *arguments], cwd=self.root)

    def admin(self, sql: str) -> list[tuple[Any, ...]]:
        (server,) = (self.stack / "redshift").glob("namespace-*")
        with Postgres(server).connect(self.deployment.warehouse.database) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def ours(self, dag_id: str) -> Side:
        running = state.running(self.root)
        assert running
        shared = set(self.shared)
        machines = [path for path in (self.stack / "machines").iterdir() if path not in shared]
        own = [*machines, self.stack / "metadata"]
        reach = (running.airflow_url, running.airflow_password)
        return Side("weirline", dag_id, "dbt", *reach, self.stack, own, self.shared)

    def peer_project(self, name: str, files: Mapping[str, str], venv: Path) -> Path:
        """A writable dbt project with a password profile, parsed once, as its CI would leave it."""
        warehouse, user = self.deployment.warehouse, login.credentials(self.deployment.warehouse)
        output = {"type": "redshift", "host": warehouse.host, "port": warehouse.port}
        output |= {"user": user.user, "password": user.password, "dbname": warehouse.database}
        output |= {"schema": name, "threads": THREADS, "sslmode": "verify-full"}
        profile = {projects.NAME: {"target": "bench", "outputs": {"bench": output}}}
        folder = self.folder / "dbt" / name
        shutil.rmtree(folder, ignore_errors=True)
        projects.write(folder, {**files, "profiles.yml": json.dumps(profile)})
        _check([venv / "bin/dbt", "parse", "--no-send-anonymous-usage-stats"], cwd=folder)
        for path in (folder, *folder.rglob("*")):
            unprivileged.give(path)
        return folder

    @contextmanager
    def peer(
        self, venv: Path, texts: Mapping[str, str], environ: dict[str, str], secrets: bool = False
    ) -> Iterator[list[Side]]:
        """An Airflow set up as the stack's is, without weirline, and a side for each DAG."""
        running = state.running(self.root)
        assert running
        found = boto3.client("mwaa").get_environment(Name=self.deployment.airflow_name)
        options = {
            key: value
            for key, value in found["Environment"]["AirflowConfigurationOptions"].items()
            if secrets or "secrets" not in key
        }
        home = state.make(Path(tempfile.mkdtemp(dir=self.folder)))
        files = {f"dags/{name}.py": text for name, text in texts.items()} | {"plugins/none": ""}
        projects.write(home, files)
        image = Image(venv, home / "dags", home / "plugins", options=options)
        asked = state.Options(workers=self.workers or 0, environ=environ)
        other = components.LocalAirflow(home, image, asked, running.environment)
        try:
            other.start()
            reach = (other.url, other.password, home, [home], self.shared)
            yield [Side(name, name, name, *reach) for name in texts]
        finally:
            other.stop()


@contextmanager
def started() -> Iterator[Rig]:
    folder = state.make(Path(tempfile.mkdtemp(prefix="weirline-bench-")).resolve())
    rig = Rig(folder)
    try:
        yield rig
    finally:
        control.down(rig.root)
        for process in meter.members([folder]):
            with suppress(psutil.Error):
                process.kill()
        mirror.remove(folder)


def environment(peer: str) -> Path:
    """Airflow at MWAA's pins, with the peer and the same dbt beside it."""
    return venvs.ensure(peer, shipped.path(f"bench/requirements/{peer}.txt").read_text())


def _check(command: list[Any], cwd: Path) -> None:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
