"""What must hold whatever happened. Each check returns what it found wrong."""

import json
from collections import Counter
from contextlib import suppress
from datetime import datetime

import boto3
import psutil

from tests.chaos import application, loads
from tests.chaos.arena import EXTRA, GROUP, PARENTS, PIPELINE, WORKERS
from weirline.local import processes
from weirline.sources.landing import digest

TABLES = ("public.quote", "dbt.quote")
LATE = (f"dbt.{EXTRA}", "skipped")  # a sync added it after the run had taken its release
AIRFLOWS = ("xcom", "rendered_task_instance_fields", "log", "trigger", "asset_event")


def lost(arena, run_id=None):
    """Of the quotes in the landing, or of those that one run landed."""
    wanted = set(_landed(arena, digest(run_id) if run_id else ""))
    return [f"{t} lacks {quote}" for t in TABLES for quote in wanted - _stored(arena, t).keys()]


def unloaded(arena):
    """Of all that the three loads were given."""
    found = [wrong for name in arena.dropped for wrong in _batch(arena, loads.SOURCE, name)]
    found += [wrong for name in arena.command.given for wrong in _batch(arena, loads.BY_HAND, name)]
    table = loads.TABLES[loads.FUNCTION]
    numbers = {n for (n,) in _rows(arena, table, "n", "true")}
    return found + [
        f"{table} lacks {n}" for n in range(max(numbers, default=0)) if n not in numbers
    ]


def duplicated(arena):
    keys = dict.fromkeys(TABLES, "coin_id, last_updated")
    keys |= {f"dbt.{name}": "run_id" for name in (*PARENTS, EXTRA)}
    keys |= dict.fromkeys(loads.TABLES.values(), "batch, n") | {loads.TABLES[loads.FUNCTION]: "n"}
    found = [
        f"{table} repeats {row}"
        for table, key in keys.items()
        for row in _rows(arena, table, key, f"true group by {key} having count(*) > 1")
    ]
    # A function that is called twice in one run goes on counting, so its rows differ.
    table, often = loads.TABLES[loads.FUNCTION], f"true group by 1 having count(*) > {loads.ROWS}"
    return found + [f"{table} repeats {row}" for row in _rows(arena, table, "batch", often)]


def undone(arena, dag_id, run_id, green):
    """What a run that has just ended, or one of its green tasks, left undone."""
    tasks = dict(
        arena.metadata("select task_id, state from task_instance where run_id = %s", run_id)
    )
    found = [
        f"{task} is {state}"
        for task, state in tasks.items()
        if green and state not in ("success", "removed") and (task, state) != LATE
    ]
    if dag_id == PIPELINE and green:
        found += lost(arena, run_id) if any(_landed(arena, digest(run_id))) else ["none landed"]
    elif dag_id in loads.TABLES and green:
        found += _batch(arena, dag_id, run_id)
    elif dag_id == application.DAG_ID and green:
        found += arena.application.wrong(arena, run_id)
    elif dag_id == GROUP:
        claimed = {name for name in [*PARENTS, EXTRA] if tasks.get(f"dbt.{name}") == "success"}
        built = _rows(arena, "dbt.a", "version", "run_id = %s", run_id)
        if green and any(version in arena.with_extra for (version,) in built):
            claimed.add(EXTRA)
        versions = {
            name: _rows(arena, f"dbt.{name}", "version", "run_id = %s", run_id)
            for name in claimed | (set(PARENTS) if green else set())
        }
        versions |= {
            name: _rows(arena, f"dbt.{name}", "version", "true")
            for name in arena.steady
            if tasks.get(f"dbt.{name}") == "success"
        }
        found += [
            f"{name} has {len(rows)} rows" for name, rows in versions.items() if len(rows) != 1
        ]
        if len({row for rows in versions.values() for row in rows}) > 1:
            found.append(f"built from two releases: {versions}")
    return [f"{dag_id} {run_id}: {text}" for text in found]


def stuck(arena):
    waiting = (
        "select dag_id, run_id, task_id, state from task_instance where state is null "
        "or state not in ('success', 'failed', 'skipped', 'upstream_failed', 'removed')"
    )
    return [" ".join(map(str, task)) for task in arena.metadata(waiting)]


def left_over(arena):
    running, app = arena.on_workers(), arena.application
    sessions = "select state, query from pg_stat_activity where usename like 'IAMR:%'"
    disks = [processes.machine(arena.folder, name) for name in WORKERS]
    return [
        *map(_shown, running["task"] + running["job"]),
        *(f"session: {session}" for session in arena.rows(sessions)),
        *(f"source's session {id}" for id in (app.server.sessions() if app else ())),
        *(f"folder {path}" for disk in disks for path in disk.glob("tmp/weirline-scratch-*/*")),
    ]


def exposed(arena):
    """Where the API key, dbt's secret or a password for the warehouse can be read."""
    logs = [*(arena.folder / "airflow/logs").rglob("*.log"), *(arena.folder / "logs").iterdir()]
    places = {str(file): file.read_bytes() for file in logs} | dict(_objects(arena, ""))
    for table in AIRFLOWS:
        places[table] = repr(arena.metadata(f"select * from {table}")).encode()
    assert arena.logins.passwords, "no login was seen, so none could be looked for"
    hidden = [secret.encode() for secret in (*arena.planted.values(), *arena.logins.passwords)]
    return [
        f"a secret in {name}" for name, data in places.items() if any(s in data for s in hidden)
    ]


def _batch(arena, way, name):
    table = loads.TABLES[way]
    rows = _rows(arena, table, "n", "batch = %s", f"run {name}")
    return [f"{table} has {len(rows)} rows of {name}"] * (len(rows) < loads.ROWS)


def _objects(arena, prefix, part=""):
    s3, bucket = boto3.client("s3"), arena.deployment.bucket
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for key in (one["Key"] for one in page.get("Contents", []) if part in one["Key"]):
            yield key, s3.get_object(Bucket=bucket, Key=key)["Body"].read()


def _landed(arena, part):
    """Read without the product's parser."""
    for _, body in _objects(arena, "landing/live/", part):
        for coin in json.loads(body)["data"]:
            (quote,) = coin["quote"]
            at = datetime.fromisoformat(quote["last_updated"]).replace(tzinfo=None)
            yield coin["id"], at, quote["price"]


def _stored(arena, table):
    return Counter(_rows(arena, table, "coin_id, last_updated, price", "true"))


def _rows(arena, table, columns, where, *values):
    if arena.rows("select to_regclass(%s)", table) == [(None,)]:
        return []
    return arena.rows(f"select {columns} from {table} where {where}", *values)


def _shown(process):
    with suppress(psutil.Error):
        return f"process {process.pid}: {process.as_dict(['ppid', 'create_time', 'cmdline'])}"
    return f"process {process.pid}"
