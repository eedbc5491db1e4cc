"""Resolve the project's tables, each once and only when a question reaches it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, Protocol

from sqlglot import exp

from weirline.lineage import layouts, materializations, order, traces
from weirline.lineage.layouts import Field, Layout, Rest
from weirline.lineage.sql import parsing, queries, writes
from weirline.lineage.traces import Read, Trace

INLINED = "__dbt__cte__"  # starts the name of the CTE that dbt makes of an ephemeral model
# The calls in Jinja that send a query. Those of the second line are dbt's own macros.
QUERIES = re.compile(
    r"\b(?:run_query|statement|adapter\s*\.\s*(?:execute|add_query)"
    r"|get_intervals_between|dbt\s*\.\s*date_spine|collect_freshness\w*)\s*\("
)
ASKS_THE_WAREHOUSE = "its Jinja queries the warehouse, so its SQL may depend on any value there"
OTHER_DATA = "its Jinja queries the warehouse, so with other data its SQL may read other columns"


@dataclass(frozen=True)
class Model:
    """A model or a snapshot."""

    sql: Sequence[str] = ()  # an incremental model may have one for each branch
    parents: Collection[str] = ()  # tables
    config: Mapping[str, Any] = field(default_factory=dict)
    doubts: Sequence[str] = ()  # why its SQL may not be all that makes its table
    may_read: Collection[str] = ()  # the tables that a doubt may hide, besides its parents
    may_have_more_columns: bool = False
    lookups: Sequence[str] = ()  # the queries that its Jinja sent
    hooks: Sequence[str] = ()  # the statements that write its table, each with a `writes.target`
    listed: Collection[str] = ()  # the columns in its YAML, in order
    is_new: bool = False  # Its table grows, and the last build made it anew.
    documented: Sequence[str] = ()  # its table's columns, as the docs site's catalog has them
    cte: str = ""  # An ephemeral model is this CTE of another model's SQL.


class Project(Protocol):
    def has(self, table: str) -> bool: ...

    def model(self, table: str) -> Model | None:
        """None if no query of the project makes the table."""

    def given(self, table: str) -> Layout:
        """Of a table that is no model."""

    def inlined(self, cte: str, reader: str) -> str | None:
        """The ephemeral model that this CTE of the reader's stands for."""


