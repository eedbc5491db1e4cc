"""The two fingerprints of a node: of its definition, and of what it renders to.

`settings` is the part of the second that is known without running anything, so `state:modified`
can use it too. `with_ancestors` joins several of the first.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Any

from weirline.dbt.plan.project import Project, Resource

# Code with one of these words may read something that the command or its variables give.
READS_INVOCATION = frozenset(
    {
        "var",
        "env_var",
        "context",
        "builtins",
        "flags",
        "graph",
        "target",
        "model",
        "invocation_args_dict",
    }
)


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode(errors="replace")).hexdigest()[:32]


def definition(node: Mapping[str, Any], macros: Iterable[str]) -> str:
    """Of a node as it was written, with the code of the project's `macros` that it may call.

    Retries and `state:modified` compare this. As in dbt, a value that comes from a variable is no
    part of it. dbt's own checksum ignores white space, even within a string, so it stands only for
    a seed, which has no code.
    """
    code = node["checksum"] if node["resource_type"] == "seed" else node.get("raw_code")
    parts = ("relation_name", "unrendered_config", "test_metadata", "given", "expect", "overrides")
    written = [code, *map(node.get, parts), _documentation(node)]
    return digest(json.dumps(written, sort_keys=True, default=str), sorted(macros))


def settings(node: Mapping[str, Any]) -> str:
    """The part of `rendering` that is known as soon as the project is parsed."""
    return digest(json.dumps([node.get("config"), _documentation(node)], sort_keys=True))


def rendering(node: Resource, sql: str, hook_code: Iterable[str], surroundings: str) -> str:
    """Of all that decides what a build of the node leaves, apart from the tables that it reads.

    `only_changed` compares this. `sql` is a digest of the SQL as dbt rendered it, and `hook_code`
    has the macros that its hooks and its strategy call.
    """
    return digest(sql, node.relation, node.settings, sorted(hook_code), surroundings)


def with_ancestors(project: Project, ids: Iterable[str], invocation: str) -> dict[str, str]:
    """For each node, its definition joined with those of all that it is built from.

    The `invocation` counts too, from the first node on that may read it.
    """
    wanted = set(ids)
    graph = {id: project[id].parents for id in wanted | project.ancestors(wanted)}
    found: dict[str, str] = {}
    for id in TopologicalSorter(graph).static_order():
        node = project[id]
        # dbt gives a large seed no checksum, so only the project's own digest shows an edit.
        open_ended = node.kind == "seed" or not READS_INVOCATION.isdisjoint(node.words)
        parents = sorted(found[parent] for parent in node.parents)
        found[id] = digest(node.definition, invocation if open_ended else None, parents)
    return {id: found[id] for id in wanted}


def _documentation(node: Mapping[str, Any]) -> object:
    """A node's YAML reaches the warehouse only as comments, or through a contract."""
    config = node.get("config") or {}
    if config.get("persist_docs") or (config.get("contract") or {}).get("enforced"):
        return node.get("description"), node.get("columns"), node.get("constraints")
    return None
