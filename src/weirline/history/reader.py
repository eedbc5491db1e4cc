"""Answer questions from the bucket alone, in a number of calls that does not grow with history."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import unquote

from weirline import threads
from weirline.aws import s3
from weirline.history import keys
from weirline.history.record import FAILED, RUNNING, NodeRun, Record, unpack
from weirline.history.writer import DAY

MOST_RECORDS = 1000  # that one question reads of a task, or of earlier runs
THREADS = 10  # as many as a client has connections

_each = partial(threads.each, at_once=THREADS)


@dataclass(frozen=True)
class PastResult:
    """A node's result, with the try that it came from."""

    node: NodeRun
    record: Record

    @property
    def started(self) -> float:
        return self.node.started or self.record.of.started / 1000


@dataclass(frozen=True)
class PastRun:
    dag: str
    id: str
    records: tuple[Record, ...]  # newest first

    @property
    def entries(self) -> list[PastResult]:
        return last_tries(self.records)

    @property
    def latest(self) -> list[Record]:
        """Each task's last try, which may have run several commands."""
        last = {record.of.task: record.number for record in reversed(self.records)}
        return [record for record in self.records if record.number == last[record.of.task]]

    @property
    def state(self) -> str:
        """By its nodes, since one that failed may have been run again by another task."""
        ended_badly = any(entry.node.state in {*FAILED, "skipped"} for entry in self.entries)
        if ended_badly or any(record.error for record in self.latest):
            return "failed"
        return RUNNING if any(record.state == RUNNING for record in self.latest) else "success"

    @property
    def started(self) -> float:
        return min(record.of.started for record in self.records) / 1000

    @property
    def seconds(self) -> float:
        """For how long any of its tries was at work."""
        total = reached = 0.0
        for record in reversed(self.records):
            start = record.of.started / 1000
            total += max(0, start + record.seconds - max(start, reached))
            reached = max(reached, start + record.seconds)
        return total


