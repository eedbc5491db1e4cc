"""The watched tables as a graph. A source that weirline loads is that loaded table."""

from collections import defaultdict
from collections.abc import Iterable

from weirline.graphs import reach
from weirline.history.monitors.layout import Layout, Node
from weirline.history.monitors.memory import LOAD
from weirline.history.monitors.tuning import Tuning


class Graph:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        built = {node.table: id for id, node in layout.nodes.items() if _is_built(id, node)}
        # A source may also name a table that dbt builds.
        ids = {
            id: built.get(node.table, LOAD + node.table) if id.startswith("source.") else id
            for id, node in layout.nodes.items()
        }
        self._nodes: dict[str, list[Node]] = defaultdict(list)
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._children: dict[str, set[str]] = defaultdict(set)
        self._upstream: dict[str, set[str]] = {}
        for id, node in layout.nodes.items():
            self._nodes[ids[id]].append(node)
            for parent in (ids[each] for each in node.parents if each in ids):
                self._parents[ids[id]].add(parent)
                self._children[parent].add(ids[id])

    def upstream(self, id: str) -> set[str]:
        if id not in self._upstream:
            self._upstream[id] = reach(self._parents[id], self._parents.__getitem__) - {id}
        return self._upstream[id]

    def depth(self, id: str) -> tuple[int, str]:
        """By this, a table sorts after all that it is built from."""
        return len(self.upstream(id)), id

    def downstream(self, ids: Iterable[str]) -> set[str]:
        """With those themselves."""
        return reach(ids, self._children.__getitem__)

    def has(self, id: str) -> bool:
        return bool(self._nodes[id])

    def table(self, id: str) -> str:
        return self._nodes[id][0].table if self.has(id) else id.removeprefix(LOAD)

    def kind(self, id: str) -> str:
        kinds = (node.materialized for node in self._nodes[id])
        return next(filter(None, kinds), id.partition(".")[0])

    def tuning(self, id: str) -> Tuning:
        tunings = (node.tuning for node in self._nodes[id])
        return next((each for each in tunings if each != _DEFAULT), _DEFAULT)

    def tests(self, id: str) -> list[str]:
        return [test for node in self._nodes[id] for test in node.tests]

    def exposures(self, ids: Iterable[str]) -> list[str]:
        return sorted({name for id in ids for node in self._nodes[id] for name in node.exposures})


_DEFAULT = Tuning()


def _is_built(id: str, node: Node) -> bool:
    return not id.startswith("source.") and node.materialized != "ephemeral"
