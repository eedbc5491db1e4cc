"""What nearly every task would import, imported once in the worker that forks them all."""

from contextlib import suppress
from functools import cache
from importlib import import_module

from weirline.airflow.published import settings
from weirline.errors import WeirlineError

MODULES = (
    "airflow.providers.amazon.aws.hooks.base_aws",  # to read a variable from Secrets Manager
    "airflow.providers.standard.operators.python",
    "croniter",
    "weirline.airflow.loading",
    "weirline.airflow.task_group.drawing",
    "weirline.airflow.task_group.following",
    "weirline.dbt.run",
    "weirline.warm.calls",
)


@cache
def for_tasks() -> None:
    for module in MODULES:
        import_module(module)
    with suppress(WeirlineError):  # the first reading builds the validators
        settings()
