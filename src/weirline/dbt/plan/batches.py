"""The window of time that a microbatch model owes its DAG run.

Once its table exists, dbt builds only the newest batches, so those that failed would be missing
from a green retry. The retry therefore builds the first try's whole window again. One call of dbt
has one window, so models that owe different ones are built by several calls, in waves.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from weirline.dbt.plan.project import Batching, Project


@dataclass(frozen=True)
class Wave:
    nodes: set[str]
    start: datetime | None = None  # None leaves the window to dbt


def usual_start(batching: Batching, now: datetime, is_incremental: bool) -> datetime:
    """Where dbt begins if it is given no window."""
    if not is_incremental:
        return batching.begin
    hour = now.replace(minute=0, second=0, microsecond=0)
    if batching.size == "hour":
        return hour - timedelta(hours=batching.lookback)
    if batching.size == "day":
        return hour.replace(hour=0) - timedelta(days=batching.lookback)
    if batching.size == "year":
        return datetime(now.year - batching.lookback, 1, 1)
    year, month = divmod(now.year * 12 + now.month - 1 - batching.lookback, 12)
    return datetime(year, month + 1, 1)


def waves(project: Project, nodes: Collection[str], owed: Mapping[str, datetime]) -> list[Wave]:
    """`owed` has the start of each window that is not the usual one.

    Each wave takes the window of a model that waits for no other with batches. It leaves for later
    the models with another window, and all that is built on them.
    """
    found: list[Wave] = []
    left = set(nodes)
    while batched := {id for id in left if project[id].batching}:
        first = min(batched - project.descendants(batched))
        start = owed.get(first)
        others = {id for id in batched if owed.get(id) != start}
        later = left & (others | project.descendants(others))
        found.append(Wave(left - later, start))
        left = later
    return found or [Wave(left)]
