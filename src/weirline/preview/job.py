"""A preview's process, in dbt's environment."""

import os
import tempfile
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import asdict
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from weirline.dbt.job import Profile
from weirline.dbt.worker import profile
from weirline.dbt.worker.patches import settings, speedups
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.preview.builds import Builder
from weirline.preview.compare import Comparison
from weirline.preview.driver import Driver
from weirline.preview.result import Preview
from weirline.preview.scratch import KEPT_SECONDS, Scratch, sweep
from weirline.progress import say
from weirline.warm import calls

HEARTBEAT = 10  # seconds between lines of progress in a long build

handle = calls.answer


def prepare() -> None:
    settings.install()
    speedups.install()


def preview(
    live: tuple[str, dict[str, str]],
    working: tuple[str, dict[str, str]],
    flags: list[str],
    seconds: float,
    keep: bool,
) -> dict[str, Any]:
    """Compare two versions of a project. Each is a folder and its variables."""
    warehouse = Deployment.current().warehouse
    driver = Driver(warehouse, seconds)
    settings.connect_with(driver.connect)
    scratch = Scratch(driver.query, seconds + keep * KEPT_SECONDS)
    outcome: Future[Preview] = Future()

    def work_through(work: Path) -> None:
        try:
            _configure(Path(working[0]), work)
            builder = Builder(warehouse.database, flags, _Heartbeat().beat)
            say("Parsing the live release and the working folder")
            old = builder.parse(Path(live[0]), live[1], "The live release")
            new = builder.parse(Path(working[0]), working[1], "The working folder")
            outcome.set_result(Comparison(old, new, builder, scratch, driver.query, say).run())
        except (BotoCoreError, ClientError) as error:
            outcome.set_exception(WeirlineError(f"AWS refused the preview: {error}"))
        except BaseException as error:
            outcome.set_exception(error)

    with tempfile.TemporaryDirectory(
        prefix="weirline-preview-", ignore_cleanup_errors=True
    ) as work:
        # In a thread, so that this one is free to stop it. dbt logs by this name.
        threading.Thread(None, work_through, "MainThread", [Path(work)], daemon=True).start()
        try:
            if not wait([outcome], seconds).done:
                raise WeirlineError(
                    f"The preview took over {seconds:g} seconds, so its queries were cancelled. "
                    "Give it longer with --timeout."
                )
            found = outcome.result()
        except BaseException:
            driver.stop()
            wait([outcome], 10)
            scratch.drop(driver.query_after_stop, say)
            raise
        finally:
            sweep(driver.query_after_stop)
    if keep:
        found.schemas = scratch.schemas
    else:
        scratch.drop(driver.query_after_stop, say)
    return asdict(found)


def _configure(project: Path, work: Path) -> None:
    """The caller's own settings for dbt would make it differ from Airflow's."""
    for name in [name for name in os.environ if name.startswith("DBT_")]:
        if not name.startswith("DBT_ENV_"):
            del os.environ[name]
    profile.install(Profile(), project, work)
    os.environ["DBT_TARGET_PATH"], os.environ["DBT_LOG_PATH"] = f"{work}/target", f"{work}/logs"
    os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"


class _Heartbeat:
    def __init__(self) -> None:
        self._nodes, self._said = 0, time.monotonic()

    def beat(self) -> None:
        self._nodes += 1
        if time.monotonic() - self._said > HEARTBEAT:
            self._said = time.monotonic()
            say(f"  {self._nodes:,} nodes have run")
