"""The builds of relations, each of which is owed one asset event once its tests have passed."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypedDict

from weirline.dbt.results import UNCHANGED, Node


class Build(TypedDict):
    at: float  # when it ended, in seconds since the epoch. This tells it from any other build.
    relation: str
    package: str | None
    rows: int | None
    tests: Sequence[str]


Builds = dict[str, Build]  # by the node's unique id


def of(nodes: Iterable[Node]) -> Builds:
    return {
        node.id: {
            "at": _built_at(node),
            "relation": node.relation,
            "package": node.package,
            "rows": node.rows,
            "tests": list(node.tests),
        }
        for node in nodes
        if node.relation and node.passed
        if node.status != UNCHANGED or node.last_built is not None
    }


def newest(known: Iterable[Builds | None]) -> Builds:
    """Each node's last build, of those that several tasks or tries know."""
    pairs = (pair for builds in known for pair in (builds or {}).items())
    return dict(sorted(pairs, key=lambda pair: pair[1]["at"]))


def tested(builds: Builds, planned: Collection[str], passed_at: Mapping[str, float]) -> Builds:
    """The builds since which each of their `planned` tests has passed."""
    return {
        id: build
        for id, build in builds.items()
        if all(passed_at.get(test, -1) >= build["at"] for test in build["tests"] if test in planned)
    }


def _built_at(node: Node) -> float:
    if node.last_built is not None:
        return node.last_built
    return node.ended or time.time()  # A try that was cut off has left no time.
