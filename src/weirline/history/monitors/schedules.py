"""When a DAG should have started, by its published schedule."""

from datetime import datetime
from functools import lru_cache
from math import inf
from zoneinfo import ZoneInfo

from weirline.history.monitors.layout import Schedule


def next_start(schedule: Schedule, after: float) -> float | None:
    """None if no clock starts it, and infinity once its end has come."""
    after = max(after, schedule.starts or 0)
    starts = [_next_firing(cron, zone, int(after) // 60 * 60) for cron, zone in schedule.crons]
    starts += [after + schedule.every] if schedule.every else []
    if schedule.ends and min(starts, default=after) > schedule.ends:
        return inf
    return min(starts, default=None)


@lru_cache(4096)
def _next_firing(cron: str, zone: str, after: int) -> float:
    from croniter import CroniterError, croniter  # Only a table that looks late needs this.

    try:
        return float(croniter(cron, datetime.fromtimestamp(after, ZoneInfo(zone))).get_next())
    except CroniterError:  # 30 February is a way to say never.
        return inf
