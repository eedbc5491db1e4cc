"""What a cron schedule means for a series of quotes."""

from datetime import datetime, timedelta
from itertools import pairwise

from weirline.sources.cron_times import is_weekly, longest_wait, times, usual_wait

REPAIR = "0 3 * * *"

# The spacings that the history endpoint offers.
INTERVALS = {
    **{f"{count}m": timedelta(minutes=count) for count in (5, 10, 15, 30, 45)},
    **{f"{count}h": timedelta(hours=count) for count in (1, 2, 3, 4, 6, 12, 24)},
    **{f"{count}d": timedelta(days=count) for count in (7, 30)},
}
GAP = 1.5  # steps. Live quotes drift by a minute or two, so less than this is no hole.
MONDAY, WEEK = datetime(1970, 1, 5), timedelta(weeks=1)
_MOST_RESTS = 50


def step(cron: str) -> timedelta:
    """The usual wait between two runs, and at least the five minutes that history resolves."""
    return max(INTERVALS["5m"], usual_wait(cron))


def interval(cron: str) -> str:
    """The history endpoint's spacing that suits the schedule."""
    return [name for name, length in INTERVALS.items() if length <= step(cron)][-1]


def weekly(cron: str) -> tuple[int, list[tuple[int, int]]]:
    """For SQL, in seconds: the step, and the spans from Monday at 00:00 in which no run is due.

    A schedule that is not the same each week has only its longest wait, as the step.
    """
    length, week = int(step(cron).total_seconds()), int(WEEK.total_seconds())
    if longest_wait(cron) <= GAP * step(cron):
        return length, []
    due = [(at - MONDAY).total_seconds() for at in times(cron, MONDAY - WEEK, MONDAY + 2 * WEEK)]
    spans = [(a + length, b) for a, b in pairwise(due) if b - a > GAP * length]
    rests = [(int(max(a, 0)), int(min(b, week))) for a, b in spans if a < week and b > 0]
    if len(rests) > _MOST_RESTS or not is_weekly(cron):
        return int(longest_wait(cron).total_seconds()), []
    return length, rests


def dbt_variables(cron: str) -> dict[str, str]:
    """What the model fct_gap reads."""
    length, rests = weekly(cron)
    spans = " ".join(f"{start}-{end}" for start, end in rests)
    return {"QUOTE_INTERVAL_SECONDS": str(length), "QUOTE_RESTS": spans}
