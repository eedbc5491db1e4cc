"""What the quotes' DAGs run. The work is done by `quotes.task_work`, in a warm process."""

import logging
from typing import Any

from airflow.sdk import Asset, Context, Variable
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from weirline.airflow.published import settings
from weirline.errors import BadInput
from weirline.warm import calls

# Emitted when quotes have reached dbt.quote. A URI with a scheme would have Airflow import boto3
# and more, in search of the scheme's provider, each time that a DAG file is parsed.
QUOTES = Asset("quotes")
_JOB = "weirline.quotes.task_work"

log = logging.getLogger(__name__)


def save_quote(dag_run: Any) -> dict[str, Any]:
    """CoinMarketCap → the landing in S3 → public.quote."""
    run = {"run_id": dag_run.run_id, "at": dag_run.run_after}
    return _do("save", **_api(), **run, scheduled=dag_run.run_type == "scheduled")


save_quote.warm_module = _JOB  # type: ignore[attr-defined]


def load_quotes(params: dict[str, Any]) -> dict[str, Any]:
    """Load what is waiting in the landing, or with `rebuild` all of it."""
    return _do("load", rebuild=bool(params.get("rebuild")))


def repair_quotes() -> dict[str, Any]:
    """Fill the recent holes in each coin's series."""
    return _do("repair", **_api())


def has_quotes() -> bool:
    """Whether a load has made public.quote. Until then there is nothing to build."""
    return bool(_do("look")["exists"])


def skip_unless_loaded(context: Context) -> None:
    """Leave the warehouse asleep if `load_every` had the task before only land its quotes."""
    for task_id in context["task"].upstream_task_ids:
        if (context["ti"].xcom_pull(task_ids=task_id) or {}).get("loaded") is False:
            raise AirflowSkipException("The quotes have landed, and wait for the next load.")


def _api() -> dict[str, Any]:
    quotes = settings().quotes
    if quotes is None:
        raise AirflowFailException("weirline.toml no longer has a [quotes] table.")
    return {"quotes": quotes.model_dump(), "key": Variable.get("API_KEY", default=None)}


def _do(action: str, **arguments: object) -> dict[str, Any]:
    try:
        return dict(calls.call(_JOB, action, log.info, **arguments))
    except BadInput as error:
        raise AirflowFailException(str(error)) from None
