"""Lengths of time in seconds, and the little of the calendar that the monitors need. All is UTC."""

from datetime import UTC, datetime, timedelta

from weirline.history import timing

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800


def is_weekend(at: float) -> bool:
    return int(at) // DAY % 7 in (2, 3)  # The first day of 1970 was a Thursday.


def is_month_later(earlier: int, later: int) -> bool:
    """Whether they are on the same day of two months, counted from either end."""
    if later - earlier < 27 * DAY:
        return False
    first, second = (datetime.fromtimestamp(at, UTC) for at in (earlier, later))
    are_last = (first + timedelta(1)).day == (second + timedelta(1)).day == 1
    return first.day == second.day or are_last


def span(seconds: float) -> str:
    return timing.span(timedelta(seconds=seconds))


def minute(at: float) -> str:
    return f"{timing.clock(at)[:-3]} UTC"
