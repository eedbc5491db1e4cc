"""The process that `up` leaves behind. It starts the stack, then keeps it running."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import boto3
import psutil

from weirline import config, venvs
from weirline.errors import BadInput, WeirlineError
from weirline.local import deploy, deploy_inputs, processes, state, tools, unprivileged
from weirline.local.cloud import Cloud
from weirline.local.mwaa import boot_files, components, metadata
from weirline.local.mwaa.mirror import Mirror
from weirline.progress import say
from weirline.quotes import market
from weirline.releases import bundle, publishing
from weirline.releases.mwaa_files import dbt_requirements

PAUSE = 0.5


class Stack:
    def __init__(self, root: Path, options: state.Options, inputs: str) -> None:
        # Not a `with`: a failure must not wait for an install that it has made pointless.
        pool = ThreadPoolExecutor()
        pool.submit(tools.cdk)
        wanted = dbt_requirements(config.load(root).environment(config.LOCAL).airflow)
        dbt = pool.submit(venvs.ensure, "dbt", wanted)
        folder = state.folder(root, options.live)
        database = pool.submit(lambda: metadata.start(folder, venvs.airflow()))
        deploy.clear_false_start(folder)
        say("Starting the AWS emulator and the warehouse")
        self.cloud = cloud = Cloud(root, options.live, options.environ).__enter__()
        reach = cloud.environment() | ({} if options.live else _start_market(folder))
        state.adopt(reach)
        deployment = deploy.deploy(cloud, inputs)
        # A deploy may be skipped, and even one that runs leaves an earlier sync or rollback live.
        publishing.sync(deployment.bucket, bundle.build(root, config.LOCAL))
        if not options.live:
            _store_market_key(deployment.secrets_prefix)

        workers = f", with {options.workers} Celery workers" if options.workers else ""
        say(f"Starting Airflow from what the deploy left{workers}")
        shared = state.make(cloud.folder / "airflow")
        files = boot_files.fetch(deployment.airflow_name, deployment.bucket, shared, dbt.result())
        self.mirror = Mirror(deployment.bucket, files.prefix, files.dags)
        self.mirror.update()
        self._parsing: list[psutil.Process] = []
        cloud.redshift.assume(components.ACCESS_KEY, files.role)
        self.airflow = components.LocalAirflow(folder, files, options, reach, database.result())
        url, password = self.airflow.url, self.airflow.password
        # MWAA's API, in the emulator, logs in with this.
        login = cloud.disk / "airflow.json"
        state.write(login, {"url": url, "user": components.USER, "password": password})
        unprivileged.give(login)
        self.airflow.start()
        self.running = state.Running(
            url, components.USER, password, cloud.endpoint, deployment.bucket, reach
        )

    def follow_bucket(self) -> None:
        """Airflow misses a change to a file that it is parsing, so tell it again afterwards."""
        if self.mirror.update():
            with suppress(psutil.Error):
                parser = processes.pid(self.cloud.folder, "dag-processor")
                self._parsing = psutil.Process(parser).children() if parser else []
        elif (busy := [p for p in self._parsing if p.is_running()]) != self._parsing:
            self._parsing = busy
            self.mirror.touch()


def _start_market(folder: Path) -> dict[str, str]:
    simulated = market.Market(port=processes.port(folder, "market"))
    simulated.start()
    return {state.MARKET_VARIABLE: simulated.url}


def _store_market_key(prefix: str) -> None:
    secrets = boto3.client("secretsmanager")
    with suppress(secrets.exceptions.ResourceExistsException):
        secrets.create_secret(Name=f"{prefix}/variables/API_KEY", SecretString=market.KEY)


def _keep(step: Callable[[], object], while_there: Path) -> None:
    """Repeat a step. What it depends on may be down for a moment."""
    while while_there.exists():
        try:
            step()
        except Exception:
            traceback.print_exc()
            time.sleep(5)
        time.sleep(PAUSE)


def main(folder: Path) -> None:
    os.umask(0o022)
    # Standard error is what `up` shows. The stand-in's own lines go elsewhere.
    os.dup2(os.open(processes.log(folder, "redshift"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    asked = state.read(folder / deploy_inputs.RECORD)
    try:
        stack = Stack(folder.parent.parent, state.Options(**asked["options"]), asked["inputs"])
    except (WeirlineError, OSError) as error:
        state.write(
            folder / "failed.json", {"text": str(error), "bad": isinstance(error, BadInput)}
        )
        return
    state.write(folder / "running.json", stack.running)
    trim = partial(processes.trim_logs, folder)
    with ThreadPoolExecutor() as pool:
        for step in (stack.cloud.revive, stack.airflow.revive, stack.follow_bucket, trim):
            pool.submit(_keep, step, folder / "running.json")
    # The project has been deleted, so no `down` could find this stack.
    processes.stop(folder, [""], grace=0)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception:
        traceback.print_exc()
    os._exit(1)
