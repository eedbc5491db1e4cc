"""The file from which `DbtTaskGroup(dir=...)` draws its tasks, on an Airflow with no release.

dbt resolves each named selector when the file is written. A `select` is known only later, so its
common terms are resolved here. Each run has dbt resolve it again, and fails if the two differ.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, count
from pathlib import Path, PurePath
from typing import Any

from weirline import __version__
from weirline.dbt import graph_plan
from weirline.dbt.graph import Plan, Selection
from weirline.errors import BadInput

NAME = "weirline-graph.json"

_METHODS = ("fqn", "tag", "path", "file", "source", "package", "config.materialized")
_TERM = re.compile(
    r"(?P<at>@)?(?:(?P<up>\d*)\+)?(?:(?P<method>[\w.]+):)?(?P<value>[^*?\[]+?)(?:\+(?P<down>\d*))?"
)
_Edges = Mapping[str, Iterable[str]]


def write(folder: Path, found: Mapping[str, Any]) -> Path:
    """Save what the probe `found`, a node to a line so that it reads well in version control."""
    rest = json.dumps({"version": __version__, **found, "nodes": None})
    lines = (f"{json.dumps(id)}: {json.dumps(node)}" for id, node in sorted(found["nodes"].items()))
    partial = folder / f".{NAME}"
    partial.write_text(rest.replace('"nodes": null', '"nodes": {\n' + ",\n".join(lines) + "\n}"))
    return partial.replace(folder / NAME)


def plan(folder: Path, selection: Selection) -> Plan:
    saved = _read(folder)
    nodes = {id: graph_plan.ManifestNode(**node["node"]) for id, node in saved["nodes"].items()}
    found = graph_plan.plan(nodes, selected(folder, selection, saved), selection)
    if not found.tasks:
        raise BadInput(f"{selection.group} selects nothing that dbt can build or test.")
    return found


def selected(folder: Path, selection: Selection, saved: Mapping[str, Any]) -> list[str]:
    if selection.flags:
        raise _unresolved(selection, shlex.join(selection.flags))
    if selection.selector or not (selection.select or selection.exclude):
        if (name := selection.selector or "") not in saved["selectors"]:
            raise BadInput(f"{folder / NAME} has no selector {name!r}. {mend(folder)}")
        return list(saved["selectors"][name])
    graph = _Graph(folder, saved, selection)
    chosen = set() if selection.select else set(saved["nodes"])
    for term in " ".join(selection.select).split():
        if not (found := graph.matching(term)):
            raise BadInput(f"{selection.group}: {term!r} matches no node. {mend(folder)}")
        chosen |= found
    chosen.difference_update(*map(graph.matching, " ".join(selection.exclude).split()))
    return sorted(id for id in chosen if saved["nodes"][id]["listed"])


def outdated(folder: Path, drawn: Iterable[str], parents: _Edges) -> list[str]:
    """Of the nodes `drawn` and their ancestors, those that have gone or have other `parents`."""
    before = {id: node["node"]["parents"] for id, node in _read(folder)["nodes"].items()}
    ids = _reach(set(drawn), before)
    return sorted(
        id for id in ids if id not in parents or set(parents[id]) != {*before.get(id, ())}
    )


def mend(folder: Path) -> str:
    return f"Run `weirline graph {shlex.quote(str(folder))}`."


def _read(folder: Path) -> dict[str, Any]:
    try:
        saved: dict[str, Any] = json.loads((folder / NAME).read_bytes())
        if saved["version"] == __version__:
            return saved
        problem = f"was written by weirline {saved['version']}, and this is {__version__}"
    except FileNotFoundError:
        problem = "is missing"
    except (ValueError, KeyError, TypeError):
        problem = "is damaged"
    raise BadInput(f"{folder / NAME} {problem}. {mend(folder)}")


class _Graph:
    def __init__(self, folder: Path, saved: Mapping[str, Any], selection: Selection) -> None:
        self.folder, self.saved, self.selection = folder, saved, selection
        self.parents = {id: node["node"]["parents"] for id, node in saved["nodes"].items()}
        self.children: dict[str, list[str]] = defaultdict(list)
        self.named: dict[tuple[str, str], set[str]] = defaultdict(set)
        for id, node in saved["nodes"].items():
            for parent in self.parents[id]:
                self.children[parent].append(id)
            for name in _names(id, node):
                self.named[name].add(id)

    def matching(self, term: str) -> set[str]:
        return set.intersection(*map(self._criterion, term.split(",")))

    def _criterion(self, text: str) -> set[str]:
        if not (term := _TERM.fullmatch(text)) or not self.saved["eager"]:
            raise _unresolved(self.selection, text)
        value = term["value"]
        is_file = value.lower().endswith((".sql", ".py", ".csv"))
        method = term["method"] or ("path" if "/" in value else "file" if is_file else "fqn")
        if method not in _METHODS:
            raise _unresolved(self.selection, text)
        if method == "path":
            value = str(PurePath(value)) if (self.folder / value).exists() else ""
        found = set(direct := self.named[method, value])
        if term["at"]:
            found |= _reach(_reach(direct, self.children), self.parents)
        for depth, edges in ((term["up"], self.parents), (term["down"], self.children)):
            if depth is not None:
                found |= _reach(direct, edges, int(depth) if depth else None)
        children = (child for id in found for child in self.children[id])
        return found | {id for id in children if id.startswith(("test.", "unit_test."))}


def _names(id: str, node: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each method and value that selects this node by itself."""
    fqn, path, package = node["fqn"], PurePath(node["path"]), id.split(".")[1]
    yield from (("tag", tag) for tag in node["tags"])
    yield from (("path", str(each)) for each in (path, *path.parents, node["properties"]))
    yield from (("file", path.name), ("file", path.stem), ("package", package))
    yield "config.materialized", node["materialized"]
    if not node["node"]["package"]:
        yield "package", "this"
    if id.startswith("source."):
        table = node["node"]["name"]
        yield from (("source", name) for name in (fqn[-2], table, f"{package}.{table}"))
        return
    leaves = (fqn[-2], "_".join(fqn[-2:]), ".".join(fqn[-2:])) if node["versioned"] else fqn[-1:]
    yield from (("fqn", leaf) for leaf in leaves)
    for parts in (fqn, fqn[1:]):
        yield from (("fqn", name) for name in accumulate(".".join(parts).split("."), _dotted))


def _dotted(first: str, second: str) -> str:
    return f"{first}.{second}"


def _reach(start: set[str], edges: _Edges, depth: int | None = None) -> set[str]:
    found, last = set(start), start
    for _ in count() if depth is None else range(depth):
        if not (last := {other for id in last for other in edges.get(id, ())} - found):
            break
        found |= last
    return found


def _unresolved(selection: Selection, text: str) -> BadInput:
    return BadInput(
        f"{selection.group}: with `dir`, only dbt can resolve {text!r}. Define it in "
        "selectors.yml, run `weirline graph`, and give the group that `selector`."
    )
