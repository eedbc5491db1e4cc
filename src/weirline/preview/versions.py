"""One version of a project, as dbt has parsed and rendered it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from weirline.dbt.plan.manifest import SECTIONS, Json
from weirline.dbt.plan.project import Project, Resource
from weirline.preview.findings import Side
from weirline.preview.sql_text import Table


@dataclass(frozen=True)
class Rendering:
    """What dbt would send for a node, as far as that can be told without building it."""

    sql: tuple[str, ...] = ()  # its own, its hooks', and what its Jinja sent as it was rendered
    looked_up: frozenset[Table] = frozenset()  # the tables of which it asked whether they exist
    # False if its Jinja failed, or tried to write. Its code must then stand for it as well.
    is_whole: bool = True
    # Its SQL under `dbt run` or `dbt snapshot`, if that is not as under `dbt build`.
    in_own_verb: tuple[str, ...] = ()
    error: str | None = None  # of its Jinja, if nothing that a preview withheld can be the cause


@dataclass(frozen=True)
class Result:
    """Of a node that dbt has run."""

    status: str
    message: str = ""
    failures: int = 0  # the rows that a test found

    @property
    def passed(self) -> bool:
        return self.status in ("success", "pass", "warn", "no-op")

    @property
    def failed(self) -> bool:
        return not self.passed and self.status != "skipped"


@dataclass(frozen=True)
class Version:
    side: Side
    project: Project
    manifest: Json
    parsed: Any  # dbt's own object for that manifest, which only `builds` looks into
    roots: Mapping[str, Path]  # the folder of each package
    values: Mapping[str, Mapping[str, object]]  # what `var` and `env_var` give, by function
    settings: object  # those of dbt_project.yml that bear on how every node is built
    replaced_macros: frozenset[str]  # dbt's own, for which its materializations call the team's
    renderings: dict[str, Rendering] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> dict[str, Json]:
        parts = (self.manifest.get(part) or {} for part in SECTIONS)
        return {id: node for part in parts for id, node in part.items()}

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Of the nodes that leave a table or a view."""
        built = (node for node in self.project.resources.values() if node.is_built)
        return {node.id: table(node) for node in built if not node.is_empty}

    @cached_property
    def functions(self) -> dict[str, Table]:
        nodes = (self.manifest.get("functions") or {}).items()
        return {id: (node["schema"].lower(), node["alias"].lower()) for id, node in nodes}

    def buildable(self, ids: Iterable[str]) -> set[str]:
        known = self.project.resources.keys() & set(ids)
        return {id for id in known if id in self.tables or self.project[id].kind == "function"}

    def keys(self, id: str) -> Iterator[list[str]]:
        """The sets of columns that are said to identify a row of a model, the best first."""
        node = self.nodes[id]
        found: list[Any] = [node["config"].get("unique_key")]
        if node["resource_type"] == "snapshot":  # It has a row for each version of a key.
            renamed = node["config"].get("snapshot_meta_column_names") or {}
            found.insert(0, renamed.get("dbt_scd_id") or "dbt_scd_id")
        for test in (self.nodes[child] for child in self.project.children[id]):
            generic = test.get("test_metadata")
            if generic and test["attached_node"] == id and "unique" in generic["name"]:
                lists = (value for value in generic["kwargs"].values() if isinstance(value, list))
                if not test["config"].get("where"):
                    found.append(test.get("column_name") or next(lists, None))
        found.append(node.get("primary_key"))
        for key in filter(None, found):
            names = key.split(",") if isinstance(key, str) else key
            yield [str(name).strip().strip('"').lower() for name in names]


def table(node: Resource) -> Table:
    assert node.relation
    return node.relation.schema.lower(), node.relation.name.lower()


def dotted(table: Table) -> str:
    return ".".join(table)
