"""The longest chain of a run's steps that had to wait for each other.

A step waits for *signals*, and gives others when it ends. So one pass in the order of time follows
dbt's graph and the DAG's alike, and never links a step to one that was run again after it.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from weirline.history.keys import Try
from weirline.history.runs import PastResult, PastRun

ROUNDING = 0.01  # seconds by which a step may seem to end after the next has begun


@dataclass(frozen=True, eq=False)
class Step:
    """A node that ran, or a task's work beside its nodes."""

    name: str
    started: float
    seconds: float
    waits_for: Collection[Hashable]
    gives: Collection[Hashable]
    entry: PastResult | None = field(default=None, repr=False)


def steps_of(run: PastRun, entries: Sequence[PastResult]) -> list[Step]:
    """`entries` are the run's, with their parents."""
    ran = [entry for entry in entries if entry.node.started]
    others = _work_beside_nodes(run)
    parents = {entry.key: entry.node.parents for entry in entries}
    with_steps = {_id(task) for task in (*others, *(t for e in ran for t in _tasks(e)))}
    upstream = {_id(id): task.upstream for id, task in run.tasks.items()}
    tries: dict[str, list[Try]] = defaultdict(list)
    for record in run.records:
        tries[record.of.task].append(record.of)

    @cache
    def awaited(task: str) -> set[Hashable]:
        """The nearest tasks upstream that have steps."""
        seen, waiting = set[str](), list(upstream.get(_id(task), ()))
        while waiting:
            if (other := waiting.pop()) not in seen and other not in with_steps:
                waiting += upstream.get(other, ())
            seen.add(other)
        return {("task", other) for other in seen & with_steps}

    def of_node(entry: PastResult) -> Step:
        node, of = entry.node, entry.record.of
        # Where the DAG's order is not known, a node's parent in any task is taken to hold it up.
        place = entry.record.place if upstream else None
        before: list[Hashable] = [
            ("try", other) for other in tries[of.task] if other.started < of.started
        ]
        before += [("own work", of.task)]
        # A unit test has its model for a parent, but runs before it.
        inputs = node.parents
        if node.kind == "unit_test":
            inputs = tuple(
                id for model in inputs for id in parents.get((entry.record.place, model), ())
            )
        waits_for = [*awaited(of.task), *before, *_awaited_by(entry, inputs, place)]
        gives = [*(("task", _id(task)) for task in _tasks(entry)), *_given_by(entry, place)]
        return Step(
            node.name, entry.started + entry.later_waits, node.seconds, waits_for, gives, entry
        )

    tasks = (
        Step(id, start, end - start, awaited(id), [("task", _id(id)), ("own work", id)])
        for id, (start, end) in others.items()
    )
    return [*map(of_node, ran), *tasks]


def longest_chain(
    steps: Sequence[Step], short_of_threads: Collection[Try] = (), without: Step | None = None
) -> tuple[list[Step], float]:
    """The chain, and its seconds, with `without` counted as taking none.

    In the tries that were `short_of_threads`, a node also waits for its thread to be free.
    """

    def thread(step: Step) -> list[Hashable]:
        if step.entry and step.entry.record.of in short_of_threads:
            return [("thread", step.entry.record.of, step.entry.node.thread)]
        return []

    ending = sorted(steps, key=_end, reverse=True)
    length: dict[Step, float] = {}  # of the longest chain that ends with each step
    previous: dict[Step, Step | None] = {}
    signalled: dict[Hashable, Step] = {}  # by the step with the longest chain, of those that ended
    for step in sorted(steps, key=lambda step: step.started):
        while ending[-1] in length and _end(ending[-1]) <= step.started:
            ended = ending.pop()
            for signal in (*ended.gives, *thread(ended)):
                signalled[signal] = max(ended, signalled.get(signal, ended), key=length.__getitem__)
        awaited = (signalled.get(signal) for signal in (*step.waits_for, *thread(step)))
        previous[step] = best = max(filter(None, awaited), key=length.__getitem__, default=None)
        length[step] = (length[best] if best else 0) + (0 if step is without else step.seconds)
    chain, last = [], max(length, key=length.__getitem__, default=None)
    while last:
        chain.append(last)
        last = previous[last]
    return chain[::-1], max(length.values(), default=0)


def _work_beside_nodes(run: PastRun) -> dict[str, Sequence[float]]:
    """When each task that runs no node worked, and when one that loads was fetching its rows."""
    spans = {id: task.ran for id, task in run.tasks.items() if task.ran}
    for record in (record for record in run.records if record.gives_results):
        if (span := spans.pop(record.of.task, None)) and record.command == "load":
            start, loaded = span[0], record.of.started / 1000
            spans[record.of.task] = (start, loaded) if start < loaded else span
    return spans


def _awaited_by(entry: PastResult, inputs: Sequence[str], place: str | None) -> Iterator[Hashable]:
    node, of = entry.node, entry.record.of
    yield ("try", of) if node.kind == "operation" else ("hook", of)
    yield "unit tests", place, node.id
    for parent in inputs:
        yield "node", place, parent
        if node.kind != "test":
            yield "tests", place, parent


def _given_by(entry: PastResult, place: str | None) -> Iterator[Hashable]:
    node, of = entry.node, entry.record.of
    yield "try", of
    yield ("hook", of) if node.kind == "operation" else ("node", place, node.id)
    if node.is_test:
        kind = "tests" if node.kind == "test" else "unit tests"
        yield from ((kind, place, parent) for parent in node.parents)


def _tasks(entry: PastResult) -> set[str]:
    return {entry.task, entry.record.of.task}


def _id(task: str) -> str:
    return task.partition("[")[0]


def _end(step: Step) -> float:
    return max(step.started, step.started + step.seconds - ROUNDING)
