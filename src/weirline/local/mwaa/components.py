"""Real Airflow on the laptop: its components, their settings, and starting one that has died."""

import base64
import json
import secrets
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import requests

from weirline.local import processes, state, tools, unprivileged
from weirline.local.mwaa import machine, metadata
from weirline.local.mwaa.boot_files import Image
from weirline.local.redshift.postgres import Postgres
from weirline.progress import say

USER = "admin"
ACCESS_KEY = "ASIAWEIRLINEAIRFLOW0"
SLOTS = 4  # tasks at once on each worker
BROKER = "broker"


class LocalAirflow:
    """One Airflow in `folder`, whose tasks reach AWS by the variables in `aws`."""

    def __init__(
        self,
        folder: Path,
        image: Image,
        options: state.Options,
        aws: dict[str, str],
        database: Postgres | None = None,
    ) -> None:
        self._image, self._options, self._aws = image, options, aws
        self._folder = state.make(folder)
        self._shared = state.make(folder / "airflow")
        self._database = database or metadata.start(folder, image.venv)
        self._keys = _keys(self._shared / "keys.json")
        self._started: dict[str, subprocess.Popen[bytes]] = {}
        self._port = processes.port(folder, "airflow")
        self._broker_port = processes.port(folder, BROKER)
        self.url = f"http://127.0.0.1:{self._port}"
        self.password = self._keys["password"]
        # Airflow's log servers listen on every interface. The components share one folder of
        # task logs instead, as they share CloudWatch on MWAA.
        quiet = "--skip-serve-logs"
        worker = ["celery", "worker", quiet, "--without-mingle", "--without-gossip"]
        self._components = {
            "api-server": ("webserver", ["api-server"]),
            "dag-processor": ("scheduler", ["dag-processor"]),
            "scheduler": ("scheduler" if options.workers else "hybrid", ["scheduler", quiet]),
            "triggerer": ("scheduler", ["triggerer", quiet]),
            **{f"worker-{n + 1}": ("worker", worker) for n in range(options.workers)},
        }

    def start(self) -> None:
        """Return once every component works."""
        unprivileged.folder(self._shared / "logs")
        state.write(self._shared / "passwords.json", {USER: self.password})
        unprivileged.give(self._shared / "passwords.json")
        began = datetime.now(UTC)
        for name in [BROKER] * bool(self._options.workers) + list(self._components):
            self._start(name)
        processes.wait_until(lambda: self._healthy(began), self._folder, self._started)

    def revive(self) -> None:
        """Replace each component that has died, and all that it had started, as MWAA would."""
        self._database.start()
        for name, process in self._started.items():
            if (status := process.poll()) is not None:
                say(f"The {name} exited with status {status}. Starting it again")
                self._start(name)

    def stop(self) -> None:
        processes.stop(self._folder, self._started)
        for process in self._started.values():
            process.wait()
        self._database.stop()

    def _start(self, name: str) -> None:
        if name == BROKER:
            self._started[name] = self._start_broker()
            return
        kind, arguments = self._components[name]
        fixed = {
            **self._aws,
            **machine.variables(self._settings() | self._executor()),
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "MWAA_AIRFLOW_COMPONENT": kind,
            "WEIRLINE_DBT_VENV": str(self._image.dbt),
            **self._options.environ,
        }
        self._started[name] = machine.boot(self._folder, name, self._image, arguments, fixed)

    def _start_broker(self) -> subprocess.Popen[bytes]:
        home = machine.fresh_disk(self._folder, BROKER)
        (home / "broker.conf").write_text(
            f"bind 127.0.0.1\nport {self._broker_port}\nrequirepass {self._keys[BROKER]}\n"
            'save ""\nset-proc-title no\n'
        )
        command = unprivileged.command([str(tools.redis()), "broker.conf"], home)
        return processes.spawn(self._folder, BROKER, command, {}, home)

    def _settings(self) -> dict[str, str]:
        emulator_port = self._aws["AWS_ENDPOINT_URL"].rpartition(":")[2]
        return {
            "api.host": "127.0.0.1",
            "api.port": str(self._port),
            "api.base_url": self.url,
            "api.secret_key": self._keys["signing"],
            "api_auth.jwt_secret": self._keys["signing"],
            "core.dags_folder": str(self._image.dags),
            "core.plugins_folder": str(self._image.plugins),
            "core.execution_api_server_url": f"{self.url}/execution/",
            "core.fernet_key": self._keys["fernet"],
            "core.load_examples": "False",
            "core.parallelism": str(SLOTS * max(self._options.workers, 1)),
            "core.simple_auth_manager_users": f"{USER}:admin",
            "core.simple_auth_manager_passwords_file": str(self._shared / "passwords.json"),
            "database.sql_alchemy_conn": metadata.url(self._database),
            "execution_api.jwt_expiration_time": "86400",
            "logging.base_log_folder": str(self._shared / "logs"),
            "logging.colored_console_log": "False",
            # The UI asks a log server for a running task's log. Let it ask nobody else's.
            "logging.worker_log_server_port": emulator_port,
            "logging.trigger_log_server_port": emulator_port,
            "scheduler.use_job_schedule": str(self._options.schedule),
            # One busy API server stands in for MWAA's two or more.
            "workers.execution_api_timeout": "30",
            # It also starts later than the scheduler, whose first tasks must wait for it.
            "workers.execution_api_retries": "40",
            "workers.execution_api_retry_wait_max": "3",
            # Parse a file as soon as it changes, and seldom otherwise, to spare the battery.
            "dag_processor.refresh_interval": "2",
            "dag_processor.bundle_refresh_check_interval": "1",
            "dag_processor.min_file_process_interval": "300",
            "dag_processor.print_stats_interval": "0",
            # A laptop is stopped and put to sleep under its tasks, so notice lost ones sooner.
            "scheduler.task_instance_heartbeat_timeout": "60",
            "scheduler.orphaned_tasks_check_interval": "30",
            "scheduler.task_queued_timeout": "120",
            "scheduler.task_queued_timeout_check_interval": "15",
        }

    def _executor(self) -> dict[str, str]:
        if not self._options.workers:
            return {"core.executor": "LocalExecutor"}
        return {
            "core.executor": "CeleryExecutor",
            "celery.broker_url": f"redis://:{self._keys[BROKER]}@127.0.0.1:{self._broker_port}/0",
            "celery.result_backend": f"db+{metadata.url(self._database)}",
            "celery.worker_autoscale": f"{SLOTS},{SLOTS}",
            "celery.worker_enable_remote_control": "False",
            # By default Celery forks a process for each core whenever it sends or checks tasks.
            "celery.sync_parallelism": "1",
        }

    def _healthy(self, since: datetime) -> bool:
        """Heartbeats of the last `up` may still be fresh, so only newer ones count."""
        try:
            # The tasks' API spends seconds on its first request, which a task should not pay for.
            requests.get(f"{self.url}/execution/health", timeout=120)
            health = requests.get(f"{self.url}/api/v2/monitor/health", timeout=30).json()
        except requests.RequestException:
            return False
        parts = ("scheduler", "triggerer", "dag_processor")
        beats = [health[part][f"latest_{part}_heartbeat"] for part in parts]
        return all(beat and datetime.fromisoformat(beat) > since for beat in beats)


def _keys(file: Path) -> dict[str, str]:
    """Made once, so that the login and what Airflow has encrypted outlive `down`."""
    if not file.exists():
        fernet = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
        sizes = {"password": 8, BROKER: 16, "signing": 32}
        state.write(file, {"fernet": fernet} | {k: secrets.token_hex(n) for k, n in sizes.items()})
    return dict(json.loads(file.read_text()))
