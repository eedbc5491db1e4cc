"""What a job needs of dbt that no flag gives."""

import os
import threading
from collections.abc import Callable, Mapping
from multiprocessing import synchronize
from pathlib import Path
from typing import Any

from dbt import version
from dbt.adapters.redshift import connections
from dbt.adapters.sql import SQLAdapter
from dbt.cli import main, requires
from dbt.clients import registry
from dbt.deps.local import LocalPinnedPackage
from dbt.events import logging
from dbt.task.runnable import GraphRunnableTask
from dbt_common.exceptions import DbtDatabaseError

from weirline.dbt.worker.patches import around, speedups, swap


def install() -> None:
    swap(main, "load_dotenv", lambda *_, **__: None)  # it looks in every folder above the project
    swap(logging, "add_logger_to_manager", lambda _: None)  # a callback passes on what dbt says
    swap(version, "get_latest_version", lambda *_: None)  # it asks PyPI
    around(SQLAdapter, "create_schema", _create_schema)
    # dbt runs threads, but takes its locks from multiprocessing, which starts a helper process.
    swap(synchronize, "Lock", lambda ctx: threading.Lock())
    swap(synchronize, "RLock", lambda ctx: threading.RLock())


def use_variables(for_dbt_alone: Mapping[str, str]) -> None:
    """Give dbt this job's variables, which came after it was imported."""
    speedups.secrets.cache_clear()
    if hub := os.environ.get("DBT_PACKAGE_HUB_URL"):
        swap(registry, "DEFAULT_REGISTRY_BASE_URL", hub)
    around(requires, "get_env", lambda get_env: {**get_env(), **for_dbt_alone})


def find_local_packages_from(folder: Path) -> None:
    """For a copy of the project in `folder`, whose `local: ../common` would lead nowhere."""

    def resolve(package: Any, project: Any) -> str:
        return os.path.normpath(folder / Path(package.local).expanduser())

    swap(LocalPinnedPackage, "resolve_path", resolve)


def connect_with(connect: Callable[[], Any]) -> None:
    """For a driver that is not Redshift's own, and cancels its statements by itself."""
    swap(connections, "get_connection_method", lambda _: connect)
    swap(connections.RedshiftConnectionManager, "_get_backend_pid", staticmethod(lambda _: None))


def stop_at_credentials(found: Callable[[Any], None]) -> None:
    def load(load_profile: Callable[..., Any], *arguments: Any) -> None:
        found(load_profile(*arguments).credentials)
        raise SystemExit

    around(requires, "load_profile", load)


def stop_when_parsed(found: Callable[[Any], None]) -> None:
    def run(task: Any) -> None:
        found(task.manifest)
        raise SystemExit

    swap(GraphRunnableTask, "run", run)


def _create_schema(create: Callable[..., None], adapter: Any, relation: Any) -> None:
    try:
        create(adapter, relation)
    except DbtDatabaseError:  # IF NOT EXISTS fails when another job makes it at the same moment
        create(adapter, relation)
