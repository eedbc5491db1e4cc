"""The columns that a table or a query gives, in order, even where only some of them are known."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from weirline.lineage import traces
from weirline.lineage.traces import NOTHING, ROWS, Trace


@dataclass(frozen=True)
class Field:
    name: str
    trace: Trace
    is_placed: bool = True  # False if its position among the table's columns is not known


@dataclass(frozen=True)
class Rest:
    """The columns of a table that are not known by name. A star passes each on under its name."""

    table: str  # empty if they come from no table, and `extra` then says why
    without: frozenset[str] = frozenset()
    extra: Trace = NOTHING  # what each of them is made from besides

    def named(self, name: str) -> Trace:
        return traces.of(self.table, name) | self.extra if self.table else self.extra

    @property
    def trace(self) -> Trace:
        """Of all of them together."""
        if not self.table:
            return self.extra
        reason = f"a star reads {self.table}, whose columns are not all known"
        return traces.unknown(reason, [self.table]) | self.extra


Item = Field | Rest


@dataclass(frozen=True)
class Layout:
    items: tuple[Item, ...] = ()
    rows: Trace = NOTHING  # what decides which rows there are

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items if isinstance(item, Field)]

    @property
    def is_whole(self) -> bool:
        return all(isinstance(item, Field) for item in self.items)

    @property
    def values(self) -> Trace:
        return traces.merged(item.trace for item in self.items)

    def may_have(self, name: str) -> bool:
        return bool(fields(self.items, name) or rests(self.items, name))

    def column(self, name: str) -> Trace:
        return one_of(name, fields(self.items, name) or rests(self.items, name), self.items)

    def stored_as(self, table: str) -> "Layout":
        """How a query sees the table that holds this result."""
        items: list[Item] = [
            Field(item.name, traces.of(table, item.name), item.is_placed)
            if isinstance(item, Field)
            else Rest(table, frozenset(self.names))
            for item in self.items
        ]
        return Layout(tuple(items), traces.of(table, ROWS, "filters"))


def table(name: str, columns: Iterable[str], *, is_whole: bool, is_ordered: bool = True) -> Layout:
    """Of a table that no query of the project makes."""
    known: list[Item] = [Field(each, NOTHING, is_whole and is_ordered) for each in columns]
    return Layout(tuple(known if is_whole else [*known, Rest(name)])).stored_as(name)


def unresolved(gap: Trace) -> Layout:
    return Layout((Rest("", extra=gap),), gap)


def fields(items: Iterable[Item], name: str) -> list[Trace]:
    return [item.trace for item in items if isinstance(item, Field) and item.name == name]


def rests(items: Iterable[Item], name: str) -> list[Trace]:
    open_ended = (item for item in items if isinstance(item, Rest))
    return [rest.named(name) for rest in open_ended if name not in rest.without]


def one_of(name: str, meanings: Sequence[Trace], among: Iterable[Item]) -> Trace:
    """The warehouse has accepted the query, so a name with one possible meaning has that one."""
    if len(set(meanings)) == 1:
        return meanings[0]
    if meanings:
        either = traces.merged(meanings)
        columns = sorted({".".join(read.column) for read in either.reads if read.column.name})
        choice = f": it may be read from {' or '.join(columns)}" if columns else ""
        return either.doubted(f"the name {name} is ambiguous{choice}")
    tables = {read.column.table for item in among for read in item.trace.reads}
    return traces.unknown(f"nothing that it reads is known to have a column {name}", tables)


def without(items: Iterable[Item], names: Collection[str]) -> list[Item]:
    return [
        replace(item, without=item.without.union(names)) if isinstance(item, Rest) else item
        for item in items
        if isinstance(item, Rest) or item.name not in names
    ]


def adding(item: Item, trace: Trace) -> Item:
    if isinstance(item, Rest):
        return replace(item, extra=item.extra | trace)
    return replace(item, trace=item.trace | trace)


def placed(items: Sequence[Item]) -> int:
    """How many of the first items have a known position."""
    unsure = (n for n, item in enumerate(items) if isinstance(item, Rest) or not item.is_placed)
    return next(unsure, len(items))


def at(items: Sequence[Item], position: int, reason: str) -> Trace:
    """The column at a position, counted from 0. The `reason` is given if that is not known."""
    if position < (sure := placed(items)):
        return items[position].trace
    return traces.merged(item.trace for item in items[sure:] or items).doubted(reason)


def stacked(first: Sequence[Item], second: Sequence[Item], reason: str) -> tuple[Item, ...]:
    """Paired by position, with the first side's names. The `reason` is for an unsure pair."""
    sure = placed(first)
    tail = second[min(sure, placed(second)) :] or second
    any_later = traces.merged(item.trace for item in tail).doubted(reason)
    return tuple(
        adding(item, at(second, position, reason) if position < sure else any_later)
        for position, item in enumerate(first)
    )


def renamed(layout: Layout, names: Sequence[str]) -> Layout:
    """As by `as t (a, b)`."""
    if not names:
        return layout
    reason = "an alias names columns by position, and not every position is known"
    items, sure = layout.items, placed(layout.items)
    first = [Field(name, at(items, position, reason)) for position, name in enumerate(names)]
    return Layout((*first, *items[min(sure, len(names)) :]), layout.rows)
