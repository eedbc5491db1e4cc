"""Answer questions from the bucket alone, in a number of calls that does not grow with history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import unquote

from weirline import threads
from weirline.aws import s3
from weirline.history import keys
from weirline.history.record import NodeRun, Record, unpack
from weirline.history.run_state import RunState
from weirline.history.runs import PastResult, PastRun, last_tries
from weirline.history.writer import DAY

MOST_RECORDS = 1000  # that one question reads of a task, or of earlier runs
THREADS = 10  # as many as a client has connections

_each = partial(threads.each, at_once=THREADS)


class Reader:
    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        s3.client()  # made here, since threads may not make it

    def recent(self, limit: int, dag: str | None = None) -> list[PastRun]:
        """The newest runs. Those with a task for each model may fill MOST_RECORDS sooner."""
        listed = self._of_dag(dag, limit) if dag else self._of_all(limit)
        seen: dict[tuple[str, str], None] = {}  # a run is listed for each try, or each clearing
        for each in listed:
            seen[each.dag, each.run] = None
            if len(seen) == limit:
                break
        wanted: list[str] = []
        for found in _each(lambda pair: self._keys_of_run(pair[1], pair[0]), seen):
            wanted += found
            if len(wanted) > MOST_RECORDS:
                break
        return self._runs(wanted)

    def runs(self, run: str, dag: str | None = None) -> list[PastRun]:
        """The runs with this id. DAGs on one schedule share their ids."""
        return self._runs(self._keys_of_run(run, dag))

    def run(self, known: RunState) -> PastRun:
        """A run of which Airflow has just been asked."""
        tries = self.tries_of_run(known.run, known.dag)
        return _run(known.dag, known.run, self._records(each.record for each in tries), known)

    def tries_of_run(self, run: str, dag: str) -> list[keys.Try]:
        listed = map(keys.Try.of_record, self._keys_of_run(run, dag))
        return [each for each in listed if each.task != keys.WHOLE_RUN]

    def runs_since(self, of: keys.Try) -> set[str]:
        """That try's run, and each run of its DAG that has started or been cleared since."""
        found = {of.run}
        for start in (start for start in self._of_all(100) if start.dag == of.dag):
            if start.run == of.run and start.started <= of.started:
                break
            found.add(start.run)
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
        found: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for (each, task), day in self.tasks_of(name, dag).items():
            tries = self.tries(each, task, before=(day + 1) * DAY, batch=limit + 1)
            runs: set[str] = set()
            for record in tries:
                if len(runs) == limit and record.of.run not in runs:
                    break
                # A try that lacks the node may have ended its failure.
                nodes = tuple(node for node in record.results if node.is_called(name))
                found[each, record.of.run].append(replace(record, nodes=nodes, artifacts={}))
                runs.update([record.of.run] if nodes else ())
        found = {run: records for run, records in found.items() if any(r.nodes for r in records)}
        states = _each(lambda run: self._state(*run), found)
        past = (_run(*run, found[run], state) for run, state in zip(found, states, strict=True))
        entries = (entry for run in past for entry in run.entries)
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

    def earlier(
        self, entries: Sequence[PastResult], limit: int
    ) -> dict[tuple[str, str], list[NodeRun]]:
        """By each entry's key, its results in the `limit` runs of its task before, newest first.

        The entries are of one run. Of very many tries, only the longest are looked up.
        """
        tries = {entry.record.of: entry.record for entry in entries}.values()
        longest = sorted(tries, key=lambda record: -record.seconds)[: MOST_RECORDS // limit]

        shown_by = {entry.task for entry in entries if entry.task != entry.record.place}

        def before(record: Record) -> list[keys.Try]:
            runs = self._runs_before(record, limit)
            found = [each for tries in runs.values() for each in tries]
            # In a group, a task that was cleared has replaced some of the build task's results.
            for tries in _each(
                lambda run: self.tries_of_run(run, record.of.dag), runs if shown_by else ()
            ):
                found += (each for each in tries if each.task in shown_by)
            return sorted(found, key=lambda each: -each.started)

        wanted = dict(zip((record.of for record in longest), _each(before, longest), strict=True))
        stored = self._records({each.record for found in wanted.values() for each in found})
        records = {record.of: record for record in stored}
        places = {record.of: record.place for record in longest}
        known: dict[tuple[keys.Try, str], list[NodeRun]] = defaultdict(list)
        for of, found in wanted.items():
            own = (records[each] for each in found if each in records)
            for result in last_tries(each for each in own if each.place == places[of]):
                known[of, result.node.id].append(result.node)
        return {entry.key: known[entry.record.of, entry.node.id] for entry in entries}

    def with_sql(self, entries: Sequence[PastResult]) -> list[PastResult]:
        """The entries with the SQL and the parents that their records share."""
        names = list({entry.record.shared_sql for entry in entries if entry.record.shared_sql})
        shared: dict[str | None, Any] = dict(zip(names, _each(self.read, names), strict=True))

        def whole(entry: PastResult) -> PastResult:
            node = entry.node
            sql, parents = (shared.get(entry.record.shared_sql) or {}).get(node.id, (None, ()))
            return replace(entry, node=replace(node, sql=node.sql or sql, parents=tuple(parents)))

        return list(map(whole, entries))

    def record(self, key: str) -> Record | None:
        saved = self.read(key)
        return Record.from_json(saved) if saved else None

    def read(self, key: str) -> Any:
        found = s3.get(self._bucket, key)
        return found and unpack(found[0])

    def _runs_before(self, record: Record, limit: int) -> dict[str, list[keys.Try]]:
        """The tries of its task in each earlier run. A rebuild has one for each of its periods."""
        runs: dict[str, list[keys.Try]] = defaultdict(list)
        markers = self.markers(record.of.dag, record.place, record.of.started, page=10 * limit)
        for count, marker in enumerate(markers, start=1):
            if marker.run == record.of.run:
                continue
            if len(runs) == limit and marker.run not in runs:
                break
            runs[marker.run].append(marker)
            if count == MOST_RECORDS:  # This run may have more, and a part would look fast.
                del runs[marker.run]
        return runs

    def _of_all(self, limit: int) -> Iterator[keys.Try]:
        return map(keys.run_of_recent, s3.keys(self._bucket, keys.RECENT, page=3 * limit))

    def _of_dag(self, dag: str, limit: int) -> Iterable[keys.Try]:
        """The tries of its most recently run tasks, and its failed runs."""
        ((_, index),) = self._indexes(dag)
        days = sorted((day, task) for tasks in index.values() for task, day in tasks.items())
        tasks = list(dict.fromkeys(task for _, task in reversed(days)))[:THREADS]

        def newest(task: str) -> list[keys.Try]:
            return list(islice(self.markers(dag, task, keys.END_OF_TIME, 3 * limit), 3 * limit))

        tries = (each for found in _each(newest, [*tasks, keys.WHOLE_RUN]) for each in found)
        return sorted(tries, key=lambda each: -each.started)

    def _indexes(self, dag: str | None) -> list[tuple[str, dict[str, dict[str, int]]]]:
        listed = [keys.index(dag)] if dag else list(s3.keys(self._bucket, keys.INDEXES))
        dags = (unquote(key.removeprefix(keys.INDEXES)) for key in listed)
        return [
            (each, index or {}) for each, index in zip(dags, _each(self.read, listed), strict=True)
        ]

    def _keys_of_run(self, run: str, dag: str | None) -> list[str]:
        return list(s3.keys(self._bucket, keys.of_run(run, dag)))

    def _state(self, dag: str, run: str) -> RunState | None:
        newest = next(s3.keys(self._bucket, keys.states(run, dag), page=1), None)
        saved = newest and self.read(newest)
        return RunState.from_json(saved) if saved else None

    def _runs(self, listed: Iterable[str]) -> list[PastRun]:
        """The runs that have these keys, with the one that worked last first."""
        tries, newest = [], dict[tuple[str, str], str]()
        for key in listed:
            if (each := keys.Try.of_record(key)).task == keys.WHOLE_RUN:
                newest.setdefault((each.dag, each.run), key)
            else:
                tries.append(key)
        saved = map(RunState.from_json, filter(None, _each(self.read, newest.values())))
        states = {(state.dag, state.run): state for state in saved}
        records: dict[tuple[str, str], list[Record]] = {run: [] for run in states}
        for record in self._records(tries):
            records.setdefault((record.of.dag, record.of.run), []).append(record)
        runs = (_run(*run, found, states.get(run)) for run, found in records.items())
        return sorted(runs, key=lambda run: -_last_start(run))

    def _records(self, wanted: Iterable[str]) -> list[Record]:
        found = filter(None, _each(self.record, wanted))
        return sorted(found, key=lambda record: -record.of.started)


def _run(dag: str, run: str, records: Iterable[Record], state: RunState | None) -> PastRun:
    created = state.created * 1000 if state else 0
    own = (record for record in records if record.of.started >= created)
    return PastRun(dag, run, tuple(sorted(own, key=lambda record: -record.of.started)), state)


def _last_start(run: PastRun) -> float:
    return run.records[0].of.started / 1000 if run.records else run.started
