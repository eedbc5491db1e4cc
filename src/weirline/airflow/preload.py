"""What the first task would wait for, done when an Airflow process starts."""

import json
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from weirline.airflow.published import settings
from weirline.errors import WeirlineError
from weirline.releases import layout

MODULES = (
    "airflow.providers.amazon.aws.hooks.base_aws",  # to read a variable from Secrets Manager
    "airflow.providers.standard.operators.python",
    "croniter",
    "weirline.airflow.following",
    "weirline.airflow.loading",
    "weirline.airflow.task_group",
    "weirline.dbt.run",
    "weirline.warm.calls",
)


@cache
def for_tasks() -> None:
    """Import what nearly every task needs, once, in the worker that forks them all."""
    for module in MODULES:
        import_module(module)
    with suppress(WeirlineError):  # the first reading builds the validators
        settings()


@cache
def for_triggers(dags: str) -> None:
    """The triggerer takes seconds, and 130 MB, to build its API when a trigger first asks it."""
    from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor

    run = TriggerRunnerSupervisor.run

    def ask_then_run(supervisor: Any) -> None:
        with suppress(Exception):  # nothing is published yet, or a trigger will meet it too
            if json.loads(Path(dags, layout.STANDBY).read_bytes())["triggers"]:
                supervisor.client.get("health")
        run(supervisor)

    TriggerRunnerSupervisor.run = ask_then_run  # type: ignore[method-assign,assignment]
