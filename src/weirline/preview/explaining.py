"""Which changed column of an edited model explains each changed column downstream.

Lineage gives the ways along which a change can come, and the comparison rules out those on which
nothing differs.
"""

from collections.abc import Iterator
from contextlib import suppress

from weirline.dbt.plan import statements
from weirline.dbt.plan.project import Resource
from weirline.dbt.plan.statements import ANYTHING
from weirline.errors import WeirlineError
from weirline.lineage import layouts, walk
from weirline.lineage.layouts import Layout
from weirline.lineage.models import ASKS_THE_WAREHOUSE, QUERIES, Model, Models
from weirline.lineage.traces import ROWS, Column
from weirline.preview.findings import Cause, Explanation, ModelDiff, Preview
from weirline.preview.sandbox import Sandbox
from weirline.preview.scope import Scope
from weirline.preview.versions import Rendering, dotted
from weirline.warehouse.sql import first_word

_NO_CAUSE = "no change that was compared leads to it"
_KEEP_VALUES = {"grant", "revoke", "comment", "analyze", "vacuum", "lock", "unload"}
_NOT_RENDERED = "its Jinja could not be rendered without a build"


def explain(preview: Preview, scope: Scope, sandbox: Sandbox) -> None:
    diffs = {m.relation: m for m in preview.models if m.relation and m.change != "removed"}
    project = _EditedProject(scope, sandbox)
    models = Models(project)

    def may_differ(column: Column) -> bool:
        if column.table not in project.affected:
            return False
        diff = diffs.get(column.table)
        return not diff or bool(diff.not_known) or _may_differ(diff, column.name)

    for table, diff in diffs.items():
        if diff.change == "added" or diff.not_known or not project.has_changed_parent(table):
            continue
        for name in _changed(diff):
            found = walk.upstream(models, Column(table, name), may_differ)
            causes = list(_causes(found, diffs))
            unknown = sorted({why for reasons in found.unknown.values() for why in reasons})
            # An edited model explains its own changes, unless another edit reaches them too.
            if causes or diff.change == "downstream":
                unknown = unknown or [_NO_CAUSE] * (not causes)
                diff.explanations.append(Explanation(name or None, causes, unknown))


def _changed(diff: ModelDiff) -> list[str]:
    rows = [ROWS] if diff.rows_added or diff.rows_removed else []
    named = (*diff.changed_columns, *diff.columns_retyped, *diff.columns_added)
    return [*dict.fromkeys(named), *rows]


def _may_differ(diff: ModelDiff, name: str) -> bool:
    # Rows that come and go may do so for a changed key.
    is_rekeyed = bool(diff.rows_added and diff.rows_removed) and name in diff.key
    # Among unpaired rows any column may have changed, even one whose values only moved.
    return name in _changed(diff) or is_rekeyed or diff.is_unpaired


def _causes(found: walk.Walk, diffs: dict[str, ModelDiff]) -> Iterator[Cause]:
    seen = set()
    for (table, name), role in found.roles.items():
        diff = diffs.get(table)
        if not diff or diff.change == "downstream" or table == found.start.table:
            continue
        if name != ROWS and name in _changed(diff):
            yield Cause(diff.name, name, role)
        elif ROWS in _changed(diff) and table not in seen:
            seen.add(table)
            yield Cause(diff.name, None, "filters")


class _EditedProject:
    """The working folder's version. Only what the change reaches is parsed."""

    def __init__(self, scope: Scope, sandbox: Sandbox) -> None:
        self._version, self._sandbox = scope.new, sandbox
        tables = scope.new.tables
        self.affected = {dotted(tables[id]): id for id in scope.affected & tables.keys()}
        self._live = {dotted(table): table for table in sandbox.live}

    def has(self, table: str) -> bool:
        return table in self.affected or table in self._live

    def has_changed_parent(self, table: str) -> bool:
        return table in self.affected and not self.affected.keys().isdisjoint(self._parents(table))

    def model(self, table: str) -> Model | None:
        id = self.affected.get(table)
        if not id or (node := self._version.project[id]).kind == "seed":
            return None
        rendering = self._version.renderings[id]
        sql = _queries(node, rendering) if rendering.is_whole else []
        doubts = [] if sql else [_NOT_RENDERED]
        if QUERIES.search(self._version.project.with_macros(self._version.nodes[id]["raw_code"])):
            doubts.append(ASKS_THE_WAREHOUSE)
        hooks = (text for text in rendering.sql if text not in sql)
        if any(table in targets or ANYTHING in targets for targets in map(_written, hooks)):
            doubts.append("a hook may write its table")
        entry = self._version.nodes[id]
        return Model(sql, self._parents(table), entry["config"], doubts, listed=entry["columns"])

    def given(self, table: str) -> Layout:
        # An edited seed may have other columns than its live table has.
        if table in self._live and table not in self.affected:
            with suppress(WeirlineError):
                found = self._sandbox.describe(self._sandbox.live.place(self._live[table]))
                return layouts.table(table, found.columns, is_whole=bool(found.columns))
        return layouts.table(table, (), is_whole=False)

    def inlined(self, cte: str, reader: str) -> str | None:
        """An ephemeral model is not compared, so it stays a part of each model that reads it."""
        return None

    def _parents(self, table: str) -> list[str]:
        project = self._version.project
        relations = (project[id].relation for id in project.named_parents(self.affected[table]))
        return [relation.table for relation in relations if relation]


def _queries(node: Resource, rendering: Rendering) -> list[str]:
    """A rendering has the query and then its hooks, and again so for a full refresh."""
    each = 1 + len(node.pre_hooks) + len(node.post_hooks) + node.has_sql_header
    branches = 2 if node.materialized == "incremental" else 1
    return list(dict.fromkeys(rendering.sql[: each * branches : each]))


def _written(sql: str) -> set[str]:
    """Each table as SCHEMA.TABLE. A grant or the like changes no value."""
    parts = (part for part in sql.split(";") if first_word(part) not in _KEEP_VALUES)
    return {".".join(name.split(".")[-2:]) for part in parts for name in statements.targets(part)}
