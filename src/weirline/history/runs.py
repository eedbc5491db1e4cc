"""What a run's records and its state in Airflow say together.

A result belongs to a node, a task and a try. The run's own state is Airflow's, and is never worked
out from results: a task may fail before dbt starts, or be marked by hand.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from weirline.history.record import FAILED, RUNNING, NodeRun, Record
from weirline.history.run_state import ENDED, RunState, TaskState

LOST = "Its task ended while this was running."


@dataclass(frozen=True)
class PastResult:
    """A node's result, with the try that it came from."""

    node: NodeRun
    record: Record
    # For a node that one try ran several times, how long it waited in each call after the first.
    # With all its seconds after that wait, it keeps its place among the other nodes.
    later_waits: float = 0.0
    wait: float | None = None  # in the first of those calls

    @property
    def started(self) -> float:
        return self.node.started or self.record.of.started / 1000

    @property
    def task(self) -> str:
        """The task whose state in Airflow is this node's."""
        return self.node.shown_by or self.record.of.task

    @property
    def key(self) -> tuple[str, str]:
        """No other result of its run has this."""
        return self.record.place, self.node.id


@dataclass(frozen=True)
class PastRun:
    dag: str
    id: str
    records: tuple[Record, ...]  # newest first
    in_airflow: RunState | None = None  # A run that weirline 0.2 recorded has none.

    @property
    def tasks(self) -> Mapping[str, TaskState]:
        return self.in_airflow.tasks if self.in_airflow else {}

    @cached_property
    def entries(self) -> list[PastResult]:
        entries = (e for e in last_tries(self.records) if e.node.passed or self._stands(e))
        has_ended = self.in_airflow and self.in_airflow.state in ENDED
        return [_cut_off(entry) if has_ended else entry for entry in entries]

    @cached_property
    def latest(self) -> list[Record]:
        """Each task's last recorded try, which may have run several commands."""
        last = {record.of.task: record.number for record in reversed(self.records)}
        return [record for record in self.records if record.number == last[record.of.task]]

    @property
    def state(self) -> str:
        if self.in_airflow:
            return self.in_airflow.state
        if any(entry.node.state in FAILED for entry in self.entries) or self.failures:
            return "failed"
        return RUNNING if any(record.state == RUNNING for record in self.latest) else "success"

    @cached_property
    def failures(self) -> dict[str, str]:
        """The tasks whose last try failed, and why, but for those that a node's result explains."""
        if not self.tasks:
            return {record.of.task: record.failure for record in self.latest if record.failure}
        failed = {id: task for id, task in self.tasks.items() if task.state == "failed"}
        tries = [
            r for r in self.latest if r.of.task in failed and r.number == failed[r.of.task].number
        ]
        explained = {r.of.task for r in tries if any(node.state in FAILED for node in r.results)}
        found = {record.of.task: record.failure for record in tries if record.failure}
        unexplained = [id for id in sorted(failed) if id not in explained and id not in found]
        own = [id for id in unexplained if not failed[id].follows]
        # A group's other tasks repeat what has failed, and so are named only if nothing else is.
        is_told = own or found or any(entry.node.state in FAILED for entry in self.entries)
        return found | dict.fromkeys(own if is_told else unexplained, "See its log.")

    @property
    def held_back(self) -> list[str]:
        """The tasks that a failure has kept from running, if no skipped node says so."""
        shown = {entry.task for entry in self.entries if not entry.node.passed}
        held = (id for id, task in self.tasks.items() if task.state == "upstream_failed")
        return sorted(id for id in held if id not in shown)

    @property
    def unpublished(self) -> list[NodeRun]:
        """What `test_first` has held back, with those that were built first."""
        held = (entry.node for entry in self.entries if entry.node.readers_copy)
        return sorted(held, key=lambda node: (not node.started, node.name))

    @property
    def started(self) -> float:
        times = [start for start, _ in self._spans(with_tasks=True)]
        return min(times) if times or not self.in_airflow else self.in_airflow.started

    @property
    def seconds(self) -> float:
        """For how long any of its tasks was at work."""
        return _covered(self._spans(with_tasks=True))

    @property
    def seconds_in_warehouse(self) -> float:
        return _covered(self._spans(with_tasks=False))

    def _stands(self, failure: PastResult) -> bool:
        """Not if its task is gone, or has since passed with nothing to record."""
        shown_by, ran_in = (self.tasks.get(id) for id in (failure.task, failure.record.of.task))
        is_mended = ran_in and ran_in.state == "success" and ran_in.number > failure.record.number
        return not (is_mended or (shown_by and shown_by.state == "removed"))

    def _spans(self, with_tasks: bool) -> list[Sequence[float]]:
        tries = [(at := record.of.started / 1000, at + record.seconds) for record in self.records]
        tasks = self.tasks.values() if with_tasks else ()
        return [*tries, *(task.ran for task in tasks if task.ran)]


def last_tries(records: Iterable[Record]) -> list[PastResult]:
    """Each node's result in each task, from the last try that had it. `records` are newest first.

    A later try of a command does all that had not passed. If it lacks such a node, an edit has
    removed that node, and so it has no result.
    """
    found: dict[tuple[str, ...], PastResult] = {}
    removed: set[tuple[str, ...]] = set()
    last_try: dict[tuple[str, ...], int] = {}  # of each task's command, in the records so far
    periods: dict[tuple[str, ...], set[str]] = defaultdict(set)  # that each result has
    for record in (record for record in records if record.gives_results):
        run, task = (record.of.dag, record.of.run), record.of.task
        is_last = last_try.get((*run, record.command, task), record.number) == record.number
        may_have_stopped_short = record.state == RUNNING or record.error
        if not may_have_stopped_short:
            last_try.setdefault((*run, record.command, task), record.number)
        for entry in (PastResult(node, record) for node in record.results):
            key = (*run, *entry.key)
            is_new_period = record.period not in periods[key]
            periods[key].add(record.period)
            if newer := found.get(key):
                if _is_earlier_part(newer, entry, is_new_period):
                    found[key] = _with_earlier_part(newer, entry)
                continue
            found[key] = entry
            others = {entry.task, record.place} - {task}  # In a group, either may run the node.
            was_run_since = any((*run, record.command, other) in last_try for other in others)
            if not entry.node.passed and (was_run_since or not is_last):
                removed.add(key)
    return [entry for key, entry in found.items() if key not in removed]


def _is_earlier_part(result: PastResult, older: PastResult, is_new_period: bool) -> bool:
    """A rebuild runs a node for each period, and a later try goes on where one has stopped."""
    now, then = result.record, older.record
    is_resumed = is_new_period and now.period and now.release == then.release
    is_of_it = now.of.task == then.of.task and (now.number == then.number or is_resumed)
    return bool(is_of_it and older.node.started)


def _with_earlier_part(result: PastResult, older: PastResult) -> PastResult:
    seconds = round(older.node.seconds + result.node.seconds, 3)
    node = replace(result.node, started=older.node.started, seconds=seconds)
    return PastResult(node, result.record, result.later_waits + _wait(result), _wait(older))


def _wait(result: PastResult) -> float:
    return result.started - result.record.of.started / 1000 if result.wait is None else result.wait


def _cut_off(entry: PastResult) -> PastResult:
    if entry.node.state != RUNNING:
        return entry
    return replace(entry, node=replace(entry.node, state="error", message=LOST))


def _covered(spans: Iterable[Sequence[float]]) -> float:
    total = reached = 0.0
    for start, end in sorted(map(tuple, spans)):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
