"""What a name means at one place in a query."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sqlglot import exp

from weirline.lineage import layouts, traces
from weirline.lineage.layouts import Item, Layout, Rest
from weirline.lineage.traces import Trace


class Tables(Protocol):
    def has(self, table: str) -> bool:
        """Whether SCHEMA.TABLE is one of the project's."""

    def layout(self, table: str) -> Layout:
        """Any name has one, in which perhaps no column is known."""

    def inlined(self, cte: str) -> str | None:
        """The ephemeral model that dbt has written out as this CTE, if it is one."""


@dataclass
class Scope:
    tables: Tables
    resolve: Callable[[exp.Expression, "Scope"], Layout]  # of a query within this scope
    ctes: Mapping[str, Layout] = field(default_factory=dict)
    outer: "Scope | None" = None
    sources: dict[tuple[str, ...], Layout] = field(default_factory=dict)  # by each qualifier
    items: list[Item] = field(default_factory=list)  # what a bare name or a bare star can mean
    aliases: dict[str, list[Trace]] = field(default_factory=dict)  # of the select list so far
    elements: set[str] = field(default_factory=set)  # the names that unnesting has given
    windows: dict[str, exp.Expression] = field(default_factory=dict)
    _proved: dict[str, Trace] = field(default_factory=dict)

    def inner(self, ctes: Mapping[str, Layout] | None = None) -> "Scope":
        return Scope(self.tables, self.resolve, {**self.ctes, **(ctes or {})}, self)

    def source(self, qualifier: Sequence[str]) -> Layout | None:
        found = (each.sources.get(tuple(qualifier[-2:])) for each in self._outwards())
        return next(filter(None, found), None)

    def is_element(self, name: str) -> bool:
        return any(name in each.elements for each in self._outwards())

    def column(self, path: Sequence[str]) -> Trace:
        """What follows the column's name in the `path` leads into a SUPER value."""
        is_column = False  # A table's name comes first, unless the table lacks what follows it.
        for scope in self._outwards():
            is_column |= bool(layouts.fields(scope.items, path[0]))
            for length in range(1, min(len(path), 4)):
                source = scope.sources.get(tuple(path[:length][-2:]))
                if source and (source.may_have(path[length]) or not is_column):
                    return scope._qualified(source, path[length])
            if path[0] in scope.elements:
                break
        visible = (item for scope in self._outwards() for item in scope.items)
        meanings = self._meanings(path[0])
        if len(meanings) == 1 and path[0] not in self.aliases:
            self._proved[path[0]] = meanings[0]
        is_listed = layouts.fields(self.items, path[0]) or not layouts.rests(self.items, path[0])
        if path[0] in self.aliases and len(set(meanings)) > 1 and not is_listed:
            tables = sorted({item.table for item in self.items if isinstance(item, Rest)} - {""})
            column = f"a column of {' or '.join(tables) or 'a table'} that is not known"
            return traces.merged(meanings).doubted(f"{path[0]} may be an alias, or {column}")
        return layouts.one_of(path[0], meanings, visible)

    def _qualified(self, source: Layout, name: str) -> Trace:
        found = source.column(name)
        if found in layouts.rests(self.items, name):
            self._proved[name] = found
        return found

    def _meanings(self, name: str) -> list[Trace]:
        """Redshift prefers a table's column to an earlier alias, and both to an outer query's."""
        possible: list[Trace] = []
        for scope in self._outwards():
            if known := layouts.fields(scope.items, name):
                return possible + known
            # An earlier use has shown that a table has this column, though none lists it.
            if name in scope._proved:
                return [*possible, scope._proved[name]]
            possible += layouts.rests(scope.items, name)
            if name in scope.aliases:
                return possible + scope.aliases[name]
        return possible

    def _outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer
