"""The tries that have ended since the monitors last looked."""

from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from weirline import threads
from weirline.aws import s3
from weirline.history import keys
from weirline.history.monitors.clock import MINUTE, WEEK
from weirline.history.monitors.memory import Memory
from weirline.history.reader import THREADS, Reader
from weirline.history.record import Record

LOOKBACK = 10 * WEEK  # for a first look
SETTLING = 5 * MINUTE  # A key may appear this long after the time that it bears.
EARLIER_TRIES = 2_000  # that a first look reads from before the feed began
_AT_ONCE = 200  # records in memory


def new_records(bucket: str, memory: Memory, now: int) -> Iterator[Record]:
    """Oldest first. `memory` is marked as having them once all are given."""
    reader, start = Reader(bucket), memory.read_to or (now - LOOKBACK) * 1000
    listed = list(s3.keys(bucket, keys.ENDED, keys.ended_from(start)))
    if not memory.read_to:
        yield from _read(reader, _before_the_feed(bucket, reader, start, listed))
    known = set(memory.read)
    yield from _read(reader, (key for key in listed if key not in known))
    memory.read_to = max(start, (now - SETTLING) * 1000)
    memory.read = [key for key in listed if key > keys.ended_from(memory.read_to)]


def last_starts(bucket: str) -> dict[str, float]:
    """When a run of each DAG last began."""
    return {
        unquote(item["Key"].removeprefix(keys.STARTED)): item["LastModified"].timestamp()
        for item in s3.listing(bucket, keys.STARTED)
    }


def _before_the_feed(bucket: str, reader: Reader, start: int, feed: list[str]) -> list[str]:
    """The records of a version that had no monitors, so that they need not learn from nothing."""
    end = min((int(key.rpartition("/")[2]) for key in feed[:_AT_ONCE]), default=keys.END_OF_TIME)
    older = s3.keys(bucket, keys.RECENT, keys.RECENT + keys.countdown(end - 1))
    runs = map(keys.run_of_recent, islice(older, EARLIER_TRIES))
    waiting = list(dict.fromkeys((run.run, run.dag) for run in runs if run.started > start))
    tries: list[keys.Try] = []
    while waiting and len(tries) < EARLIER_TRIES:
        some, waiting = waiting[:THREADS], waiting[THREADS:]
        for found in threads.each(lambda run: reader.tries_of_run(*run), some, THREADS):
            tries += (each for each in found if each.started < end)
    return [each.record for each in sorted(tries, key=lambda each: each.started)]


def _read(reader: Reader, wanted: Iterable[str]) -> Iterator[Record]:
    rest = iter(wanted)
    while some := list(islice(rest, _AT_ONCE)):
        yield from filter(None, threads.each(reader.record, some, THREADS))
