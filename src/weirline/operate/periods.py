"""Which period of a DAG's schedule a typed date means."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import croniter

from weirline import dates
from weirline.errors import BadInput
from weirline.operate.rest import Json


@dataclass(frozen=True)
class Period:
    """A run's logical date and, where the timetable has intervals, the end of its interval."""

    start: datetime
    end: datetime | None


def period(text: str, dag: Json, now: datetime, name: str = "--date") -> Period:
    """The period of the scheduled run that covers `text`, for a DAG as Airflow details it.

    Left to itself, Airflow would give a run triggered for a date the interval before that date.
    """
    at, whole_day = dates.parse(text, name, _zone(dag["timezone"]), now)
    if at > now:
        raise BadInput(f"{at.isoformat()} is in the future. Give a date that has begun.")
    length = _interval_length(dag)
    schedule = dag["timetable_summary"] or ""
    if not croniter.is_valid(schedule):
        return Period(at, at + length if length else None)
    second = timedelta(seconds=1)
    start = croniter(schedule, at.replace(microsecond=0) - second).get_next(datetime)
    if start > now or not (start.date() == at.date() if whole_day else start == at):
        start = croniter(schedule, at).get_prev(datetime)
    return Period(start, croniter(schedule, start).get_next(datetime) if length else None)


def span(first: str, last: str, dag: Json, now: datetime) -> tuple[datetime, datetime]:
    """The dates of a backfill. It has all of the day `last`, and nothing that is yet to come."""
    if not dag["timetable_periodic"]:
        raise BadInput(f"{dag['dag_id']} has no schedule, so a range has no runs. Use --date.")
    end, whole_day = dates.parse(last, "--to", _zone(dag["timezone"]), now)
    end = min(end.replace(hour=23, minute=59, second=59) if whole_day else end, now)
    start = period(first, dag, now, "--from").start
    if dates.parse(first, "--from", _zone(dag["timezone"]), now).at > end:
        raise BadInput(f"--from {first} is after --to {last}.")
    if is_bare(dag):  # Airflow takes the period under way, which is empty to it, for ended
        end = min(end, period(now.isoformat(), dag, now).start - timedelta(seconds=1))
    if start > end:
        raise BadInput(f"No period since {first} has ended. --date runs the one under way.")
    return start, end


def is_bare(dag: Json) -> bool:
    """Whether it has a schedule whose runs Airflow gives an empty interval."""
    return dag["timetable_periodic"] and not _interval_length(dag)


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name or "UTC")
    except (ZoneInfoNotFoundError, ValueError):
        # Airflow names a fixed offset as FixedTimezone(3600, name="+01:00").
        offset = re.search(r"[+-]\d\d:\d\d", name or "")
        return (datetime.strptime(offset[0], "%z").tzinfo if offset else None) or UTC


def _interval_length(dag: Json) -> timedelta:
    start, end = (dag[f"next_dagrun_data_interval_{edge}"] for edge in ("start", "end"))
    if not (start and end):
        return timedelta()
    return datetime.fromisoformat(end) - datetime.fromisoformat(start)
