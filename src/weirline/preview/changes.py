"""Which nodes two versions of a project may build differently, and what lies downstream.

dbt's `state:modified` overlooks vars, and macros that are called only at run time. So these are
followed by name. A doubt counts as a change, which costs a build and shows no difference.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weirline.preview.findings import Side

BUILT = ("model", "seed", "snapshot", "function")
TESTS = ("test", "unit_test")

_NO_EFFECT_ON_ROWS = ("tags", "docs", "grants", "persist_docs", "group", "access")
_BUILT_IN = ("dbt", "dbt_redshift", "dbt_postgres")
_QUOTED = re.compile(r"""['"]([^'"\s]+)(?=['"])""")
_COMPUTED_VAR = re.compile(r"""var\s*\((?!\s*(['"])[^'"]*\1\s*[,)])""")
_COMPUTED_MACRO = re.compile(r"\bcontext\s*(\[|\.get\b)")
# A name is one of a macro or of a variable. With no text, it stands for any that is computed.
Name = tuple[str, str]


@dataclass(frozen=True)
class Version:
    """A parsed project."""

    side: Side
    manifest: Any
    vars: Mapping[str, str]  # each var's values, in all packages, as text
    hooks: list[Any]  # on-run-start and on-run-end, which the manifest no longer has

    @property
    def nodes(self) -> dict[str, Any]:
        manifest = self.manifest
        return {**manifest.nodes, **manifest.functions, **manifest.unit_tests, **manifest.sources}


def modified(old: Version, new: Version) -> set[str]:
    """The nodes of both versions that differ in themselves, or in a macro or variable of theirs."""
    before, after = old.nodes, new.nodes
    names = _changed_names(old, new)
    found = set()
    for id in before.keys() & after.keys():
        node = after[id]
        unlike = _definition(before[id]) != _definition(node)
        if unlike or (names and names & _mentioned_by(node)):
            found.add(id)
    # A source has no build of its own, so it is its readers that change.
    sources = {id for id in found if after[id].resource_type == "source"}
    return (found | {id for id in after if sources & set(parents(after[id]))}) - sources


def hooks_differ(old: Version, new: Version) -> bool:
    before, after = ([hook.raw_code for hook in version.hooks] for version in (old, new))
    return before != after or bool(after and _changed_names(old, new) & _mentions(" ".join(after)))


def downstream(nodes: Mapping[str, Any], ids: Iterable[str]) -> set[str]:
    """`ids`, and all that descends from them."""
    children = defaultdict(list)
    for id, node in nodes.items():
        for parent in parents(node):
            children[parent].append(id)
    return _reached(children, ids)


def upstream(nodes: Mapping[str, Any], ids: Iterable[str]) -> set[str]:
    """`ids`, and all that they descend from."""
    return _reached({id: parents(node) for id, node in nodes.items()}, ids)


def inputs(nodes: Mapping[str, Any], ids: Collection[str]) -> set[str]:
    """The tables and views that `ids` read, through ephemeral models, and do not build."""
    through = {id: parents(node) for id, node in nodes.items() if id in ids or is_ephemeral(node)}
    read = (id for id in _reached(through, ids) if id not in through and id in nodes)
    return {id for id in read if nodes[id].resource_type != "function"}


def keys(nodes: Mapping[str, Any], id: str) -> Iterator[list[str]]:
    """The sets of columns that are said to identify a row of a model, the best first."""
    node = nodes[id]
    found = [node.config.get("unique_key")]
    for test in nodes.values():
        generic = getattr(test, "test_metadata", None)
        if generic and test.attached_node == id and "unique" in generic.name:
            lists = (value for value in generic.kwargs.values() if isinstance(value, list))
            found.append(None if test.config.where else test.column_name or next(lists, None))
    found.append(getattr(node, "primary_key", None))
    for key in filter(None, found):
        names = key.split(",") if isinstance(key, str) else key
        yield [str(name).strip().strip('"').lower() for name in names]


def parents(node: Any) -> list[str]:
    return list(node.depends_on_nodes)


def is_ephemeral(node: Any) -> bool:
    return bool(node.resource_type == "model" and node.is_ephemeral_model)


def _reached(edges: Mapping[Any, Iterable[Any]], starts: Iterable[Any]) -> set[Any]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        fresh = set(edges.get(waiting.pop(), ())) - found
        found |= fresh
        waiting += fresh
    return found


def _definition(node: Any) -> object:
    if node.resource_type == "source":
        return node.relation_name, node.config.get("event_time")
    if node.resource_type == "unit_test":
        return node.checksum, node.given, node.expect
    config = {k: v for k, v in node.config.to_dict().items() if k not in _NO_EFFECT_ON_ROWS}
    code = node.raw_code.replace("\r\n", "\n")
    if node.resource_type == "seed":  # dbt does not hash a large one
        code = Path(node.root_path, node.original_file_path).read_bytes()
    typed = config.get("contract", {}).get("enforced") and (node.columns, node.constraints)
    arguments = getattr(node, "test_metadata", None), getattr(node, "arguments", None)
    return code, config, node.relation_name, sorted(parents(node)), typed, arguments


def _changed_names(old: Version, new: Version) -> set[Name]:
    """The macros and variables that differ, and all that use one of them."""

    def unequal(one: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
        return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}

    old_code, new_code = (
        {id: macro.macro_sql.replace("\r\n", "\n") for id, macro in v.manifest.macros.items()}
        for v in (old, new)
    )
    changed = {name for id in unequal(old_code, new_code) for name in _called_as(id)}
    changed |= {("var", name) for name in unequal(old.vars, new.vars)}
    changed |= {("var", name) for name in unequal(old.side.env, new.side.env)}
    if not changed:
        return changed
    users: dict[Name, set[Name]] = defaultdict(set)
    for id, code in new_code.items():
        for name in _mentions(code, built_in=id.split(".")[1] in _BUILT_IN):
            users[name] |= _called_as(id)
    for var, text in new.vars.items():
        for name in _mentions(text) if "{{" in text else ():
            users[name].add(("var", var))
    return _reached(users, changed | {(kind, "") for kind, _ in changed})


def _called_as(macro_id: str) -> set[Name]:
    name = macro_id.split(".", 2)[2]
    names = {name, name.split("__", 1)[-1]}  # `redshift__x` serves `x`
    if name.startswith("materialization_"):
        names.add(name.rpartition("_")[0])
    return {("macro", each) for each in names}


def _mentioned_by(node: Any) -> set[Name]:
    if node.resource_type in ("source", "unit_test"):
        return set()
    config = node.config.to_dict()
    generic = getattr(node, "test_metadata", None)
    found = _mentions(f"{node.raw_code} {config} {generic and generic.kwargs}".replace("\\", ""))
    strategy = f"get_incremental_{config.get('incremental_strategy')}_sql"
    return found | {("macro", f"materialization_{config['materialized']}"), ("macro", strategy)}


def _mentions(text: str, built_in: bool = False) -> set[Name]:
    quoted = _QUOTED.findall(text)
    if built_in:  # dbt's own macros read none of a project's vars, but call what it overrides
        return {("macro", name) for name in (*re.findall(r"(\w+)\s*\(", text), *quoted)}
    found = {("macro", word) for word in re.findall(r"\w+", text)}
    found |= {("var", name) for name in quoted}
    computed = (("var", _COMPUTED_VAR), ("macro", _COMPUTED_MACRO))
    return found | {(kind, "") for kind, pattern in computed if pattern.search(text)}


def built(nodes: Mapping[str, Any], ids: Iterable[str]) -> set[str]:
    found = (nodes[id] for id in ids if id in nodes)
    return {
        node.unique_id
        for node in found
        if node.resource_type in BUILT and not is_ephemeral(node) and not node.empty
    }


def tables(nodes: Mapping[str, Any], ids: Iterable[str]) -> list[str]:
    return sorted(id for id in ids if nodes[id].resource_type != "function")


def name(node: Any) -> str:
    version = getattr(node, "version", None)
    return str(node.name if version is None else f"{node.name}.v{version}")
