"""What a value is made from: the columns that it reads, and what could not be resolved."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

# A column is carried if its values go into the result. The next four only choose or arrange rows.
# One that shapes is read by a query in a model's Jinja, and so may change that model's SQL.
Role = Literal["carried", "filters", "joins", "groups", "orders", "shapes", "unknown"]

ROWS = ""  # in place of a column's name: which rows the table has
ANY = "*"  # in place of a column's name: any column of the table


class Column(NamedTuple):
    table: str  # SCHEMA.TABLE, in lower case
    name: str


class Read(NamedTuple):
    column: Column
    role: Role


class Gap(NamedTuple):
    reason: str
    hides: frozenset[Column] = frozenset()  # the columns that may be read behind it
    # It is only about what a later build may read. All that made today's table is known.
    is_ahead: bool = False


@dataclass(frozen=True)
class Trace:
    reads: frozenset[Read] = frozenset()
    gaps: frozenset[Gap] = frozenset()

    def __or__(self, other: "Trace") -> "Trace":
        return Trace(self.reads | other.reads, self.gaps | other.gaps)

    def used_as(self, role: Role) -> "Trace":
        """The same value, where it only filters, joins, groups or orders."""
        reads = (Read(each.column, role) if each.role == "carried" else each for each in self.reads)
        return Trace(frozenset(reads), self.gaps)

    def doubted(self, reason: str) -> "Trace":
        """A value that may be made from any of this, or from none."""
        return Trace(gaps=self.gaps | {Gap(reason, frozenset(each.column for each in self.reads))})


NOTHING = Trace()


def of(table: str, name: str, role: Role = "carried") -> Trace:
    return Trace(frozenset([Read(Column(table, name), role)]))


def unknown(reason: str, tables: Iterable[str] = (), *, is_ahead: bool = False) -> Trace:
    """A value that may be made from anything in these tables."""
    hidden = frozenset(Column(each, ANY) for each in tables)
    return Trace(gaps=frozenset([Gap(reason, hidden, is_ahead)]))


def merged(traces: Iterable[Trace]) -> Trace:
    listed = list(traces)
    if len(listed) == 1:
        return listed[0]
    reads = NOTHING.reads.union(*(each.reads for each in listed))
    return Trace(reads, NOTHING.gaps.union(*(each.gaps for each in listed)))
