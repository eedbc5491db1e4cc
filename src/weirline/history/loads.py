"""A load as a record of history, if it runs for an Airflow task."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from weirline.deployment import VARIABLE, Deployment
from weirline.history.backfills import is_backfill
from weirline.history.change import Change
from weirline.history.keys import Try
from weirline.history.record import NodeRun, Record
from weirline.history.writer import Writer
from weirline.progress import say


def save(
    table: str,
    seconds: float,
    rows: int | None,
    message: str,
    *,
    failed: bool,
    load: int | None = None,
    change: Change | None = None,
) -> None:
    started, seconds = round(time.time() - seconds, 3), round(seconds, 3)
    if not (of := _try(started)):
        return
    state = "error" if failed else "success"
    node = NodeRun(f"load.{table}", table, state, started, seconds, rows, message, load=load)
    nodes = (replace(node, change=change and _in_this_run(change)),)
    writer = Writer(Deployment.current().bucket, of, say)
    writer.begin(of.started)
    writer.save(Record(of, _number(), "load", "failed" if failed else state, seconds, nodes=nodes))


def announce_idle(changes: Sequence[Change]) -> None:
    """Tell the monitors of tables whose source was looked at while the warehouse slept."""
    now = round(time.time(), 3)
    if not (changes and (of := _try(now))):
        return
    nodes = tuple(
        NodeRun(f"load.{each.table}", each.table, "unchanged", now, change=_in_this_run(each))
        for each in changes
    )
    writer = Writer(Deployment.current().bucket, of, say)
    writer.announce(Record(of, _number(), "load", "success", nodes=nodes))


def is_later_try() -> bool:
    return _number() > 1


def _context(name: str) -> str:
    """Airflow sets these for a task, and a warm process is given the task's variables."""
    return os.environ.get(f"AIRFLOW_CTX_{name}", "")


def _try(started: float) -> Try | None:
    dag, run, task = map(_context, ("DAG_ID", "DAG_RUN_ID", "TASK_ID"))
    if not (dag and run and VARIABLE in os.environ):
        return None
    if (index := _context("MAP_INDEX")).isdigit():
        task += f"[{index}]"
    return Try(dag, run, task, int(started * 1000))


def _number() -> int:
    return int(_context("TRY_NUMBER") or 1)


def _in_this_run(change: Change) -> Change:
    """The table's name is in lower case, and an ordinary load takes the intent of its run."""
    date = None
    with suppress(ValueError):  # A run that an asset started has no date.
        date = datetime.fromisoformat(_context("LOGICAL_DATE"))
    if not change.intent and is_backfill(_context("DAG_RUN_ID"), date):
        change = replace(change, intent="backfill")
    return replace(change, table=change.table.lower())
