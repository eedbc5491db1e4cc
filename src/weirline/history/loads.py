"""A load as a record of history, if it runs for an Airflow task."""

import os
import time

from weirline.deployment import VARIABLE, Deployment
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
) -> None:
    # These are set for a task, and a warm process is given the task's variables.
    names = ("DAG_ID", "DAG_RUN_ID", "TASK_ID", "TRY_NUMBER")
    dag, run, task, number = (os.environ.get(f"AIRFLOW_CTX_{name}", "") for name in names)
    if not (dag and run and VARIABLE in os.environ):
        return
    if (index := os.environ.get("AIRFLOW_CTX_MAP_INDEX", "")).isdigit():
        task += f"[{index}]"
    started, seconds = round(time.time() - seconds, 3), round(seconds, 3)
    of = Try(dag, run, task, int(started * 1000))
    state = "error" if failed else "success"
    node = NodeRun(f"load.{table}", table, state, started, seconds, rows, message, load=load)
    writer = Writer(Deployment.current().bucket, of, say)
    writer.begin(of.started)
    writer.save(
        Record(of, int(number or 1), "load", "failed" if failed else state, seconds, nodes=(node,))
    )
