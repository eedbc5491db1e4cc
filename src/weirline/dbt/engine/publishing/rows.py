"""Copy, compare and patch the rows of tables. A row is known by its hash, so no key is needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from weirline.dbt.engine.publishing import catalog
from weirline.dbt.engine.publishing.catalog import Found
from weirline.dbt.engine.queries import Session
from weirline.dbt.plan.candidates import Name, as_live
from weirline.dbt.plan.fingerprints import digest
from weirline.warehouse.row_text import row_text
from weirline.warehouse.sql import hash_sum, hash_value, identifier
from weirline.warehouse.trimmings import Trimmings

# A *delta* is a table with these two columns, and then those of the table that it patches. It says
# which rows each hash is to have: one marker stands for none.
HASH, IS_ROW = "weirline_hash", "weirline_is_row"
_DIFFERING = "weirline_differing"


class Checksum(NamedTuple):
    columns: str  # a digest of their names and types
    rows: int
    total: int  # of the rows' hashes

    @classmethod
    def parse(cls, text: str) -> "Checksum":
        columns, rows, total = text.split(":")
        return cls(columns, int(rows), int(total))

    def __str__(self) -> str:
        return ":".join(map(str, self))


def checksum(session: Session, table: Found) -> Checksum:
    """It costs one scan."""
    query = f"select count(*), {hash_sum(row_text(table.columns))} from {table}"
    ((rows, total),) = session.rows(query)
    return Checksum(digest(table.columns)[:12], int(rows), int(total or 0))


def is_alike(one: Found, other: Found, schemas: list[str]) -> bool:
    """Whether they are tables that differ in nothing but their rows and trimmings."""

    def shape(table: Found) -> tuple[object, ...]:
        return table.columns, table.layout, [as_live(each, schemas) for each in table.constraints]

    return not (one.is_view or other.is_view) and shape(one) == shape(other)


def added_columns(live: Found, new: Found) -> tuple[tuple[str, str], ...]:
    """Those that ADD COLUMN must give the live table, if it is otherwise like the new one."""
    had, added = len(live.columns), new.columns[len(live.columns) :]
    layout = (*live.layout, *[(False, False, 0)] * len(added))
    is_alike = (live.columns, layout, live.constraints) == (
        new.columns[:had],
        new.layout,
        new.constraints,
    )
    return added if is_alike and not (live.is_view or new.is_view) else ()


def copy(session: Session, table: Found, to: Name, schemas: list[str]) -> None:
    """With its keys and its trimmings. A foreign key then names the table in the live `schemas`."""
    session.rows(f"create table {to} (like {table} including defaults)")
    session.rows(f"insert into {to} select * from {table}")
    session.run(f"alter table {to} add {as_live(each, schemas)}" for each in table.constraints)
    made = Trimmings(catalog.grants(session, [to])[to], {})
    session.run(table.trimmings.in_place_of(made, "table", str(to)))


@dataclass(frozen=True)
class Difference:
    """Between two tables that are alike. A session has one at a time."""

    session: Session
    old: Found
    new: Found
    removed: int  # Of rows that are there several times, all count if their number changes.
    added: int
    surplus: int  # of the new table's hashes

    @classmethod
    def find(cls, session: Session, old: Found, new: Found) -> "Difference":
        hashed = _hashed(old)
        session.rows(f"drop table if exists {_DIFFERING}")
        session.rows(
            f"""create temp table {_DIFFERING} as
            select {HASH}, sum(is_old) as in_old, sum(1 - is_old) as in_new from (
                select {hashed} as {HASH}, 1 as is_old from {old}
                union all select {hashed}, 0 from {new}
            ) as both_tables group by {HASH} having sum(is_old) <> sum(1 - is_old)"""
        )
        session.rows(f"analyze {_DIFFERING}")
        surplus = f"sum((in_new - in_old) * {hash_value(HASH)})"
        (sums,) = session.rows(f"select sum(in_old), sum(in_new), {surplus} from {_DIFFERING}")
        return cls(session, old, new, *(int(each or 0) for each in sums))

    def __bool__(self) -> bool:
        return bool(self.removed or self.added)

    def after(self, old: Checksum) -> Checksum:
        """The new table's checksum, with no scan."""
        return Checksum(old.columns, old.rows - self.removed + self.added, old.total + self.surplus)

    def keep_old(self, delta: Name) -> None:
        """Make the delta that takes the new table back to the old."""
        listed = ", ".join(f"kept.{identifier(name)}" for name, _ in self.old.columns)
        self.session.rows(
            f"""create table {delta} as
            select differing.{HASH}, kept.{HASH} is not null as {IS_ROW}, {listed}
            from {_DIFFERING} as differing left join (
                select {_hashed(self.old)} as {HASH}, * from {self.old}
                where {"true" if self.removed else "false"}
            ) as kept on kept.{HASH} = differing.{HASH}"""
        )

    def apply(self) -> None:
        """Give the old table the rows of the new."""
        differs = f"{_hashed(self.old)} in (select {HASH} from {_DIFFERING})"
        if self.removed:
            self.session.rows(f"delete from {self.old} where {differs}")
        if self.added:
            self.session.rows(f"insert into {self.old} select * from {self.new} where {differs}")


def patching(table: Found, delta: Name) -> Iterator[str]:
    listed = ", ".join(identifier(name) for name, _ in table.columns)
    yield f"delete from {table} where {_hashed(table)} in (select {HASH} from {delta})"
    yield f"insert into {table} select {listed} from {delta} where {IS_ROW}"


def absorbing(delta: Name, first: Name) -> str:
    """Make a delta do the work of another too, which had to be applied `first`."""
    is_new = f"{HASH} not in (select {HASH} from {delta})"
    return f"insert into {delta} select * from {first} where {is_new}"


def _hashed(table: Found) -> str:
    return f"md5({row_text(table.columns)})"
