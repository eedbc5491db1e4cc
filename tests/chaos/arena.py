"""A laptop stack on two Celery workers that keeps its DAGs running, for faults to be aimed at."""

import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import psutil
import requests

from tests.chaos import application, loads, mending
from tests.chaos.outside import Relay, fast_market
from tests.fixtures import databases
from tests.fixtures.laptop import Laptop
from weirline.local import control, processes, state
from weirline.local.mwaa import mirror
from weirline.local.redshift.postgres import Postgres
from weirline.project import init

PIPELINE, GROUP = "bitcoin-price", "models"
DAGS = {PIPELINE, GROUP, loads.SOURCE, loads.FUNCTION, "weirline-load"}
WORKERS = ("worker-1", "worker-2")
PARENTS = {"a": None, "b": "a", "c": "a", "d": "b"}
EXTRA = "e"  # a sync adds or removes this model
APPENDING = ("b", "d", EXTRA)  # they have no key, so running one twice doubles its row
DISK = "size=128m,mode=711"

DAG = """\
from datetime import timedelta

from airflow.sdk import DAG

from weirline.airflow import DbtTaskGroup

with DAG("models", default_args={"retries": 2, "retry_delay": timedelta(seconds=2)}):
    DbtTaskGroup(
        select="path:models/trail",
        env={"RUN": "{{ run_id }}", "DBT_ENV_SECRET_TOKEN": "{{ var.value.DBT_TOKEN }}"},
    )
"""
# Each run leaves a row in each model, which names the version of the project that built it.
MODEL = """\
{{{{ config(materialized='incremental', {key}pre_hook='select pg_sleep(0.4)') }}}}
select '{{{{ env_var("RUN", "") if execute }}}}'::varchar(64) as run_id, {version} as version
{source}
"""
# For `only_changed`: these change only with the version, so most runs must leave them alone.
STEADY = {
    "steady": "-- {{{{ ref('d') }}}}\nselect {version} as version",
    "steady_too": "select * from {{{{ ref('steady') }}}}",
}
TESTS = "models: [{name: a, columns: [{name: run_id, data_tests: [unique]}]}]"
# A lost task is noticed in seconds rather than minutes. Nothing of weirline's own is changed.
HASTE = {
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "5",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "60",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "5",
}


class Arena(Laptop):
    def __init__(self, root, only_changed):
        super().__init__(root)
        self.steady = STEADY if only_changed else {}
        self.version = 0
        self.with_extra = set()  # the versions that have that model
        self.own_disk = False
        self.mending = self.application = None
        self.command = loads.Command(root)
        self.dropped = []  # the source's files
        self.planted = {"API_KEY": secrets.token_hex(16), "DBT_TOKEN": secrets.token_hex(16)}
        self.s3 = Relay("s3", lambda: self._port("aws"))
        self.logins = Relay("logins", lambda: self._port("redshift"))
        self.market = fast_market()
        self.api = Relay("api", lambda: int(self.market.url.rpartition(":")[2]))

    def _port(self, name):
        return int((self.folder / f"{name}.port").read_text())

    @property
    def warehouse(self):
        return Postgres(next((self.folder / "redshift").glob("namespace-*")))

    def rows(self, sql, *values):
        """From the warehouse, as its superuser."""
        if not self.warehouse.socket_file.exists() or not self.alive(self.warehouse):
            self.sql("select 1")  # a login starts it again
        with self.warehouse.connect(self.deployment.warehouse.database) as connection:
            return connection.execute(sql, values or None).fetchall()

    def metadata(self, sql, *values):
        with Postgres(self.folder / "metadata").connect() as connection:
            return connection.execute(sql, values or None).fetchall()

    def alive(self, server):
        """The server's main process, if it takes connections."""
        with suppress(OSError, psutil.Error, ValueError, IndexError):
            lines = (server.data / "postmaster.pid").read_text().splitlines()
            process = psutil.Process(int(lines[0]))
            return process if lines[7].strip() == "ready" and process.status() != "zombie" else None
        return None

    def on_workers(self):
        """The workers' processes, by kind: a task, dbt or the loader at work, or one kept warm."""
        found = {"task": [], "job": [], "warm": []}
        disks = [processes.machine(self.folder, name) for name in WORKERS]
        warm = {pid.read_text() for disk in disks for pid in disk.glob("tmp/weirline-warm-*/*.pid")}
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                command = " ".join(process.info["cmdline"] or ())
                if f"{self.folder}/airflow/plugins/weirline/warm/boot.py" in command:
                    found["warm" if str(process.pid) in warm else "job"].append(process)
                elif command.startswith("airflow worker --"):
                    machine = Path(process.environ().get(processes.MARK, "/"))
                    found["task"] += [process] * (machine in disks)
        return found

    def write_models(self, extra):
        self.version += 1
        self.with_extra |= {self.version} if extra else set()
        (self.root / f"dbt/models/trail/{EXTRA}.sql").unlink(missing_ok=True)
        for name, parent in (PARENTS | ({EXTRA: "c"} if extra else {})).items():
            source = f"from {{{{ ref('{parent}') }}}} limit 1" if parent else ""
            key = "" if name in APPENDING else "unique_key='run_id', "
            text = MODEL.format(version=self.version, source=source, key=key)
            self.write({f"dbt/models/trail/{name}.sql": text})
        for name, sql in self.steady.items():
            text = "{{ config(materialized='table') }}\n" + sql.format(version=self.version)
            self.write({f"dbt/models/trail/{name}.sql": text})

    def unchanged(self):
        """How often a task's log says that a node was left as it was."""
        logs = (self.folder / "airflow/logs").rglob("*.log")
        return sum(log.read_bytes().count(b" is unchanged. ") for log in logs)

    def trigger(self, dag_id):
        """Start a run of a DAG, or the command `weirline load`, on new data."""
        stack, run_id = self.stack, secrets.token_hex(8)
        if dag_id == loads.BY_HAND:
            return self.command.start(run_id)
        if dag_id == loads.SOURCE:
            loads.drop(run_id)
            self.dropped.append(run_id)
        if dag_id == application.DAG_ID:
            self.application.begin(run_id)
        user = {"username": stack.airflow_user, "password": stack.airflow_password}
        token = requests.post(f"{stack.airflow_url}/auth/token", json=user).json()["access_token"]
        requests.post(
            f"{stack.airflow_url}/api/v2/dags/{dag_id}/dagRuns",
            json={"dag_run_id": run_id, "logical_date": None},
            headers={"Authorization": f"Bearer {token}"},
        ).raise_for_status()
        return run_id

    def state_of(self, dag_id, run_id):
        if dag_id == loads.BY_HAND:
            return self.command.state()
        return self.metadata("select state from dag_run where run_id = %s", run_id)[0][0]


