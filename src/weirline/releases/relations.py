"""Where a published release builds each node, as the sync's parse found it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

from weirline.graphs import reach
from weirline.releases import fetch, layout
from weirline.releases.pointer import Move


class Placed(NamedTuple):
    table: str  # SCHEMA.NAME
    materialized: str
    parents: list[str]


@dataclass(frozen=True)
class Relations:
    nodes: dict[str, Placed]  # with the sources
    disabled: list[str]

    @classmethod
    def of(cls, bucket: str, move: Move) -> Self | None:
        """None for a release of weirline 0.2."""
        saved = fetch.beside_dags(bucket, move.dags, layout.RELATIONS)
        nodes = {id: Placed(*each) for id, each in saved["nodes"].items()} if saved else {}
        return cls(nodes, saved["disabled"]) if saved else None

    @property
    def tables(self) -> set[str]:
        return {node.table for node in self.nodes.values() if node.materialized != "ephemeral"}

    def built_from(self, table: str) -> set[str]:
        children = defaultdict(list)
        for id, node in self.nodes.items():
            for parent in node.parents:
                children[parent].append(id)
        first = {id for id, node in self.nodes.items() if node.table == table}
        return reach(first, children.__getitem__) - first
