"""What a cron schedule and a loading interval mean. All times are naive, in UTC."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, takewhile

from croniter import croniter

DAY = timedelta(days=1)
_SAMPLE_START = datetime(2024, 1, 1)


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def times(cron: str, start: datetime, end: datetime) -> list[datetime]:
    """When the schedule fires, from `start` up to, but not at, `end`."""
    return list(takewhile(lambda at: at < end, _firings(cron, start)))


def runs(cron: str, start: datetime, end: datetime) -> int:
    return len(times(cron, start, end))


def is_weekly(cron: str) -> bool:
    _, _, days, months, weekdays = croniter(cron).expressions
    return days == months == "*" and not {"#", "l"} & set(weekdays.lower())


def longest_wait(cron: str) -> timedelta:
    return max(_waits(cron))


def usual_wait(cron: str) -> timedelta:
    """The commonest wait between two runs, so that nights and weekends off do not count."""
    return _waits(cron).most_common(1)[0][0]


@cache
def _waits(cron: str) -> Counter[timedelta]:
    offsets, days = _offsets(cron), list(islice(_days(cron, _SAMPLE_START), 60))
    by_day = [later - earlier for earlier, later in pairwise(offsets)] * len(days)
    return Counter(by_day + [b - a + offsets[0] - offsets[-1] for a, b in pairwise(days)])


def ceiling(at: datetime, length: timedelta) -> datetime:
    """The first whole multiple of `length` at or after `at`."""
    return at + (datetime(1970, 1, 1) - at) % length


def load_due(landed: datetime, interval: timedelta | None) -> datetime:
    """When the warehouse wakes for what landed at this time."""
    return ceiling(landed, interval) if interval else landed


def loads(firings: Iterable[datetime], interval: timedelta | None) -> Iterator[datetime]:
    """The runs that wake the warehouse. The others only land."""
    due = None
    for at in firings:
        due = due or load_due(at, interval)
        if at >= due:
            yield at
            due = None


def _firings(cron: str, start: datetime) -> Iterator[datetime]:
    # croniter is slow at each step, so it finds the days and one day's times, not their product.
    for day in _days(cron, start):
        yield from (day + offset for offset in _offsets(cron) if day + offset >= start)


def _days(cron: str, start: datetime) -> Iterator[datetime]:
    date = croniter(cron).expressions[2:]  # also spells out "@hourly"
    return iter(croniter(" ".join(["0", "0", *date]), start - DAY).all_next(datetime))


@cache
def _offsets(cron: str) -> list[timedelta]:
    minute, hour = croniter(cron).expressions[:2]
    firings = croniter(f"{minute} {hour} * * *", _SAMPLE_START - timedelta(seconds=1))
    since_midnight = (at - _SAMPLE_START for at in firings.all_next(datetime))
    return list(takewhile(lambda offset: offset < DAY, since_midnight))