class Models:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.model = cache(project.model)
        self.given = cache(project.given)
        self.made = cache(self._made)
        self._parse = cache(parsing.parse)
        self._seen: dict[str, Layout] = {}
        self._under_way: set[str] = set()

    def seen(self, table: str) -> Layout:
        """The table as its readers see it. That needs its parents only if it ends in a star."""
        if table in self._under_way:  # It reads itself, as an incremental model does.
            return _nothing_known(table)
        # A chain of stars can be longer than Python's stack, so this keeps its own.
        waiting, begun = [table], set()
        while waiting:
            each = waiting[-1]
            if each in self._seen or each in self._under_way:
                waiting.pop()
            elif not (model := self.model(each)):
                self._seen[each] = self.given(each).stored_as(each)
            elif each in begun:
                self._under_way.add(each)
                self._seen[each] = self._resolve(each, model, self.seen).stored_as(each)
                self._under_way.remove(each)
            elif (alone := self._resolve(each, model, _nothing_known)).is_whole:
                self._seen[each] = alone.stored_as(each)
            else:
                begun.add(each)
                waiting += (parent for parent in model.parents if parent not in begun)
        return self._seen[table]

    def _made(self, table: str) -> Layout | None:
        """Each column in terms of the tables that the model reads. None if it is no model."""
        model = self.model(table)
        return self._resolve(table, model, self.seen) if model else None

    def _resolve(self, table: str, model: Model, seen: Callable[[str], Layout]) -> Layout:
        tables, branches = _Tables(self._project, table, seen), []
        for sql in model.sql:
            try:
                branches.append(queries.resolve(self._query(sql, model.cte), tables))
            except parsing.Unreadable as why:
                branches.append(layouts.unresolved(_unread(sql, str(why), model.parents)))
        besides = traces.merged(self._looked_up(sql, model, tables) for sql in model.lookups)
        reasons = filter(None, [*model.doubts, materializations.own_way(model.config)])
        hidden = {*model.parents, *model.may_read, *tables.read}
        doubts = traces.merged(traces.unknown(why, hidden) for why in reasons)
        if not branches:
            return layouts.unresolved(doubts)
        if model.lookups and ASKS_THE_WAREHOUSE not in model.doubts:
            besides |= traces.unknown(OTHER_DATA, hidden, is_ahead=True)
        found = _in_order(materializations.apply(reduce(_either, branches), model.config), model)
        for text in materializations.with_subqueries(model.config):
            besides |= self._of_setting(text, table, model, tables)
        more = [Rest("", frozenset(found.names), doubts)] * model.may_have_more_columns
        found = Layout((*found.items, *more), found.rows | doubts | besides)
        for sql in model.hooks:
            try:
                found = writes.apply(parsing.statement(sql), found, tables)
            except parsing.Unreadable as why:
                gap = _unread(sql, f"a hook is not followed: {why}", {table, *hidden})
                found = Layout(found.items, found.rows | gap)
        return materializations.after_hooks(found, model.config) if model.hooks else found

    def _looked_up(self, sql: str, model: Model, tables: "_Tables") -> Trace:
        """Whatever can change this query's answer can change any part of the model's SQL."""
        try:
            answer = queries.resolve(self._parse(sql), tables)
        except parsing.Unreadable:
            return _unread(sql, ASKS_THE_WAREHOUSE, model.parents)
        read = answer.values | answer.rows
        return Trace(frozenset(Read(each.column, "shapes") for each in read.reads), read.gaps)

    def _of_setting(self, text: str, table: str, model: Model, tables: "_Tables") -> Trace:
        """dbt puts such an expression in a statement that has the table under these aliases."""
        itself = ".".join(f'"{part}"' for part in table.split(".", 1))
        both = f"{itself}, {itself} as dbt_internal_dest, {itself} as dbt_internal_source"
        if "{" not in text:
            with suppress(parsing.Unreadable):
                sql = f"select 1 from {both} where ({text}\n)"
                return queries.resolve(self._parse(sql), tables).rows
        return _unread(text, "a setting has SQL that is not followed", model.parents)

    def _query(self, sql: str, cte: str) -> exp.Expression:
        query = self._parse(sql)
        if not cte:
            return query
        for each in query.find_all(exp.CTE):
            if parsing.alias(each) == cte:
                return each.this
        raise parsing.Unreadable("its SQL was not found in the models that read it")


@dataclass
class _Tables:
    project: Project
    reader: str
    seen: Callable[[str], Layout]
    read: set[str] = field(default_factory=set)

    def has(self, table: str) -> bool:
        return self.project.has(table)

    def layout(self, table: str) -> Layout:
        self.read.add(table)
        if "." in table:
            return self.seen(table)
        reason = f"it reads {table} with no schema, so the search path decides which table that is"
        found = _nothing_known(table)
        return Layout(found.items, found.rows | traces.unknown(reason, [table]))

    def inlined(self, cte: str) -> str | None:
        return self.project.inlined(cte, self.reader) if cte.startswith(INLINED) else None


def _unread(sql: str, reason: str, tables: Collection[str]) -> Trace:
    """The SQL may also read tables by name, and then its text has those names."""
    return traces.unknown(reason, {*tables, *parsing.possible_tables(sql)})


def _in_order(found: Layout, model: Model) -> Layout:
    if materializations.is_made_by_contract(model.config):
        found = order.as_listed(found, [name.lower().strip('"') for name in model.listed])
    if materializations.grows(model.config) and not model.is_new:
        return order.if_confirmed(found, model.documented)
    return found


def _nothing_known(table: str) -> Layout:
    return layouts.table(table, (), is_whole=False)


def _either(one: Layout, other: Layout) -> Layout:
    """Two branches of one model, whose columns dbt pairs by name."""

    def also(layout: Layout, name: str) -> Trace:
        return layout.column(name) if layout.may_have(name) else traces.NOTHING

    items = [
        layouts.adding(item, also(other, item.name)) if isinstance(item, Field) else item
        for item in one.items
    ]
    for item in other.items:
        if isinstance(item, Field) and item.name not in one.names:
            items.append(layouts.adding(item, also(one, item.name)))
        elif isinstance(item, Rest) and item not in items:
            items.append(item)
    return Layout(tuple(items), one.rows | other.rows)
