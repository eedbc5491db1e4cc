"""What a cron schedule means for a series of quotes."""

from datetime import timedelta

from weirline.sources.schedule import usual_wait

REPAIR = "0 3 * * *"

# The spacings that the history endpoint offers.
INTERVALS = {
    **{f"{count}m": timedelta(minutes=count) for count in (5, 10, 15, 30, 45)},
    **{f"{count}h": timedelta(hours=count) for count in (1, 2, 3, 4, 6, 12, 24)},
    **{f"{count}d": timedelta(days=count) for count in (7, 30)},
}


def step(cron: str) -> timedelta:
    """The usual wait between two runs, and at least the five minutes that history resolves."""
    return max(INTERVALS["5m"], usual_wait(cron))


def interval(cron: str) -> str:
    """The history endpoint's spacing that suits the schedule."""
    return [name for name, length in INTERVALS.items() if length <= step(cron)][-1]
