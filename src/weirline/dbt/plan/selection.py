"""Which nodes a command means, and how to tell dbt to run exactly some of them.

dbt resolves every selection. It only warns of one that matches nothing, and a job fails.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from weirline.dbt.plan.project import SENDS_QUERIES, Project, Resource
from weirline.dbt.results import NAMED

# These select by what has changed, so nothing is a right answer.
COMPARING = frozenset({"state", "result", "source_status"})

_KINDS_RUN_BY = {
    "build": {"model", "seed", "snapshot", "test", "unit_test", "function", "saved_query"},
    "run": {"model"},
    "seed": {"seed"},
    "snapshot": {"snapshot"},
    "clone": {"model", "seed", "snapshot"},
    "test": {"test", "unit_test"},
    "source freshness": {"source"},
}
_SELECTOR_SYNTAX = re.compile(r"[^\w.\-]")


def has_work(node: Resource) -> bool:
    return node.has_freshness if node.kind == "source" else node.has_result and not node.is_empty


def run_by(verb: str, project: Project, selected: Collection[str]) -> set[str]:
    """Those of the `selected` that the command runs, with the ephemeral models among them."""
    known = (project[id] for id in selected if id in project.resources)
    nodes = [node for node in known if node.kind in _KINDS_RUN_BY[verb]]
    ids = {node.id for node in nodes if has_work(node) or node.is_ephemeral}
    if verb == "build":  # It runs a unit test only along with its model.
        ids -= {n.id for n in nodes if n.kind == "unit_test" and n.parents[0] not in ids}
    return ids


def terms(
    project: Project, select: Iterable[str], exclude: Iterable[str], selector: str | None
) -> tuple[list[str], list[str]]:
    """The single terms by which a command includes nodes, and those by which it excludes them."""
    included, excluded = (re.findall(r"[^\s,]+", " ".join(words)) for words in (select, exclude))
    if not (selector or included or excluded):
        selector = next((n for n, each in project.selectors.items() if each.get("default")), None)
    if selector:
        included, excluded = [f"selector:{selector}"], []
    waiting = [*((term, False) for term in included), *((term, True) for term in excluded)]
    included, excluded, opened = [], [], set()
    for term, excludes in waiting:  # It grows as selectors are opened.
        name = term.strip("+@").removeprefix("selector:")
        if "selector:" not in term or name not in project.selectors:
            (excluded if excludes else included).append(term)
        elif name not in opened:
            opened.add(name)
            waiting += _terms_of(project.selectors[name]["definition"], excludes)
    return included, excluded


def _terms_of(definition: Any, excludes: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(definition, list):
        for part in definition:
            yield from _terms_of(part, excludes)
    elif isinstance(definition, Mapping):
        if "method" in definition:
            yield f"{definition['method']}:{definition['value']}", excludes
        for operation in ("union", "intersection", "exclude"):
            yield from _terms_of(definition.get(operation), excludes or operation == "exclude")


def comparisons(terms: Iterable[str]) -> set[str]:
    """The methods of COMPARING that these terms use."""
    methods = (re.match(r"@?(?:\d*\+)?(\w+):", term) for term in terms)
    return {method[1] for method in methods if method} & COMPARING


def exactly(project: Project, ids: Iterable[str]) -> list[str]:
    """Terms that select these nodes and, with no indirect selection, no model but these."""
    # dbt matches a name with or without its package.
    named = (each for each in project.resources.values() if each.kind != "source")
    uses = Counter(".".join(fqn) for each in named for fqn in (each.fqn, each.fqn[1:]))
    found = []
    for node in (project[id] for id in sorted(ids)):
        if node.kind == "source":
            found.append(f"source:{_SELECTOR_SYNTAX.sub('?', node.id.removeprefix('source.'))}")
            continue
        name = ".".join(node.fqn)
        pattern = _SELECTOR_SYNTAX.sub("?", name)
        # A plain name would also match a folder. A pattern must match to the end.
        term = f"fqn:{pattern}" if "?" in pattern else f"fqn:{pattern[:-1]}[{pattern[-1]}]"
        shared = uses[name] > 1 or "?" in pattern
        found.append(f"{term},resource_type:{node.kind},package:{node.package}" if shared else term)
    return found


def may_idle(node: Resource, wrapped: Collection[str]) -> bool:
    """Whether dbt can be given a node that has passed, and only render it, to no effect."""
    takes_orders = node.materialized in wrapped and not node.batching
    return takes_orders and not node.is_latest_version and SENDS_QUERIES.isdisjoint(node.words)


def reads_selected_resources(project: Project, ids: Iterable[str]) -> bool:
    return any("selected_resources" in project[id].words for id in ids)


def unmatched(term: str) -> str:
    return f"The selection {term!r} matches no enabled node. Check its spelling."


def nothing_to_do(verb: str, chosen: str | None) -> str | None:
    """What is wrong with a selection that leaves no node, if anything is."""
    if chosen:
        return f"The selection {chosen!r} leaves nothing for `dbt {verb}` to do."
    # A project need not have seeds, snapshots, tests or sources.
    return (
        f"The project leaves nothing for `dbt {verb}` to do." if verb in ("run", "build") else None
    )


def undrawn(
    project: Project, selected: Iterable[str], drawn: Collection[str], with_sources: bool
) -> list[str]:
    """What this run selects, and no task of its group would run."""
    kinds = _KINDS_RUN_BY["build"] - {"saved_query"} | ({"source"} if with_sources else set())
    rest = (project[id] for id in selected if id in project.resources and id not in drawn)
    return sorted(node.id for node in rest if node.kind in kinds and has_work(node))


def some(ids: list[str]) -> str:
    return ", ".join(ids[:NAMED]) + (f" and {len(ids) - NAMED} more" if len(ids) > NAMED else "")
