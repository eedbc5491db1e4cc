"""Calling dbt, and passing on what it says."""

import os
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dbt import version
from dbt.cli import requires
from dbt.cli.main import dbtRunner
from dbt.clients import registry
from dbt.events import logging
from dbt.exceptions import UninstalledPackagesFoundError
from dbt.flags import get_flags
from dbt_common.events.contextvars import get_node_info

from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.worker import project, report, tuning
from weirline.dbt.worker.patch import around
from weirline.dbt.worker.plan import Plan
from weirline.errors import BadInput, WeirlineError

LEVELS = ("debug", "info", "warn", "error", "none")


def invoke(job: Job, folder: Path, work: Path, plan: Plan) -> bool:
    """Say whether dbt succeeded. A failure that is no node's is raised."""
    _settle(job)
    listeners: list[Callable[[Any], None]] = [_tell, plan.overhear]
    if job.command.verb in ("deps", "clean") and not job.writable:
        folder = project.writable_copy(folder, work)
        # `clean` removes this by default, and refuses a folder outside the project.
        os.environ["DBT_TARGET_PATH"] = str(folder / "target")
    outcome = _call(job.command, folder, listeners)
    if isinstance(outcome.exception, UninstalledPackagesFoundError) and not job.writable:
        # What an earlier task installed is gone, or on another worker.
        report.say("The project's packages are not installed. Installing them for this task.")
        folder = project.writable_copy(folder, work)
        outcome = _call(Command("deps", vars=job.command.vars), folder, listeners)
        if outcome.success:
            outcome = _call(job.command, folder, listeners)

    if plan.refusal:
        raise plan.refusal
    if error := outcome.exception:
        usage = type(error).__name__ == "DbtUsageException"
        raise (BadInput if usage else WeirlineError)(str(error) or repr(error))
    if isinstance(outcome.result, list):
        for line in outcome.result:
            report.send("output", report.scrub(line))
    for result in getattr(outcome.result, "results", ()):
        plan.record(result)
    if not outcome.success and not plan.failed:
        raise WeirlineError("\n".join(_last) or "Its log has the cause.")
    return bool(outcome.success)


def credentials(job: Job, folder: Path) -> Any:
    """What dbt would connect with, whatever flags chose it. dbt goes no further than that."""
    found = []

    @around(requires, "load_profile")
    def load(load_profile: Callable[..., Any], *arguments: Any) -> None:
        found.append(load_profile(*arguments).credentials)
        raise SystemExit

    _settle(job)
    _call(job.command, folder, [])
    return found[0] if found else None


def _settle(job: Job) -> None:
    logging.add_logger_to_manager = lambda _: None  # `_tell` takes the place of console and file
    version.get_latest_version = lambda *_: None  # it asks PyPI
    if hub := os.environ.get("DBT_PACKAGE_HUB_URL"):  # dbt reads this when it is imported
        registry.DEFAULT_REGISTRY_BASE_URL = hub
    os.environ["DBT_USE_COLORS"] = "false"
    os.environ.setdefault("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    wanted = job.artifacts is not None or job.command.verb == "docs generate"
    os.environ["DBT_WRITE_JSON"] = str(wanted)
    tuning.settle()


def _call(command: Command, folder: Path, listeners: list[Callable[[Any], None]]) -> Any:
    os.chdir(folder)
    os.environ["DBT_PROJECT_DIR"] = str(folder)
    return dbtRunner(callbacks=listeners).invoke(command.argv())


_last: deque[str] = deque(maxlen=3)


def _tell(event: Any) -> None:
    info, flags = event.info, get_flags()
    least = "error" if flags.QUIET else "debug" if flags.DEBUG else flags.LOG_LEVEL
    wanted = info.level in LEVELS[LEVELS.index(least) :] or info.name == "PrintEvent"
    # The error that ends a command is the job's result.
    if wanted and info.msg and info.name != "MainEncounteredError":
        about = getattr(event.data, "node_info", None)
        node = (about and about.unique_id) or get_node_info().get("unique_id")
        report.say(info.msg, info.level, node)
        _last.append(info.msg)
