"""Whether a load's columns are as they were: all there, of the same types, and as full."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import log

from weirline.history.change import Arrived
from weirline.history.monitors.clock import DAY
from weirline.history.monitors.series import ENOUGH
from weirline.history.monitors.tuning import Kind, Tuning
from weirline.history.monitors.volume import LASTING
from weirline.progress import several

LEAST_RISE = 0.2  # in a column's share of empty values, over the most that it has had
SURE = 14  # Chance gives such a rise less than once in e to this power, which is a million.
POOLED = 5  # Loads with fewer rows than this are judged together.
_FADING = 0.98  # with each load, of what is remembered


@dataclass
class Emptiness:
    """How empty a column has been."""

    loads: int = 0
    rows: float = 0
    empty: float = 0
    most: float = 0  # the largest share of a load's rows in which it was empty

    def learn(self, rows: int, empty: int) -> None:
        self.loads += 1
        self.rows = round(self.rows * _FADING + rows, 2)
        self.empty = round(self.empty * _FADING + empty, 2)
        self.most = round(max(self.most * (1 + _FADING) / 2, empty / rows if rows else 0), 4)

    def is_surely_emptier(self, rows: int, empty: int) -> bool:
        """By Chernoff's bound on the binomial distribution."""
        usual, share = (self.empty + 0.5) / (self.rows + 1), empty / max(rows, 1)
        if share <= usual:
            return False
        of_filled = (1 - share) * log((1 - share) / (1 - usual)) if share < 1 else 0
        return rows * (share * log(share / usual) + of_filled) >= SURE


@dataclass
class Column:
    type: str
    in_loads: Emptiness = field(default_factory=Emptiness)
    # A read of most of a database's table has old rows, which may be quite unlike the new ones.
    in_source: Emptiness = field(default_factory=Emptiness)
    is_optional: bool = False  # Loads have been without it.
    trouble: tuple[Kind, str] | None = None  # with a clause that tells it
    odd_since: int = 0
    odd_loads: int = 0
    odd_rows: int = 0  # of the last load in which it was too empty

    def past(self, load: Arrived) -> Emptiness:
        return self.in_source if _is_most_of_source(load) else self.in_loads


@dataclass
class Columns:
    """Those of one task's loads."""

    known: dict[str, Column] = field(default_factory=dict)
    first: int = 0
    pool: Arrived | None = None

    def take(self, at: int, arrived: Arrived, tuning: Tuning, is_edited: bool) -> set[Kind]:
        """Return the kinds of trouble that have lasted, and so have become normal.

        An edit excuses what it changes, but not what was wrong before.
        """
        if not arrived.types:  # An empty file shows nothing.
            return set()
        self.first = self.first or at
        pooled = _joined(None if is_edited else self.pool, arrived)
        self.pool = pooled if pooled.rows < POOLED else None
        lasted: set[Kind] = set()
        self.known |= {n: Column(type) for n, type in pooled.types.items() if n not in self.known}
        for name, column in list(self.known.items()):
            if trouble := _of_schema(name, column, arrived, pooled):
                column.trouble = trouble
            elif not self.pool and not _is_too_few(column, pooled):
                column.trouble = _of_nulls(name, column.past(pooled), pooled, tuning)
                column.odd_rows = pooled.rows if column.trouble else 0
            elif column.trouble and column.trouble[0] == "schema":
                column.trouble = None
            if not column.trouble:
                column.odd_loads = 0
                self._learn(name, column, pooled)
                continue
            if is_edited and not column.odd_loads:
                del self.known[name]
                continue
            column.odd_since = column.odd_since if column.odd_loads else at
            column.odd_loads += 1
            long_enough = min(DAY, (column.odd_since - self.first) / 2)
            if column.odd_loads >= LASTING and at - column.odd_since >= long_enough:
                del self.known[name]
                lasted.add(column.trouble[0])
        return lasted

    def troubles(self, kind: Kind, tuning: Tuning) -> Iterator[str]:
        for name, column in self.known.items():
            if column.trouble and column.trouble[0] == kind and name not in tuning.ignore_columns:
                yield column.trouble[1]

    def accept(self, kind: Kind) -> None:
        """The columns with such a trouble are learned anew."""
        self.known = {
            name: column
            for name, column in self.known.items()
            if not (column.trouble and column.trouble[0] == kind)
        }

    def withdraw(self, kind: Kind) -> None:
        """The loads that had such troubles were undone."""
        self.pool = None
        for column in self.known.values():
            if column.trouble and column.trouble[0] == kind:
                column.trouble, column.odd_loads = None, 0

    def _learn(self, name: str, column: Column, pooled: Arrived) -> None:
        if name not in pooled.types and not self.pool:
            column.is_optional = True
        column.type = pooled.types.get(name) or column.type
        if not self.pool:
            (past := column.past(pooled)).learn(pooled.rows, _empty(pooled, name))
            if column.is_optional and past.empty > 0.99 * past.rows and past.loads > 100:
                del self.known[name]  # JSON may have ever new keys.


def _of_schema(
    name: str, column: Column, arrived: Arrived, pooled: Arrived
) -> tuple[Kind, str] | None:
    if (now := arrived.types.get(name)) is not None:
        is_retyped = now and column.type and now != column.type
        return ("schema", f"{name} is {now}, and was {column.type}") if is_retyped else None
    if column.is_optional:
        return None
    # JSON leaves out a key that has no value, so a few rows without it prove nothing.
    was_gone = column.trouble and column.trouble[0] == "schema"
    is_sure = name not in pooled.types and column.in_loads.is_surely_emptier(
        pooled.rows, pooled.rows
    )
    return ("schema", f"{name} has gone") if arrived.is_declared or is_sure or was_gone else None


def _of_nulls(name: str, past: Emptiness, load: Arrived, tuning: Tuning) -> tuple[Kind, str] | None:
    empty = _empty(load, name)
    if not empty or past.loads < (1 if _is_most_of_source(load) else ENOUGH):
        return None
    share, usual = empty / load.rows, past.empty / past.rows
    if tuning.nulls:
        is_odd = share - usual >= tuning.nulls - 1e-9
    else:
        # A column that is mostly empty may still lose the values that it had.
        is_emptied = share == 1 and past.most < _FADING
        has_risen = is_emptied or share - past.most >= LEAST_RISE
        is_odd = has_risen and past.is_surely_emptier(load.rows, empty)
    clause = f"{name} is empty in {_percent(share)} of {several(load.rows, 'row')}"
    return ("nulls", f"{clause}, and usually in {_percent(usual)}") if is_odd else None


def _is_most_of_source(load: Arrived) -> bool:
    return 0 < (load.source_rows or 0) <= 2 * load.rows


def _is_too_few(column: Column, load: Arrived) -> bool:
    """A few new rows of a database's table do not show that its emptied ones were mended."""
    return bool(column.trouble and load.source_rows) and load.rows < column.odd_rows / 4


def _percent(share: float) -> str:
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def _empty(load: Arrived, name: str) -> int:
    return load.empty.get(name, 0) if name in load.types else load.rows


def _joined(earlier: Arrived | None, later: Arrived) -> Arrived:
    if not earlier:
        return later
    types = {**earlier.types, **later.types}
    empty = {name: _empty(earlier, name) + _empty(later, name) for name in types}
    return replace(later, rows=earlier.rows + later.rows, types=types, empty=empty)
