"""Tell history what Airflow says of a run, each time that its state changes."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import boto3
from botocore.config import Config

from weirline.airflow import internals
from weirline.dbt.graph import FOLLOWERS
from weirline.deployment import Deployment
from weirline.history.run_state import ENDED, RunState, TaskState

log = logging.getLogger(__name__)
_sender = ThreadPoolExecutor(max_workers=1, thread_name_prefix="weirline-history")


def of(run: Any) -> RunState:
    """From Airflow's own object for the run."""
    state = getattr(run.state, "value", run.state)
    created = run.created_at.timestamp() if run.created_at else 0.0
    started = (run.start_date or run.queued_at or run.run_after).timestamp()
    rows = internals.tasks_of(run) if state in ENDED else []
    tasks = {_name(row): _task_state(row, sorted(upstream)) for row, upstream in rows}
    return RunState(run.dag_id, run.run_id, state, time.time(), created, started, tasks)


def store(run: Any) -> None:
    """In one of Airflow's transactions, which must neither wait for the bucket nor fail with it."""
    try:
        _sender.submit(_put, _client(), Deployment.current().bucket, of(run))
    except Exception:
        log.exception("The state of run %s of %s could not be read", run.run_id, run.dag_id)


@cache
def _client() -> Any:
    """Made by the caller, since the scheduler may fork while the other thread imports a module."""
    limits = Config(
        connect_timeout=5, read_timeout=10, retries={"mode": "standard", "max_attempts": 8}
    )
    return boto3.Session().client("s3", config=limits)


def _put(s3: Any, bucket: str, state: RunState) -> None:
    try:
        for key, body in state.objects().items():
            s3.put_object(Bucket=bucket, Key=key, Body=body)
    except Exception:
        log.exception("The state of run %s of %s could not be stored", state.run, state.dag)


def _name(row: internals.TaskRow) -> str:
    return row.task_id if row.map_index < 0 else f"{row.task_id}[{row.map_index}]"


def _task_state(row: internals.TaskRow, upstream: list[str]) -> TaskState:
    follows, ran = row.operator in FOLLOWERS, None
    # Airflow also gives times to a task that it never started.
    if row.state in ENDED and not follows and row.start_date and row.end_date:
        ran = (
            (row.start_date.timestamp(), row.end_date.timestamp())
            if row.start_date < row.end_date
            else None
        )
    return TaskState(row.state, row.try_number, upstream, ran, follows)
