"""What weirline adds to Airflow itself: alerts, the states of groups and runs, and three pages.

Every Airflow process loads this, each task's too, so the work is imported only when it is due.
"""

import logging
import os
import sys
from importlib import import_module
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import conf
from airflow.sdk.plugins_manager import AirflowPlugin

from weirline.airflow import internals
from weirline.airflow.links import (
    DOCS_PATH,
    MONITORS_PATH,
    RUN_PATH,
    DocsLink,
    MonitorsLink,
    RunLink,
)

# On an Airflow that weirline did not deploy there is no bucket, and no topic for alerts.
DEPLOYED = "AIRFLOW__WEIRLINE__DEPLOYMENT" in os.environ

log = logging.getLogger(__name__)


class _TaskListener:
    @hookimpl
    def on_task_instance_running(self, task_instance: Any) -> None:
        """A load learns of its task from such variables, and Airflow sets all but this one."""
        os.environ["AIRFLOW_CTX_MAP_INDEX"] = str(task_instance.map_index)

    @hookimpl
    def on_task_instance_failed(self, task_instance: Any, error: object) -> None:
        from weirline.airflow.alerts import note_error

        note_error(task_instance, error)


class _SchedulerListener:
    @hookimpl
    def on_dag_run_running(self, dag_run: Any) -> None:
        _store_state(dag_run)

    @hookimpl
    def on_dag_run_failed(self, dag_run: Any, msg: str) -> None:
        from weirline.airflow.alerts import announce

        _end(dag_run)
        if DEPLOYED:
            announce(dag_run, msg)

    @hookimpl
    def on_dag_run_success(self, dag_run: Any) -> None:
        _end(dag_run)


class _WebServerListener:
    """It hears of what is marked by hand. One request may mark hundreds of tasks."""

    @hookimpl
    def on_dag_run_failed(self, dag_run: Any) -> None:
        internals.before_commit(dag_run, _end)

    @hookimpl
    def on_dag_run_success(self, dag_run: Any) -> None:
        internals.before_commit(dag_run, _end)

    @hookimpl
    def on_task_instance_failed(self, task_instance: Any) -> None:
        from weirline.airflow.task_group import shown_states

        shown_states.forget_report(task_instance)
        internals.before_commit(task_instance.dag_run, _end)

    @hookimpl
    def on_task_instance_success(self, task_instance: Any) -> None:
        internals.before_commit(task_instance.dag_run, _end)


def _end(run: Any) -> None:
    from weirline.airflow.task_group import shown_states

    if run.state not in ("success", "failed"):  # A mark has set it going again.
        return
    try:
        shown_states.when_run_ends(run)
    except Exception:
        log.exception("The tasks of run %s of %s keep Airflow's times", run.run_id, run.dag_id)
    _store_state(run)


def _store_state(run: Any) -> None:
    if DEPLOYED and internals.is_tested():
        from weirline.airflow import run_states

        run_states.store(run)


_TASKS, _SCHEDULER, _WEB_SERVER = _TaskListener(), _SchedulerListener(), _WebServerListener()


def _site(name: str, module: str, path: str) -> dict[str, Any]:
    async def app(scope: Any, receive: Any, send: Any) -> None:
        await import_module(f"weirline.airflow.{module}").app(scope, receive, send)

    return {"name": name, "app": app, "url_prefix": path}


def _view(name: str, destination: str, href: str) -> dict[str, Any]:
    route = name.lower().replace(" ", "-")
    return {"name": name, "href": href, "url_route": route, "destination": destination}


# A page needs Airflow's check of who may see it, which is not public.
_HAS_PAGES = DEPLOYED and internals.is_tested()
_SITES = [
    _site("dbt docs", "docs", DOCS_PATH),
    _site("dbt run", "history_tab", RUN_PATH),
    _site("Data monitors", "monitors_page", MONITORS_PATH),
]
_VIEWS = [
    _view("dbt docs", "nav", f"{DOCS_PATH}/framed"),
    _view("dbt run", "dag_run", RUN_PATH + "/{DAG_ID}/{RUN_ID}"),
    _view("Data monitors", "nav", f"{MONITORS_PATH}/"),
]


class WeirlinePlugin(AirflowPlugin):
    name = "weirline"
    fastapi_apps = _SITES if _HAS_PAGES else []
    external_views = _VIEWS if _HAS_PAGES else []
    global_operator_extra_links = [DocsLink(), RunLink(), MonitorsLink()] if _HAS_PAGES else []

    @property
    def listeners(self) -> list[object]:  # type: ignore[override]
        """Airflow's core and its task SDK each load the plugin, and each keep listeners.

        While the core has any, it refuses every DAG that uses `end_from_trigger`. So it gets
        one in the scheduler and the web server alone, which parse no DAG file.
        """
        if not internals.is_tested():  # of all that they do, only the alert is public
            return [_SCHEDULER] if DEPLOYED and "scheduler" in sys.argv else []
        if internals.is_loaded_for_tasks(self):
            return [_TASKS]
        listeners = {"scheduler": _SCHEDULER, "api-server": _WEB_SERVER}
        return [listener for command, listener in listeners.items() if command in sys.argv]


if "scheduler" in sys.argv:
    # LocalExecutor's tasks are forks of the scheduler, and they do parse DAG files.
    internals.drop_listener_in_forks(_SCHEDULER)

if {"scheduler", "api-server"} & {*sys.argv}:
    internals.when_run_is_queued(_store_state)

if components := {"scheduler", "api-server", "triggerer"} & {*sys.argv}:
    from weirline.airflow.task_group import shown_states

    shown_states.set_up(components)

_RUNS_TASKS = os.environ.get("MWAA_AIRFLOW_COMPONENT") in ("worker", "hybrid")
if DEPLOYED and _RUNS_TASKS and {"worker", "scheduler"} & {*sys.argv}:
    from weirline.airflow import preload, standby

    standby.start(conf.get("core", "dags_folder"))
    preload.for_tasks()

if DEPLOYED and "triggerer" in sys.argv:
    from weirline.airflow import triggerer

    triggerer.speed_up(conf.get("core", "dags_folder"))
