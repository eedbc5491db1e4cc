"""When a DAG runs, as far as its file shows."""

import re
from typing import Any
from zoneinfo import ZoneInfo

import pendulum
from airflow.sdk import DAG, Asset, AssetAlias, AssetAny

from weirline.airflow import internals

_DAY = pendulum.datetime(2000, 1, 1)  # from which an interval in months is measured


def describe(dag: DAG) -> dict[str, object]:
    """What `weirline cost` and `releases.schedules` need to know of when it runs."""
    timed = getattr(dag.timetable, "timetable", dag.timetable)  # it may wait for assets too
    tables = [each for each in getattr(timed, "timetables", [timed]) if hasattr(each, "expression")]
    every = getattr(timed, "delta", None)
    seconds = every and (_DAY + every - _DAY).total_seconds()
    awaited = getattr(dag.timetable, "asset_condition", None)
    sure = (task for task in dag.tasks if task.outlets and not _may_be_skipped(task))
    return {
        "id": dag.dag_id,
        "crons": [table.expression for table in tables],
        "every": seconds,
        "clock": _clock(timed, tables, seconds),
        **_lifetime(dag),
        "waits_for": list(filter(None, _names(awaited))),
        "started_by": _enough_alone(awaited),
        "emits": [name for task in dag.tasks for each in task.outlets for name in _names(each)],
        "always_emits": [a.name for task in sure for a in task.outlets if isinstance(a, Asset)],
    }


def _clock(timed: Any, tables: list[Any], every: float | None) -> dict[str, object]:
    """Its crons with their time zones, and its interval, as the monitors take them."""
    crons = [(table.expression, getattr(table, "timezone", None)) for table in tables]
    if type(timed).__module__.startswith("airflow.timetables."):
        # These are the timetables that Airflow 2 had, which show their fields only in this way.
        saved = timed.serialize()
        expressions = filter(None, saved.get("expressions", [saved.get("expression")]))
        crons = [(expression, saved["timezone"]) for expression in expressions]
        every = saved["delta"] if isinstance(saved.get("delta"), int | float) else None
    # A cron in a zone that has no name is left out, rather than expected at the wrong hour.
    named = [(cron, name) for cron, zone in crons if (name := _zone(zone))]
    return {"crons": named, "every": every, "is_timed": bool(crons or every)}


def _names(assets: Any) -> list[str]:
    parts = getattr(assets, "objects", None)
    return [n for part in parts for n in _names(part)] if parts else [getattr(assets, "name", "")]


def _enough_alone(assets: Any) -> list[str]:
    """The assets of a condition of which any one starts a run."""
    parts = getattr(assets, "objects", None)
    if not parts:
        return [] if isinstance(assets, AssetAlias) else list(filter(None, _names(assets)))
    # Airflow reads a list as an AND, even a list of one.
    is_any = isinstance(assets, AssetAny) or len(parts) == 1
    return [name for part in parts for name in _enough_alone(part)] if is_any else []


def _may_be_skipped(task: Any) -> bool:
    """Whether the DAG file shows a way for a good run to go by without this task."""
    before = task.get_flat_relatives(upstream=True)
    return any(getattr(each, "inherits_from_skipmixin", False) for each in before) or any(
        each.is_mapped
        or each.trigger_rule in ("one_failed", "all_failed", "all_skipped")
        or getattr(each, "soft_fail", False)
        or internals.has_pre_execute(each)
        for each in (task, *before)
    )


def _zone(zone: Any) -> str | None:
    """The name by which `zoneinfo` knows a time zone. An offset has one only in whole hours."""
    name = str(getattr(zone, "name", zone))
    if offset := re.fullmatch(r"([+-]\d\d):00", name):
        name = f"Etc/GMT{-int(offset[1]):+}"  # These names have the opposite sign.
    try:
        return ZoneInfo("UTC" if name.lower() == "utc" else name).key
    except (LookupError, ValueError, OSError):
        return None


def _lifetime(dag: DAG) -> dict[str, float | None]:
    """Its first and last moments, which its tasks' dates give where it has none.

    A start that has passed, or a date to the microsecond, may come from the clock. Those are left
    out, so that the same tree gives the same bundle tomorrow.
    """
    starts = min(filter(None, (each.start_date for each in (dag, *dag.tasks))), default=None)
    last = [task.end_date for task in dag.tasks]
    ends = dag.end_date or (max(filter(None, last)) if last and all(last) else None)
    dates = {"starts": starts if starts and starts > pendulum.now() else None, "ends": ends}
    return {
        name: at.timestamp() if at and not at.microsecond else None for name, at in dates.items()
    }
