"""A run's data interval, as the variables that dbt gets."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from weirline.dbt.job import END, NO_INTERVAL, START, STARTS_AT_DATE


def variables(run: Any, timetable: Any) -> dict[str, str]:
    """In UTC. They come from the run alone and never from the clock, so a rerun gets the same.

    Airflow gives a bare schedule's runs an empty interval. Those get the last whole period of the
    schedule, or the one that starts at their date if `weirline run` was asked for that.
    """
    start, end = run.data_interval_start, run.data_interval_end
    if not start or start == end:
        date = run.logical_date or run.run_after
        timetable = getattr(timetable, "timetable", timetable)  # one that follows assets too
        if not (ticks := _ticks(timetable, date)):
            return {START: NO_INTERVAL, END: _text(date)}
        start, end = ticks[1:] if (run.conf or {}).get(STARTS_AT_DATE) else ticks[:2]
    return {START: _text(start), END: _text(end)}


def _ticks(timetable: Any, date: datetime) -> list[datetime]:
    """The schedule's last two times up to `date`, and its next."""
    from croniter import croniter

    if delta := getattr(timetable, "delta", None):
        return [date - delta, date, date + delta]
    past, coming = set(), []
    for cron in getattr(timetable, "timetables", [timetable]):
        if expression := getattr(cron, "expression", None):
            zone = ZoneInfo(cron.timezone) if isinstance(cron.timezone, str) else cron.timezone
            after = (date.replace(microsecond=0) + timedelta(milliseconds=500)).astimezone(zone)
            back = croniter(expression, after)
            past |= {back.get_prev(), back.get_prev()}
            coming.append(croniter(expression, after).get_next())
    return [datetime.fromtimestamp(at, UTC) for at in sorted(past)[-2:] + sorted(coming)[:1]]


def _text(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
