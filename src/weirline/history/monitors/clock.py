"""Lengths of time in seconds, and the little of the calendar that the monitors need. All is UTC."""

from datetime import UTC, datetime, timedelta

from weirline.history import timing

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800


def is_weekend(at: float) -> bool:
    return int(at) // DAY % 7 in (2, 3)  # The first day of 1970 was a Thursday.


def turn_of_month(at: int) -> int | None:
    """1 on a month's last day, 2 and 3 on its first two, and otherwise None."""
    day = (datetime.fromtimestamp(at, UTC) + timedelta(1)).day
    return day if day <= 3 else None


def span(seconds: float) -> str:
    return timing.span(timedelta(seconds=seconds))


def minute(at: float) -> str:
    return f"{timing.clock(at)[:-3]} UTC"