class Reader:
    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        s3.client()  # made here, since threads may not make it

    def recent(self, limit: int, dag: str | None = None) -> list[PastRun]:
        """The newest runs. Those with a task for each model may fill MOST_RECORDS sooner."""
        listed = self._of_dag(dag, limit) if dag else self._of_all(limit)
        seen: dict[tuple[str, str], None] = {}  # a run is listed for each try, or each clearing
        for pair in listed:
            seen[pair] = None
            if len(seen) == limit:
                break
        wanted: list[str] = []
        for found in _each(lambda pair: self._keys_of_run(pair[1], pair[0]), seen):
            wanted += found
            if len(wanted) > MOST_RECORDS:
                break
        return _runs(self._records(wanted))

    def runs(self, run: str, dag: str | None = None) -> list[PastRun]:
        """The runs with this id. DAGs on one schedule share their ids."""
        return _runs(self._records(self._keys_of_run(run, dag)))

    def tries_of_run(self, run: str, dag: str) -> list[keys.Try]:
        return [keys.Try.of_record(key) for key in self._keys_of_run(run, dag)]

    def runs_since(self, of: keys.Try) -> set[str]:
        """That try's run, and each run of its DAG that has started or been cleared since."""
        found = {of.run}
        for dag, run in self._of_all(100):
            if (dag, run) == (of.dag, of.run):
                break
            if dag == of.dag:
                found.add(run)
        return found

    def tasks_of(self, name: str, dag: str | None = None) -> dict[tuple[str, str], int]:
        """Each DAG and task that has run a node, and the last day on which it did."""
        return {
            (each, task): day
            for each, index in self._indexes(dag)
            for known, days in index.items()
            if f".{known}.".lower() in f".{name}.".lower()  # an id holds the name
            for task, day in days.items()
        }

    def names(self) -> set[str]:
        return {name for _, index in self._indexes(None) for name in index}

    def node(self, name: str, limit: int, dag: str | None = None) -> list[PastResult]:
        """A node's newest results."""
        found: list[Record] = []
        for (each, task), day in self.tasks_of(name, dag).items():
            mine: list[Record] = []
            for record in self.tries(each, task, before=(day + 1) * DAY, batch=limit + 1):
                nodes = tuple(node for node in record.nodes if node.is_called(name))
                mine += [replace(record, nodes=nodes, artifacts={})] if nodes else []
                if len({kept.of.run for kept in mine}) == limit:
                    break
            found += mine
        entries = last_tries(sorted(found, key=lambda record: -record.of.started))
        return sorted(entries, key=lambda entry: -entry.started)[:limit]

    def markers(self, dag: str, task: str, before: int, page: int) -> Iterator[keys.Try]:
        """A task's tries that began before a time, newest first."""
        prefix = keys.of_task(dag, task)
        listed = s3.keys(self._bucket, prefix, prefix + keys.countdown(before - 1), page)
        return map(keys.Try.of_marker, islice(listed, MOST_RECORDS))

    def tries(self, dag: str, task: str, before: int, batch: int) -> Iterator[Record]:
        markers = self.markers(dag, task, before, page=5 * batch)
        while some := list(islice(markers, batch)):
            yield from self._records(each.record for each in some)

    def earlier(self, run: PastRun, limit: int) -> list[PastResult]:
        """The results of the runs before this one, newest first, for its longest tasks."""
        longest = sorted(run.latest, key=lambda record: -record.seconds)[: MOST_RECORDS // limit]

        def before(record: Record) -> list[str]:
            markers = self.markers(run.dag, record.of.task, record.of.started, page=2 * limit)
            return [each.record for each in islice((m for m in markers if m.run != run.id), limit)]

        wanted = {key for found in _each(before, longest) for key in found}
        return sorted(last_tries(self._records(wanted)), key=lambda entry: -entry.started)

    def with_sql(self, entries: Sequence[PastResult]) -> list[PastResult]:
        """The entries with the SQL and the parents that their records share."""
        names = list({entry.record.shared_sql for entry in entries if entry.record.shared_sql})
        shared: dict[str | None, Any] = dict(zip(names, _each(self.read, names), strict=True))

        def whole(entry: PastResult) -> PastResult:
            node = entry.node
            sql, parents = (shared.get(entry.record.shared_sql) or {}).get(node.id, (None, ()))
            return PastResult(
                replace(node, sql=node.sql or sql, parents=tuple(parents)), entry.record
            )

        return list(map(whole, entries))

    def record(self, key: str) -> Record | None:
        saved = self.read(key)
        return Record.from_json(saved) if saved else None

    def read(self, key: str) -> Any:
        found = s3.get(self._bucket, key)
        return found and unpack(found[0])

    def _of_all(self, limit: int) -> Iterator[tuple[str, str]]:
        return map(keys.run_of_recent, s3.keys(self._bucket, keys.RECENT, page=3 * limit))

    def _of_dag(self, dag: str, limit: int) -> Iterator[tuple[str, str]]:
        """The runs of its most recently run tasks."""
        ((_, index),) = self._indexes(dag)
        days = sorted((day, task) for tasks in index.values() for task, day in tasks.items())
        tasks = list(dict.fromkeys(task for _, task in reversed(days)))[:THREADS]

        def newest(task: str) -> list[keys.Try]:
            return list(islice(self.markers(dag, task, keys.END_OF_TIME, 3 * limit), 3 * limit))

        tries = (each for found in _each(newest, tasks) for each in found)
        return ((dag, each.run) for each in sorted(tries, key=lambda each: -each.started))

    def _indexes(self, dag: str | None) -> list[tuple[str, dict[str, dict[str, int]]]]:
        listed = [keys.index(dag)] if dag else list(s3.keys(self._bucket, keys.INDEXES))
        dags = (unquote(key.removeprefix(keys.INDEXES)) for key in listed)
        return [
            (each, index or {}) for each, index in zip(dags, _each(self.read, listed), strict=True)
        ]

    def _keys_of_run(self, run: str, dag: str | None) -> list[str]:
        return list(s3.keys(self._bucket, keys.of_run(run, dag)))

    def _records(self, wanted: Iterable[str]) -> list[Record]:
        found = filter(None, _each(self.record, wanted))
        return sorted(found, key=lambda record: -record.of.started)


def last_tries(records: Iterable[Record]) -> list[PastResult]:
    """Each node's result from the last try of a run that had it. `records` are newest first."""
    found: dict[tuple[str, ...], PastResult] = {}
    for record in records:
        for node in record.nodes:
            of, copy = record.of, record.of.task.partition("[")[2]  # of a mapped task
            found.setdefault((of.dag, of.run, copy, node.id), PastResult(node, record))
    return list(found.values())


def _runs(records: Iterable[Record]) -> list[PastRun]:
    grouped: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        grouped.setdefault((record.of.dag, record.of.run), []).append(record)
    return [PastRun(dag, run, tuple(found)) for (dag, run), found in grouped.items()]
