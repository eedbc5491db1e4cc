"""One look at the bucket: what the monitors knew, brought up to now.

The DAG, the command and the page all look in this way, so each gives the same answer. Whoever
stores the result does so only if nobody else has meanwhile, and nothing is lost if they do not.
"""

import gzip
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from pydantic import TypeAdapter

from weirline.aws import s3
from weirline.errors import WeirlineError
from weirline.history import keys
from weirline.history.monitors import causes, feed, summary, upkeep
from weirline.history.monitors.board import Board
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.layout import Layout
from weirline.history.monitors.memory import VERSION, Memory
from weirline.history.monitors.observing import observe
from weirline.history.monitors.staleness import Staleness
from weirline.history.record import Record

TRIES = 5


class Look:
    def __init__(self, bucket: str, layout: Layout, now: float) -> None:
        self._bucket, self.graph, self.now = bucket, Graph(layout), int(now)
        self.memory, self._etag = _load(bucket)
        records = feed.new_records(bucket, self.memory, self.now)
        # How many tries were new to it.
        self.taken = advance(self.memory, self.graph, records, feed.last_starts(bucket), self.now)

    def board(self) -> Board:
        return summary.board(self.memory, self.graph, self.now)

    def store(self) -> bool:
        """False if another look was stored first."""
        body = gzip.compress(_form().dump_json(self.memory, exclude_defaults=True), 1, mtime=0)
        return s3.put_if(self._bucket, keys.MONITORS, body, self._etag)


def advance(
    memory: Memory, graph: Graph, records: Iterable[Record], started: Mapping[str, float], now: int
) -> int:
    """`started` is when a run of each DAG last began. Return the number of records."""
    count = 0
    for record in records:
        observe(memory, graph, record)
        count += 1
    upkeep.follow_release(memory, graph, now)
    Staleness(memory, graph, started, now).judge()
    causes.follow(memory, graph, now)
    return count


def amend(bucket: str, layout: Layout, now: float, change: Callable[[Look], None]) -> Look:
    """Look, make a change, and store it. `change` may be called again on a later look."""
    for _ in range(TRIES):
        change(look := Look(bucket, layout, now))
        if look.store():
            return look
    raise WeirlineError("Others kept changing what the monitors remember. Try again.")


def _load(bucket: str) -> tuple[Memory, str | None]:
    if not (found := s3.get(bucket, keys.MONITORS)):
        return Memory(VERSION), None
    try:
        memory = _form().validate_json(gzip.decompress(found[0]))
    except (ValueError, OSError, EOFError):
        memory = None
    if not memory or memory.version > VERSION:
        raise WeirlineError(
            f"s3://{bucket}/{keys.MONITORS} is damaged, or a later weirline wrote it. Install that "
            "version, or delete the object: the monitors then learn again from history."
        )
    return memory, found[1]


@cache
def _form() -> TypeAdapter[Memory]:
    return TypeAdapter(Memory)
