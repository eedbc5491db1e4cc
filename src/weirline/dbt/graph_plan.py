"""Turn the nodes that dbt selected into tasks, ordered and gated as `dbt build` would."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from weirline.dbt.graph import ASSETS, BUILD_TASK, LONGEST_NAME, VERDICT, Plan, Selection, Task
from weirline.graphs import reach

BUILT = ("model", "seed", "snapshot", "function")


@dataclass(frozen=True)
class ManifestNode:
    kind: str  # dbt's resource type
    name: str  # with its version, or its source's name
    package: str = ""  # empty for the project's own nodes
    folder: Sequence[str] = ()
    parents: Sequence[str] = ()
    ephemeral: bool = False
    has_freshness: bool = False
    is_view: bool = False


# A task before it has a name: the node that it is about, and what it does to that node.
Key = tuple[str, str]
BUILD, TEST, UNIT_TEST, FRESHNESS = "", "test", "unit_test", "freshness"
T = TypeVar("T", str, Key)


def plan(
    nodes: Mapping[str, ManifestNode], selected: Collection[str], selection: Selection
) -> Plan:
    order = _in_order({id: node.parents for id, node in nodes.items()})
    below = _Descendants(nodes, order)
    members = _members(nodes, selected, below)
    if selection.source_freshness:
        members |= {(id, FRESHNESS): [id] for id in _sources(nodes, selected)}
    upstream = _edges(nodes, order, members, below)
    if selection.test_first:
        members, upstream = _joined(members, upstream, _published_together(nodes, members))
    names = _names({key: _task_name_parts(nodes, key, members[key]) for key in members})
    tasks = [
        Task(names[key], members[key], sorted(names[other] for other in upstream[key]))
        for key in _in_order(upstream)
    ]
    limit = selection.max_tasks
    if limit is not None and len(tasks) > limit:
        tasks = _fewer(tasks, {names[key]: key for key in members}, nodes, limit)
    units = sorted(id for id in selected if nodes[id].kind == UNIT_TEST)
    return Plan.of(tasks, {id: nodes[id].parents[0] for id in units})


def _in_order(parents: Mapping[T, Collection[T]]) -> list[T]:
    return list(
        TopologicalSorter({id: sorted(parents[id]) for id in sorted(parents)}).static_order()
    )


class _Descendants:
    """Each node's descendants, as the bits of an integer: sets would grow with the square."""

    def __init__(self, nodes: Mapping[str, ManifestNode], order: Sequence[str]) -> None:
        self.ids = [id for id in order if nodes[id].kind not in (TEST, UNIT_TEST)]
        self.place = {id: place for place, id in enumerate(self.ids)}
        self.bits: dict[str, int] = defaultdict(int)
        for id in reversed(self.ids):
            for parent in nodes[id].parents:
                self.bits[parent] |= self.bits[id] | 1 << self.place[id]

    def last(self, ids: Collection[str]) -> str | None:
        """The one of `ids` that descends from all the others, if there is one."""
        last = max(ids, key=self.place.__getitem__, default=None)
        if last and all(self.bits[id] >> self.place[last] & 1 for id in ids if id != last):
            return last
        return None

    def first_shared(self, ids: Collection[str]) -> Iterator[str]:
        """The nodes that descend from all of `ids`, but for those below another such."""
        shared = -1 if ids else 0
        for id in ids:
            shared &= self.bits[id]
        while shared:
            lowest = shared & -shared
            id = self.ids[lowest.bit_length() - 1]
            shared &= ~(lowest | self.bits[id])
            yield id


def _members(
    nodes: Mapping[str, ManifestNode], selected: Collection[str], below: _Descendants
) -> dict[Key, list[str]]:
    members = defaultdict(list)
    for id in sorted(selected):
        node = nodes[id]
        if node.kind in BUILT and not node.ephemeral:
            members[id, BUILD].append(id)
        elif node.kind == UNIT_TEST:
            members[node.parents[0], UNIT_TEST].append(id)
        elif node.kind == TEST:
            # A test joins those of the parent that is built last. If none is, it stands alone.
            members[below.last(node.parents) or id, TEST].append(id)
    return dict(members)


def _sources(nodes: Mapping[str, ManifestNode], selected: Collection[str]) -> list[str]:
    """The sources with a freshness rule that are selected, or that a selected node reads."""
    found = set(selected)
    readers = [id for id in selected if nodes[id].kind in BUILT]
    while readers:
        for parent in set(nodes[readers.pop()].parents) - found:
            found.add(parent)
            if nodes[parent].ephemeral:
                readers.append(parent)
    return sorted(id for id in found if nodes[id].has_freshness)


def _edges(
    nodes: Mapping[str, ManifestNode],
    order: Sequence[str],
    keys: Collection[Key],
    below: _Descendants,
) -> dict[Key, set[Key]]:
    """A node with no task, ephemeral or not selected, hands on what it would have waited for."""
    gates = defaultdict(set)
    for id, role in keys:
        if role == TEST and nodes[id].kind == TEST:
            for gated in below.first_shared(nodes[id].parents):
                gates[gated].add((id, role))
    upstream: dict[Key, set[Key]] = {}
    built: dict[str, set[Key]] = {}  # once these have passed, the node is there to be tested
    tested: dict[str, set[Key]] = {}  # and once these have, to be built on

    def after(waits: set[Key], key: Key) -> set[Key]:
        if key not in keys:
            return waits
        upstream[key] = waits
        return {key}

    for id in order:
        node = nodes[id]
        if node.kind == TEST:
            after(set().union(*(built[parent] for parent in node.parents)), (id, TEST))
        elif node.kind != UNIT_TEST:
            waits = gates[id].union(*(tested[parent] for parent in node.parents))
            unit_tested = after(waits, (id, UNIT_TEST))
            # As in dbt, a unit test holds up its own model and, but for that, nothing.
            waits = unit_tested if (id, BUILD) in keys else waits
            built[id] = after(after(waits, (id, FRESHNESS)), (id, BUILD))
            tested[id] = after(built[id], (id, TEST))
    return upstream


def _published_together(
    nodes: Mapping[str, ManifestNode], members: Mapping[Key, Sequence[str]]
) -> Iterator[list[Key]]:
    """Each task of tests, with those that build what the tests read, even through a view."""

    def behind(id: str) -> Sequence[str]:
        return nodes[id].parents if nodes[id].is_view or nodes[id].ephemeral else ()

    for key, ids in members.items():
        if key[1] in (TEST, UNIT_TEST):
            parents = {parent for id in ids for parent in nodes[id].parents}
            read = reach(parents, behind) if key[1] == TEST else {key[0]}
            yield [key, *((id, BUILD) for id in sorted(read) if (id, BUILD) in members)]


def _joined(
    members: Mapping[Key, list[str]], upstream: Mapping[Key, set[Key]], sets: Iterable[list[Key]]
) -> tuple[dict[Key, list[str]], dict[Key, set[Key]]]:
    """Make one task of each set, and of all that lies between. It has its last model's key."""
    place = {key: (key[1] == BUILD, at) for at, key in enumerate(_in_order(upstream))}
    parts = {key: {key} for key in members}
    leader = {key: key for key in members}

    def join(keys: Iterable[Key]) -> None:
        joined = set().union(*(parts.pop(each) for each in {leader[key] for key in keys}))
        parts[last := max(joined, key=place.__getitem__)] = joined
        leader.update(dict.fromkeys(joined, last))

    for keys in sets:
        join(keys)
    while True:
        edges = {
            key: {leader[other] for part in parts[key] for other in upstream[part]} - {key}
            for key in parts
        }
        try:
            _in_order(edges)
        except CycleError as cycle:
            join(cycle.args[1])
        else:
            return {
                key: sorted(id for part in parts[key] for id in members[part]) for key in parts
            }, edges


def _task_name_parts(nodes: Mapping[str, ManifestNode], key: Key, ids: Sequence[str]) -> list[str]:
    others = sum(nodes[id].kind in BUILT for id in ids) - 1
    return _name_parts(nodes[key[0]], key[1]) + [f"and_{others}_more"] * (others > 0)


def _name_parts(node: ManifestNode, role: str) -> list[str]:
    """Models, seeds and snapshots share their names. Any other kind is named with its kind."""
    kind = node.kind if node.kind in ("source", "function") else ""
    return [part for part in (node.package, kind, node.name, role) if part]


def _names(parts: Mapping[Key, Sequence[str]]) -> dict[Key, str]:
    """Ids that Airflow accepts. One that had to be changed, or is taken, gets a lasting suffix."""
    wanted = {key: ".".join(words) for key, words in parts.items()}
    uses = Counter([*wanted.values(), BUILD_TASK, ASSETS, VERDICT])
    names = {}
    for key, name in wanted.items():
        safe = re.sub(r"[^\w.-]|(?<=\.)\.|^\.", "_", name)[:LONGEST_NAME]
        suffix = hashlib.sha256(repr(key).encode()).hexdigest()[:8]
        names[key] = name if safe == name and uses[name] == 1 else f"{safe}-{suffix}"
    return names


def _fewer(
    tasks: Sequence[Task], keys: Mapping[str, Key], nodes: Mapping[str, ManifestNode], limit: int
) -> list[Task]:
    """Merge each node with its tests; if that is not enough, ever wider folders."""

    def with_tests(task: Task) -> tuple[str, ...]:
        id, role = keys[task.id]
        return tuple(_name_parts(nodes[id], FRESHNESS if role == FRESHNESS else BUILD))

    def in_folder(depth: int) -> Callable[[Task], tuple[str, ...]]:
        def label(task: Task) -> tuple[str, ...]:
            id, role = keys[task.id]
            # Freshness is a command of its own, which must end before the others start.
            return (*nodes[id].folder[:depth], FRESHNESS if role == FRESHNESS else "all")

        return label

    deepest = max(len(node.folder) for node in nodes.values())
    for label in (with_tests, *map(in_folder, range(deepest, -1, -1))):
        if len(merged := _merge(tasks, label)) <= limit:
            break
    return merged


def _merge(tasks: Sequence[Task], label: Callable[[Task], tuple[str, ...]]) -> list[Task]:
    """One task for each label, or more where folders feed each other and one would be a cycle."""
    labels = {task.id: label(task) for task in tasks}
    stage: dict[str, int] = {}
    for task in tasks:
        steps = (stage[other] + (labels[other] != labels[task.id]) for other in task.upstream)
        stage[task.id] = max(steps, default=0)
    stages: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for words, number in sorted({(labels[id], number) for id, number in stage.items()}):
        stages[words].append(number)
    group = {id: (repr(words), str(stage[id])) for id, words in labels.items()}
    parts = {}
    for id, words in labels.items():
        several = len(stages[words]) > 1
        parts[group[id]] = (
            [*words, str(stages[words].index(stage[id]) + 1)] if several else [*words]
        )
    names = _names(parts)
    members: dict[str, list[str]] = defaultdict(list)
    upstream: dict[str, set[str]] = defaultdict(set)
    for task in tasks:
        name = names[group[task.id]]
        members[name] += task.nodes
        upstream[name] |= {names[group[other]] for other in task.upstream} - {name}
    return [Task(name, members[name], sorted(upstream[name])) for name in _in_order(upstream)]