def wait_for(condition, seconds):
    """The condition's first true value, or None."""
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found or None


@contextmanager
def opened(keep=None, only_changed=False, patches=True, test_first=False, database=False):
    """With `keep`, the project is made in that folder and left there, with its logs."""
    with ExitStack() as undo:
        folder = state.make(Path(keep or tempfile.mkdtemp(prefix="weirline-chaos-")).resolve())
        if not keep:
            undo.callback(mirror.remove, folder)
        arena = Arena(folder / "chaos", only_changed)
        for relay in (arena.s3, arena.logins, arena.api):
            undo.callback(relay.close)
        undo.callback(arena.market.stop)
        init.init(arena.root)
        for file in (arena.root / "dags").glob("*.py"):
            if file.name != "bitcoin_price.py":
                file.unlink()
        settings = (arena.root / "weirline.toml").read_text().replace("[1]", "[1, 52, 1027]")
        files = {"dags/models.py": DAG, "dags/fetch.py": loads.DAG, "dbt/models/trail/a.yml": TESTS}
        if only_changed:
            for name in ("dags/models.py", "dags/bitcoin_price.py"):
                text = files.get(name) or (arena.root / name).read_text()
                files[name] = text.replace("select=", "only_changed=True, select=")
        if test_first:
            files["dags/models.py"] = files["dags/models.py"].replace(
                "select=", "test_first=True, select="
            )
            files |= mending.FILES
            arena.mending = mending.Mending(arena)
        if database:
            arena.planted["PIN"] = secrets.token_hex(16)
            server = undo.enter_context(databases.started("postgres"))
            arena.application = application.Application(server, arena.planted["PIN"])
            undo.callback(arena.application.stop)
            settings += application.SETTINGS
        arena.write(files | {"weirline.toml": settings + loads.SETTINGS})
        arena.write_models(extra=False)
        undo.callback(control.down, arena.root)
        endpoints = {
            "AWS_ENDPOINT_URL_S3": arena.s3.url,
            "AWS_ENDPOINT_URL_REDSHIFT_SERVERLESS": arena.logins.url,
            state.MARKET_VARIABLE: arena.api.url,
        }
        environ = endpoints | HASTE | ({} if patches else {"WEIRLINE_PATCHES": "0"})
        control.up(arena.root, state.Options(workers=len(WORKERS), environ=environ))
        undo.enter_context(arena.attached())
        undo.callback(arena.command.stop)
        undo.enter_context(_small_disk(arena))
        for name, value in arena.planted.items():
            arena.cli("secret", name, feed=value)
        if database:
            arena.cli("secret", "app", "--connection", feed=arena.application.source.url)
            arena.planted["PASSWORD"] = databases.PASSWORD[-13:]
        parsed = "select distinct dag_id from serialized_dag"
        assert wait_for(lambda: DAGS.issubset(name for (name,) in arena.metadata(parsed)), 300)
        boto3.client("s3").create_bucket(Bucket=loads.DROP)  # before threads share the session
        yield arena


@contextmanager
def _small_disk(arena):
    """Move the machines' disks to a file system that can be filled. Only root on Linux can."""
    disks, aside = processes.machine(arena.folder), arena.root.parent / "disks"
    subprocess.run(["cp", "-a", disks, aside], check=True)
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", DISK, "tmpfs", disks], stderr=subprocess.DEVNULL
    )
    arena.own_disk = mounted.returncode == 0
    try:
        if arena.own_disk:
            subprocess.run(["cp", "-a", f"{aside}/.", disks], check=True)
            # The copies of their id files are not locked, and may be empty. They start again.
            running = arena.on_workers()
            for process in running["warm"] + running["job"]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        shutil.rmtree(aside)
        yield
    finally:
        if arena.own_disk:
            subprocess.run(["umount", "--lazy", disks], check=True)
