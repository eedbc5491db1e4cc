"""Which exposures read each node."""

from collections import defaultdict
from typing import Any

from weirline.graphs import reach


def by_node(manifest: Any) -> dict[str, set[str]]:
    """An exposure of a metric reads the models that are under the metric."""
    between = manifest.metrics | manifest.semantic_models | manifest.saved_queries

    def under(id: str) -> list[str]:
        return between[id].depends_on_nodes if id in between else []

    found = defaultdict(set)
    for exposure in manifest.exposures.values():
        for read in reach(exposure.depends_on_nodes, under):
            found[read].add(exposure.label or exposure.name)
    return found
