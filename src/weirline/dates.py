"""Dates and times as people type them: in a command, a DAG file or a run's conf."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from weirline.errors import BadInput


class Typed(NamedTuple):
    at: datetime  # in the zone that was asked for
    whole_day: bool  # no time was given, so `at` is that day's midnight

    @property
    def utc(self) -> datetime:
        """Naive, as the warehouse and dbt take it."""
        return self.at.astimezone(UTC).replace(tzinfo=None)


def parse(value: object, name: str, zone: tzinfo = UTC, now: datetime | None = None) -> Typed:
    """The year comes first, since 06/09 could be either month. With no offset it is in `zone`."""
    text = re.sub(r"\s*UTC$", "Z", str(value).strip().upper()).replace("/", "-")
    if text in ("TODAY", "YESTERDAY"):
        today = (now or datetime.now(UTC)).astimezone(zone).date()
        text = str(today - timedelta(days=text == "YESTERDAY"))
    text = re.sub(r"(?<=-)(\d)(?=[-T ]|$)", r"0\1", text)
    whole_day = len(text) <= len("2026-01-31")
    try:
        if whole_day:
            at = datetime.combine(date.fromisoformat(text), time())
        else:
            at = datetime.fromisoformat(text)
        at = at.replace(tzinfo=at.tzinfo or zone)
        return Typed(at.astimezone(UTC).astimezone(zone), whole_day)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{name} {str(value)!r:.60} is not a date. Put the year first, as in 2026-01-31, "
            "2026-01-31T14:05 or 2026-01-31T14:05+01:00, or say today or yesterday."
        ) from None
