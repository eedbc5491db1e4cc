"""Have dbt parse a project, then say what its nodes are and what each selection means."""

import fnmatch
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from dbt.cli.main import dbtRunner
from dbt.flags import get_flags
from dbt.graph import selector_methods
from dbt_common.exceptions import DbtBaseException
from dbt_common.utils.encoding import JSONEncoder
from dotenv import dotenv_values

from weirline.dbt.overlay.copy import check_redirects
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.dbt.plan import candidates
from weirline.dbt.plan import manifest as manifests
from weirline.dbt.plan.built_relations import BuiltRelations
from weirline.dbt.plan.project import Project, Relation, Resource
from weirline.dbt.probe import context, exposures
from weirline.dbt.probe.inputs import Inputs
from weirline.dbt.speedups.patching import swap
from weirline.graphs import reach

_QUIET = ["--no-write-json", "--log-level-file", "none", "--no-use-colors"]
_DONE = ("unmodified", "old", "success", "pass", "no-op")
_TABLES = ("nodes", "sources", "unit_tests", "functions", "metrics", "semantic_models")
# In a selector's JSON, a term that depends on earlier runs or on another selector.
_TERM = re.compile(r'"method": "(state|result|source_status|selector)"[^{}]*"value": "([^"]*)"')


def compare_with_nothing() -> None:
    """A graph must have a task for all that any run may select, so every node needs its work."""
    for name in ("State", "Result", "SourceStatus"):
        method = getattr(selector_methods, f"{name}SelectorMethod")
        swap(method, "search", lambda _, nodes, word: set() if word in _DONE else nodes)


def nodes(folder: str, task: Inputs) -> dict[str, dict[str, Any]]:
    """The fields of a `graph_plan.ManifestNode`, by unique id."""
    manifest = _parse(folder, json.dumps(task, sort_keys=True))
    return {
        id: _describe(node, manifest.metadata.project_name)
        for table in _TABLES
        for id, node in getattr(manifest, table).items()
    }


def own_schemas(folder: str, task: Inputs, database: str) -> list[str]:
    manifest = _parse(folder, json.dumps(task, sort_keys=True))
    places = (
        Resource(
            id,
            relation=Relation(node.database or "", node.schema, node.identifier),
            materialized=node.config.get("materialized") or "",
        )
        for id, node in (manifest.nodes | manifest.sources).items()
    )
    return sorted(BuiltRelations.of(places, database).own_schemas)


def selected(folder: str, task: Inputs, words: list[str], terms: list[str]) -> list[str]:
    """What `dbt ls` with `words` selects. Each of `terms` must match a node."""
    manifest = _parse(folder, json.dumps(task, sort_keys=True))
    listing = ["ls", "--output", "json", "--output-keys", "unique_id", *words]
    ids = (
        json.loads(line)["unique_id"] for line in _invoke(listing, folder, task, manifest, terms)
    )
    known = {id for table in _TABLES for id in getattr(manifest, table)}
    # dbt lists a file with nothing in it, and never runs it.
    empty = {id for id, node in manifest.nodes.items() if node.empty}
    return [id for id in ids if id in known and id not in empty]


def untestable(folder: str, task: Inputs, words: list[str], database: str) -> list[str]:
    """Why `test_first` cannot be used for what `dbt ls` with `words` selects."""
    root = ProjectFolder.read(Path(folder))
    check_redirects([root, *root.packages(task["env"])])
    project = _project(folder, json.dumps(task, sort_keys=True))
    return list(candidates.refusals(project, selected(folder, task, words, []), database))


def relations(folder: str, task: Inputs) -> dict[str, Any]:
    """What `releases.relations` reads, but with each `meta.monitors` still as it was written."""
    manifest = _parse(folder, json.dumps(task, sort_keys=True))
    known = {
        id: node
        for id, node in (manifest.nodes | manifest.sources).items()
        if id.startswith(("model.", "seed.", "snapshot.", "source."))
    }
    tests, exposed = defaultdict(set), exposures.by_node(manifest)
    for id, node in manifest.nodes.items():
        if id.startswith("test."):
            for tested in _tested_by(node, manifest.sources):
                tests[tested].add(id)
    return {
        "nodes": {
            id: [
                f"{node.schema}.{node.identifier}".lower(),
                node.config.get("materialized") or "",
                sorted(set(node.depends_on_nodes)),
            ]
            for id, node in known.items()
        },
        "disabled": sorted(manifest.disabled),
        "tests": {id: sorted(tests[id]) for id in known if id in tests},
        "exposures": {id: sorted(exposed[id]) for id in known if id in exposed},
        "tunings": {
            id: value
            for id, node in known.items()
            if node.config.get("materialized") != "ephemeral"
            for key, value in {**node.meta, **(node.config.get("meta") or {})}.items()
            if str(key).lower() == "monitors"
        },
    }


