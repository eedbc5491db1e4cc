"""Read dbt's manifest.json. No other file of the plan knows its shape."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from weirline.dbt.plan import fingerprints
from weirline.dbt.plan.project import (
    OF_ONE_CALL,
    SENDS_QUERIES,
    Batching,
    NodeHook,
    Project,
    Relation,
    Resource,
    called_as,
    words,
)
from weirline.graphs import reach

Json = Mapping[str, Any]

SECTIONS = (
    *("nodes", "sources", "unit_tests", "functions", "exposures"),
    *("metrics", "semantic_models", "saved_queries"),
)
BUILT_IN = frozenset({"dbt", "dbt_redshift", "dbt_postgres"})
NOTABLE = fingerprints.READS_INVOCATION | SENDS_QUERIES | OF_ONE_CALL | {"selected_resources"}

# What the macros in these files do shows in a node's name or in its rendered SQL.
_SHOWS_IN_SQL = re.compile(
    r"macros/(get_custom_name|utils|generic_test_sql)/|tests/"
    r"|.*/(where_subquery|is_incremental|timestamps|datetime|freshness)\.sql"
)
_SENDS_DIRECTLY = re.compile(r"\badapter\s*\.\s*(execute|add_query)\s*\(")
_EXPRESSIONS = (
    *("unique_key", "incremental_predicates", "predicates", "updated_at", "check_cols"),
    *("dbt_valid_to_current", "fail_calc"),
)


@dataclass(frozen=True)
class Code:
    """A model's file, as dbt has it in the model's node."""

    text: str
    checksum: str


def read(manifest: Json, files: str = "", overriding: Collection[str] = ()) -> Project:
    """`overriding` are the packages whose macros `dispatch` puts before dbt's own."""
    name = manifest["metadata"]["project_name"]
    macros = _Macros(_code_by_name(manifest["macros"]))
    nodes = {id: node for part in SECTIONS for id, node in (manifest.get(part) or {}).items()}
    return Project(
        name,
        {id: _resource(node, nodes, macros) for id, node in nodes.items()},
        files,
        manifest["metadata"]["dbt_version"],
        manifest.get("selectors") or {},
        macros.code,
        next(replaced_macros(manifest["macros"], {name, *overriding}), None),
        frozenset(manifest.get("disabled") or ()),
    )


def models(manifest: Json) -> dict[str, Json]:
    return {id: node for id, node in manifest["nodes"].items() if node["resource_type"] == "model"}


def with_code(model: Json, code: Code) -> Json:
    checksum = model["checksum"] | {"checksum": code.checksum}
    return {**model, "raw_code": code.text, "checksum": checksum}


def read_again(project: Project, models: Mapping[str, Json], files: str) -> Project:
    """What `read` would give, if only the code of these models has changed."""
    macros, known = _Macros(project.macros), project.resources
    edited = {id: _resource(model, known, macros) for id, model in models.items()}
    return replace(project, resources={**known, **edited}, files=files)


def files(manifest: Json) -> set[tuple[str, str]]:
    """The package and the path of each file of the team's that the manifest was made from."""
    listed = [(manifest.get(part) or {}).values() for part in (*SECTIONS, "macros", "docs")]
    found = set()
    for node in (node for nodes in (*listed, *manifest["disabled"].values()) for node in nodes):
        found.add((node["package_name"], node["original_file_path"]))
        if properties := node.get("patch_path"):
            package, _, path = properties.partition("://")
            found.add((package, path))
    return {(package, path) for package, path in found if package not in BUILT_IN}


def _code_by_name(macros: Json) -> dict[str, tuple[str, ...]]:
    code = defaultdict(list)
    for macro in macros.values():
        if macro["package_name"] not in BUILT_IN:
            code[called_as(macro["name"])].append(macro["macro_sql"])
    return {name: tuple(sorted(texts)) for name, texts in code.items()}


class _Macros:
    """Calls are found by name, since dbt's own list lacks those made only `if execute`."""

    def __init__(self, code: Mapping[str, tuple[str, ...]]) -> None:
        self.code = code
        self.words = cache(lambda name: words(" ".join(self.code[name])))
        self.sends_directly = cache(lambda name: _SENDS_DIRECTLY.search(" ".join(self.code[name])))
        self.digest = cache(lambda name: fingerprints.digest(self.code[name]))

    def used_by(self, names: set[str]) -> set[str]:
        known = self.code.keys()
        return reach(known & names, lambda name: known & self.words(name))


