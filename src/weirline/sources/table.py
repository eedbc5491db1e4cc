"""A table that is loaded, and the ledger in which the warehouse notes how far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from redshift_connector import Connection, DatabaseError, Error

from weirline.deployment import Warehouse
from weirline.progress import say
from weirline.sources import dependent_views, widening
from weirline.sources.landing import digest
from weirline.sources.relation import Relation
from weirline.sources.staging import Sendable
from weirline.sources.transaction import (
    MADE_MEANWHILE,
    NO_SUCH_TABLE,
    attempt,
    transaction,
)
from weirline.sources.types import Type
from weirline.warehouse import late_views
from weirline.warehouse.connect import was_dropped
from weirline.warehouse.sharing import Sharing, despite_conflicts
from weirline.warehouse.sql import identifier, literal

LEDGER = "weirline.loads"


class Overtaken(Exception):
    """Another load changed the table while this one read its files."""


@dataclass(frozen=True)
class State:
    columns: dict[str, Type]  # none if there is no table
    number: int  # of the log's last entry that is in it
    id: str


class Table:
    def __init__(self, connection: Connection, name: str, warehouse: Warehouse) -> None:
        self._connection, self.name, self.role = connection, name, warehouse.copy_role_arn
        self._warehouse = warehouse
        self._sharing = Sharing.of(warehouse, self._first_column)
        self._schema, self._bare = name.rsplit(".", 1)
        self._quoted = f"{identifier(self._schema)}.{identifier(self._bare)}"
        self._columns = (
            "from information_schema.columns "
            f"where table_schema = {literal(self._schema)} and table_name = {literal(self._bare)}"
        )
        connection.autocommit = True
        connection.max_prepared_statements = 0  # the table changes under this connection

    def prepare(self) -> None:
        """Make the table's schema and the ledger, if they are missing."""
        for schema in (self._schema, "weirline"):
            if not self._run(
                f"select 1 from pg_namespace where nspname = {literal(schema)}"
            ).fetchall():
                attempt(self._connection, f"create schema {identifier(schema)}", MADE_MEANWHILE)
        if self._sharing:
            despite_conflicts(self._sharing.open_new_schemas)
        columns = "table_name varchar(127), entry bigint, entry_id varchar(64)"
        attempt(
            self._connection, f"create table if not exists {LEDGER} ({columns})", MADE_MEANWHILE
        )

    def state(self) -> State:
        found = self._run(
            "select column_name::varchar, data_type::varchar, character_maximum_length::int, "
            f"numeric_precision::int, numeric_scale::int {self._columns} order by ordinal_position"
        )
        columns = {
            name: Type(type, digits or 38, scale or 0)
            if type == "numeric"
            else Type(type, size or 0)
            for name, type, size, digits, scale in found.fetchall()
        }
        mine = f"from {LEDGER} where table_name = {literal(self.name)}"
        noted = self._run(f"select entry, entry_id {mine}").fetchone()
        return State(columns, *(noted or (0, "")))

    def count(self) -> int:
        return int(self._run(f"select count(*) from {self._quoted}").fetchone()[0])

    def extent(self, column: str) -> tuple[Any, Any]:
        """Its least and greatest value."""
        name = identifier(column)
        return tuple(self._run(f"select min({name}), max({name}) from {self._quoted}").fetchone())

    def has(self, condition: str = "true") -> bool:
        return bool(self._run(f"select 1 from {self._quoted} where {condition} limit 1").fetchall())

    @contextmanager
    def changing(self, state: State, types: Mapping[str, Type], replace: bool) -> Iterator[int]:
        """A transaction in which the table is locked, is as in `state`, and takes these types.

        It yields the number of rows that `replace` deleted.
        """
        columns, deleted = state.columns, 0
        with _overtaken_if_dropped(), transaction(self._connection):
            locked = attempt(self._connection, f"lock {self._quoted}", unless=NO_SUCH_TABLE)
            if self.state() != state or (columns and not locked):
                raise Overtaken
            if types and not columns:
                listed = ", ".join(f"{identifier(name)} {type}" for name, type in types.items())
                create = f"create table {self._quoted} ({listed})"
                if not attempt(self._connection, create, unless=MADE_MEANWHILE):
                    raise Overtaken
            elif columns:
                if replace:
                    deleted = self.delete("true")  # TRUNCATE would commit
                self._alter(columns, types)
            if self._sharing:
                self._sharing.hide(self._schema, [self._bare])
            yield deleted

    def totals(self, sums: Sequence[str], condition: str = "true") -> list[int]:
        return [int(each or 0) for each in self.select(sums, condition)[0]]

    def select(
        self, listed: Sequence[str], condition: str, values: Sequence[str] = ()
    ) -> list[Any]:
        """The `values` are bound to each %s, so that they are in no statement's text."""
        query = f"select {', '.join(listed)} from {self._quoted} where {condition}"
        return list(self._run(query, values).fetchall())

    def evaluate(self, expression: str, value: str) -> str:
        return str(
            self._run(f"select {expression}", [value] * expression.count("%s")).fetchone()[0]
        )

    def delete(self, condition: str, values: Sequence[str] = ()) -> int:
        return int(self._run(f"delete from {self._quoted} where {condition}", values).rowcount)

    def empty_column(self, name: str) -> None:
        self._run(f"update {self._quoted} set {identifier(name)} = null")

    def delete_keys(self, keys: Sendable) -> int:
        with self.finding(keys) as condition:
            return self.delete(condition)

    @contextmanager
    def finding(self, keys: Sendable) -> Iterator[str]:
        """A condition that is true of the rows with these keys."""
        names = list(map(identifier, keys.columns))
        self._run(
            "create temp table weirline_keys as "
            f"select {', '.join(names)} from {self._quoted} limit 0"
        )
        keys.send(self._connection, "weirline_keys")
        same = " and ".join(f"{self._quoted}.{name} = weirline_keys.{name}" for name in names)
        yield f"exists (select 1 from weirline_keys where {same})"
        self._run("drop table weirline_keys")

    def copy(self, rows: Sendable) -> None:
        rows.send(self._connection, self._quoted)

    def fill_from(self, other: "Table", columns: Sequence[str]) -> int:
        listed = ", ".join(map(identifier, columns))
        insert = f"insert into {self._quoted} ({listed}) select {listed} from {other._quoted}"
        return int(self._run(insert).rowcount)

    def drop_unless_read(self, column: str) -> bool:
        """The table goes with its last column."""
        relation = Relation(self._run, "table", self._schema, self._bare)
        is_last = len(self.state().columns) == 1
        named = () if is_last else (column,)
        late = late_views.naming(lambda sql: self._run(sql).fetchall(), self.name, *named)
        if late or dependent_views.readers(relation, {column: is_last}):
            return False
        alter = f"alter table {self._quoted} drop column {identifier(column)}"
        self._run(f"drop table {self._quoted}" if is_last else alter)
        return True

    @contextmanager
    def spare(self, columns: Mapping[str, Type]) -> Iterator["Table"]:
        """A table to work in, on the same connection. The caller holds a lock for it."""
        spare = Table(self._connection, f"weirline.spare_{digest(self.name)}", self._warehouse)
        spare._drop()
        try:
            if columns:
                self._run(f"create table {spare._quoted} ({', '.join(self._declared(columns))})")
            yield spare
        finally:
            with suppress(Error, OSError):  # The next use drops it.
                spare._drop()

    def defaults(self) -> dict[str, str]:
        listed = "column_name::varchar, column_default::varchar"
        return dict(
            self._run(f"select {listed} {self._columns} and column_default <> ''").fetchall()
        )

    def _declared(self, columns: Mapping[str, Type]) -> Iterator[str]:
        """Each as in CREATE TABLE, with the default that it has here."""
        defaults = self.defaults().items()
        clauses = {name: f" default {sql}" for name, sql in defaults if "identity" not in sql}
        for name, type in columns.items():
            yield f"{identifier(name)} {type}{clauses.get(name, '')}"

    def _drop(self) -> None:
        self._run(f"drop table if exists {self._quoted}")
        self._run(f"delete from {LEDGER} where table_name = {literal(self.name)}")

    def note(self, number: int, id: str) -> None:
        self._run(f"delete from {LEDGER} where table_name = {literal(self.name)}")
        self._run(f"insert into {LEDGER} values ({literal(self.name)}, {number}, {literal(id)})")

    def _alter(self, old: Mapping[str, Type], new: Mapping[str, Type]) -> None:
        changed = {name: type for name, type in new.items() if old.get(name, type) != type}
        if changed:
            widening.change(Relation(self._run, "table", self._schema, self._bare), old, changed)
        for name, type in new.items():
            if name in changed:
                say(f"The column {name} of {self.name} changes from {old[name]} to {type}.")
            elif name not in old:
                self._run(f"alter table {self._quoted} add column {identifier(name)} {type}")
                say(f"{self.name} gains the column {name}, as {type}.")

    def _first_column(self, sql: str) -> set[str]:
        cursor = self._run(sql)
        return {row[0] for row in cursor.fetchall()} if cursor.description else set()

    def _run(self, sql: str, values: Sequence[str] = ()) -> Any:
        try:
            return self._connection.cursor().execute(sql, values or None)
        except DatabaseError as error:
            if not (self._connection.autocommit and was_dropped(error)):
                raise
        # The statement waited for another load, which put a new table in this one's place.
        return self._connection.cursor().execute(sql, values or None)


@contextmanager
def _overtaken_if_dropped() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if was_dropped(error):
            raise Overtaken from None
        raise