def comparing_selectors(folder: str, task: Inputs) -> list[str]:
    """The selectors that depend on earlier runs, and "" too if one of them is the default."""
    selectors = _parse(folder, json.dumps(task, sort_keys=True)).selectors
    terms = {
        name: _TERM.findall(json.dumps(selector["definition"], default=str, sort_keys=True))
        for name, selector in selectors.items()
    }

    def referred_to(name: str) -> list[str]:
        patterns = [value for method, value in terms[name] if method == "selector"]
        return [other for pattern in patterns for other in fnmatch.filter(selectors, pattern)]

    comparing = {name for name in terms if any(method != "selector" for method, _ in terms[name])}
    found = [name for name in selectors if reach([name], referred_to) & comparing]
    return [*found, ""] if any(selectors[name].get("default") for name in found) else found


def whole_graph(folder: str, task: Inputs) -> dict[str, Any]:
    """All that `graph_file` saves. As in a run on that folder, dbt's own .env file counts."""
    dotenv = dotenv_values(Path(folder, ".env"))
    task["env"] |= {k: v or "" for k, v in dotenv.items() if k not in os.environ}
    manifest, described = _parse(folder, json.dumps(task, sort_keys=True)), nodes(folder, task)
    named = {"": [], **{name: ["--selector", name] for name in manifest.selectors}}
    selectors = {}
    for name, words in named.items():
        with suppress(DbtBaseException):  # a run that uses it will say what is wrong
            selectors[name] = sorted(selected(folder, task, words, []))
    listed = set(selected(folder, task, ["--select", "fqn:*", "source:*"], []))
    return {
        "eager": get_flags().INDIRECT_SELECTION == "eager",
        "selectors": selectors,
        "nodes": {
            id: {"node": described[id], "listed": id in listed, **_selectable(node)}
            for table in _TABLES
            for id, node in getattr(manifest, table).items()
        },
    }


def _tested_by(test: Any, sources: Mapping[str, Any]) -> list[str]:
    """The node that a generic test is attached to, or all that a singular test reads."""
    if attached := getattr(test, "attached_node", None):
        return [attached]
    # dbt attaches no test to a source. The test's `model` argument tells which one it is on.
    model = test.test_metadata.kwargs.get("model", "") if hasattr(test, "test_metadata") else ""
    read = {id: sources[id] for id in test.depends_on_nodes if id in sources}
    own = [id for id, each in read.items() if f"'{each.source_name}', '{each.name}'" in model]
    return own or list(test.depends_on_nodes)


def _selectable(node: Any) -> dict[str, Any]:
    return {
        "fqn": node.fqn,
        "versioned": getattr(node, "is_versioned", False),
        "tags": sorted(getattr(node, "tags", ())),
        "path": node.original_file_path,
        "properties": (getattr(node, "patch_path", None) or "").partition("://")[2] or None,
        "materialized": getattr(node.config, "materialized", None),
    }


@cache
def _project(folder: str, task: str) -> Project:
    return manifests.read(as_written(_parse(folder, task)))


def as_written(manifest: Any) -> manifests.Json:
    """What manifest.json would hold, where a date in a config is text."""
    whole = manifest.writable_manifest().to_dict(omit_none=False)
    return dict(json.loads(json.dumps(whole, cls=JSONEncoder)))


@cache
def _parse(folder: str, task: str) -> Any:
    return _invoke(["parse"], folder, json.loads(task))


def _invoke(
    words: list[str], folder: str, task: Inputs, manifest: Any = None, terms: Collection[str] = ()
) -> Any:
    unmatched = []

    def notice(event: Any) -> None:
        name = event.info.name
        empty = name == "NoNodesForSelectionCriteria" and event.data.spec_raw in terms
        if empty or name == "SelectorReportInvalidSelector":
            unmatched.append(event.info.msg)

    # dbt throws its parse cache away when vars change, so each set of them has its own.
    name = hashlib.sha256(json.dumps([folder, task], sort_keys=True).encode()).hexdigest()[:12]
    places = ["--project-dir", folder, "--target-path", str(context.WORK / "target" / name)]
    places += ["--log-path", str(context.WORK)]
    with context.variables(task["env"]):
        flags = [*_QUIET, *places, *context.BareProfile().flags(), "--vars", task["vars"]]
        done = dbtRunner(manifest, [notice]).invoke([*words, *flags])
    if not done.success:
        raise done.exception
    if unmatched:
        raise LookupError(unmatched[0])
    return done.result


def _describe(node: Any, project: str) -> dict[str, Any]:
    kind, name = str(node.resource_type), node.name
    if kind == "source":
        name = f"{node.source_name}.{name}"
    elif kind == "model" and node.version is not None:
        name = f"{name}.v{node.version}"
    package = "" if node.package_name == project else node.package_name
    folders = [part for part in PurePath(node.original_file_path).parent.parts if part != ".."]
    return {
        "kind": kind,
        "name": name,
        "package": package,
        "folder": [*filter(None, [package]), *folders],
        "parents": sorted(set(node.depends_on_nodes)),
        "ephemeral": kind == "model" and node.is_ephemeral_model,
        "has_freshness": kind == "source" and node.has_freshness,
        "is_view": kind == "model" and node.config.materialized == "view",
    }
