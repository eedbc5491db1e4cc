"""Read a task's log from CloudWatch or Airflow, and find in it why the task failed."""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime

import boto3
from botocore.exceptions import ClientError

from weirline.config import LOCAL
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.operate import rest
from weirline.operate.rest import Json

LINES_SHOWN = 30
FOLLOWERS = ("DbtNode", "DbtVerdict")
# MWAA sends the end of a log to CloudWatch after the task's state has changed.
ARRIVAL_SECONDS = 15
POLL_SECONDS = 3


def text(task: Json) -> str:
    return "\n".join(line for record in _records(task) for line in _lines(record))


def why_failed(task: Json) -> str:
    """The exception that ended the task's last try, or else the end of its log."""
    try:
        records = _once_arrived(task)
    except (WeirlineError, ClientError, OSError) as error:
        return f"Its log could not be read ({error}). Open it in the Airflow UI."
    raised = [record for record in records if record.get("error_detail")]
    if raised:
        # Callbacks that fail afterwards are logged too.
        own = [record for record in raised if record["event"] == "Task failed with exception"]
        lines = _exception((own or raised)[-1]).splitlines()
        cut = ["(the task's log has the rest)"] if len(lines) > LINES_SHOWN else []
        return "\n".join(lines[:LINES_SHOWN] + cut)
    errors = [record for record in records if record.get("level") in ("error", "critical")]
    lines = [line for record in errors or records for line in _lines(record)]
    ending = [line for line in lines if not line.startswith("::")][-LINES_SHOWN // 3 :]
    if errors and task.get("operator") in FOLLOWERS:  # they end in the triggerer
        return "\n".join(_lines(errors[-1]))
    return "\n".join(["It ended with no exception, as when its process is killed.", *ending])


def _once_arrived(task: Json) -> list[Json]:
    records, late = _records(task), 0.0
    if task["end_date"] and Deployment.current().env != LOCAL:
        age = datetime.now(UTC) - datetime.fromisoformat(task["end_date"])
        late = ARRIVAL_SECONDS - max(age.total_seconds(), 0)
    while late > 0 and not any(record.get("error_detail") for record in records):
        time.sleep(POLL_SECONDS)
        records, late = _records(task), late - POLL_SECONDS
    return records


def _records(task: Json) -> list[Json]:
    """On MWAA, Airflow's route for logs may answer with nothing, and CloudWatch has them."""
    deployment = Deployment.current()
    if deployment.env != LOCAL:
        # The stream may not be there yet, or the caller may have no right to it.
        with suppress(ClientError):
            if records := _from_cloudwatch(deployment.airflow_name, task):
                return records
    return _from_airflow(task)


def _from_cloudwatch(environment: str, task: Json) -> list[Json]:
    names = ["dag_id={dag_id}", "run_id={dag_run_id}", "task_id={task_id}"]
    names += ["map_index={map_index}"] * (task["map_index"] >= 0) + ["attempt={try_number}.log"]
    stream = "/".join(names).format_map(task).replace(":", "_")
    listing = boto3.client("logs").get_paginator("filter_log_events")
    pages = listing.paginate(logGroupName=f"airflow-{environment}-Task", logStreamNames=[stream])
    return list(map(_parsed, pages.search("events[].message")))


def _parsed(message: str) -> Json:
    with suppress(ValueError):
        if isinstance(record := json.loads(message), dict) and "event" in record:
            return record
    return {"event": message}


def _from_airflow(task: Json) -> list[Json]:
    run = rest.route("dags", task["dag_id"], "dagRuns", task["dag_run_id"])
    path = run + rest.route("taskInstances", task["task_id"], "logs", task["try_number"])
    reply = rest.call("GET", path, {"map_index": task["map_index"], "full_content": True})
    return [line if isinstance(line, dict) else {"event": line} for line in reply["content"]]


def _lines(record: Json) -> list[str]:
    return [str(record["event"]), *([_exception(record)] if record.get("error_detail") else [])]


def _exception(record: Json) -> str:
    # The exception that was raised comes first, and its causes after it.
    raised = record["error_detail"][0]
    return f"{raised['exc_type']}: {raised['exc_value']}"
