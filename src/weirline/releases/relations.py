"""Where and when a published release builds each node, as the sync found it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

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
    # The rest is for the monitors, and an earlier weirline published none of it. A node with
    # nothing to say is left out.
    tests: dict[str, list[str]] = field(default_factory=dict)
    exposures: dict[str, list[str]] = field(default_factory=dict)
    tunings: dict[str, dict[str, Any]] = field(default_factory=dict)
    schedules: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the DAG's id

    @classmethod
    def of(cls, bucket: str, move: Move) -> Self | None:
        """None for a release of weirline 0.2."""
        saved = fetch.beside_dags(bucket, move.dags, layout.RELATIONS)
        if not saved:
            return None
        nodes = {id: Placed(*each) for id, each in saved["nodes"].items()}
        more = {
            name: saved.get(name, {}) for name in ("tests", "exposures", "tunings", "schedules")
        }
        return cls(nodes, saved["disabled"], **more)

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