def _resource(node: Json, known: Collection[str], macros: _Macros) -> Resource:
    kind, config = node["resource_type"], node.get("config") or {}
    code = node.get("raw_code") or ""
    jinja = f"{code} {node.get('unrendered_config')} {node.get('test_metadata')}"
    own = words(jinja)
    called = macros.used_by(own)
    used = called | macros.used_by(building_macros(config))
    parents = (node.get("depends_on") or {}).get("nodes") or ()
    meta = config.get("meta") or node.get("meta") or {}
    is_latest = node.get("version") is not None and node["version"] == node.get("latest_version")
    has_pointer = is_latest and (config.get("latest_version_pointer") or {}).get("enabled")
    return Resource(
        id=node["unique_id"],
        parents=tuple(parent for parent in dict.fromkeys(parents) if parent in known),
        fqn=tuple(node["fqn"]),
        relation=_relation(node),
        file=node["original_file_path"],
        compiled_file=_compiled_file(node),
        definition=fingerprints.definition(node, map(macros.digest, used)),
        settings=fingerprints.settings(node),
        code=code if kind == "operation" else "",
        words=NOTABLE & own.union(*map(macros.words, called)),
        is_empty=kind in ("model", "snapshot", "test") and not code.strip(),
        materialized=config.get("materialized") or "",
        strategy=config.get("strategy" if kind == "snapshot" else "incremental_strategy"),
        has_unique_key=bool(config.get("unique_key")),
        full_refresh=config.get("full_refresh"),
        batching=_batching(config),
        is_late_binding=config.get("bind") is False,
        is_latest_version=is_latest,
        continues_on_error=config.get("on_error") == "continue",
        stores_failures=config.get("store_failures"),
        only_warns=str(config.get("severity")).lower() == "warn",
        has_sql_header=bool(config.get("sql_header")),
        has_view_beside=bool(has_pointer) or config.get("store_failures_as") == "view",
        sends_directly=bool(_SENDS_DIRECTLY.search(jinja)) or any(map(macros.sends_directly, used)),
        pre_hooks=_hooks(config.get("pre-hook")),
        post_hooks=_hooks(config.get("post-hook")),
        grantees=_grantees(config.get("grants")),
        expressions=tuple(_expressions(config)),
        has_freshness=kind == "source" and _has_freshness(node.get("freshness") or {}),
        change_marker=meta.get("change_marker") if kind == "source" else None,
    )


def building_macros(config: Json) -> set[str]:
    """The names that a materialization or a strategy of the project's own would have."""
    kind, strategy = config.get("materialized"), config.get("incremental_strategy")
    own = {f"materialization_{kind}_{adapter}" for adapter in ("default", "redshift", "postgres")}
    return own | {f"get_incremental_{strategy}_sql"}


def _relation(node: Json) -> Relation | None:
    name = node.get("identifier") or node.get("alias")
    if name and node["resource_type"] in ("model", "seed", "snapshot", "test", "source"):
        return Relation(node["database"] or "", node["schema"], name)
    return None


def _compiled_file(node: Json) -> str:
    """A file that defines several nodes becomes a folder, and a snapshot's always does.

    dbt 1.11 writes no compiled file for a snapshot.
    """
    file, own = PurePosixPath(node["original_file_path"]), PurePosixPath(node["path"])
    if node["resource_type"] == "snapshot":
        file /= f"{node['name']}.sql"
    elif file.name != own.name:
        file /= own
    return f"compiled/{node['package_name']}/{file}"


def _batching(config: Json) -> Batching | None:
    kind = config.get("materialized"), config.get("incremental_strategy")
    if kind != ("incremental", "microbatch") or not config.get("begin"):
        return None
    begin = datetime.fromisoformat(config["begin"]).replace(tzinfo=None)
    return Batching(begin, config["batch_size"], config["lookback"], config["event_time"])


def _hooks(hooks: list[Json] | None) -> tuple[NodeHook, ...]:
    return tuple(NodeHook(hook["sql"], hook["transaction"]) for hook in hooks or ())


def _grantees(grants: Json | None) -> tuple[str, ...] | None:
    return tuple(str(name) for names in grants.values() for name in names) if grants else None


def _expressions(config: Json) -> Iterator[str]:
    for name in _EXPRESSIONS:
        value = config.get(name) or ()
        for text in value if isinstance(value, list | tuple) else [value]:
            if text not in ("all", "count(*)"):
                yield f"select {text}"
    for name in ("warn_if", "error_if"):
        if config.get(name) not in (None, "!= 0"):
            yield f"select 0 {config[name]}"


def _has_freshness(freshness: Json) -> bool:
    limits = (freshness.get(name) or {} for name in ("warn_after", "error_after"))
    return any(limit.get("count") is not None and limit.get("period") for limit in limits)


def replaced_macros(macros: Json, overriding: Collection[str]) -> Iterator[str]:
    """Those of the `overriding` packages that dbt's materializations call in place of its own."""
    building = {
        called_as(macro["name"])
        for macro in macros.values()
        if macro["package_name"] in BUILT_IN
        and not _SHOWS_IN_SQL.match(macro["original_file_path"])
        and not macro["name"].startswith("materialization_")
    }
    packages = set(overriding) - BUILT_IN
    own = (macro["name"] for macro in macros.values() if macro["package_name"] in packages)
    return (name for name in own if called_as(name) in building)
