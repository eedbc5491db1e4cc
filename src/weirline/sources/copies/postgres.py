"""A PostgreSQL source, of version 11 or later."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import psycopg2
import pyarrow as pa

from weirline.sources.copies import columns, parts, server
from weirline.sources.copies.address import Address
from weirline.sources.copies.server import (
    KEY_HASH,
    ROW_HASH,
    Interrupted,
    Query,
    SourceColumn,
    SourceTable,
    TableFailed,
    Take,
)
from weirline.sources.types import BIGINT, BOOLEAN, DATE, DOUBLE, TEXT, TIMESTAMP, TIMESTAMPTZ, Type
from weirline.warehouse.sql import identifier

BATCH_BYTES = 4 * 2**20
# Values are spelt in one way, whatever the user's defaults. A policy that hides rows is an error.
_BEGIN = f"""begin isolation level repeatable read read only;
    set local datestyle = 'ISO, YMD'; set local timezone = 'UTC';
    set local intervalstyle = 'iso_8601'; set local extra_float_digits = 3;
    set local bytea_output = 'hex'; set local standard_conforming_strings = on;
    set local row_security = off; set local jit = off;
    set local max_parallel_workers_per_gather = 0;
    set local lock_timeout = '{server.LOCK_SECONDS}s';
    set local idle_in_transaction_session_timeout = '{server.IDLE_SECONDS}s'"""
_TABLES = """select nspname, relname, c.oid, relkind, relispartition
    from pg_class as c join pg_namespace as n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and nspname !~ '^(pg_|information_schema$)'"""
_TYPES = """select oid, case when typnamespace = 'pg_catalog'::regnamespace then typname end,
    typcategory, typbasetype, typtypmod from pg_type"""
_COLUMNS = """select attname, atttypid, atttypmod, attnum, array_position(conkey, attnum)
    from pg_attribute left join pg_constraint on conrelid = attrelid and contype = 'p'
    where attrelid = {} and attnum > 0 and not attisdropped order by attnum"""
# TRUNCATE, and an ALTER that rewrites, take a table's rows from snapshots that began earlier.
_REPLACED = """select 1 from pg_locks left join pg_class as c on c.oid = relation
    where pid = pg_backend_pid() and locktype = 'relation' and (c.oid is null
        or relkind in ('r', 'm') and relfilenode not in (0, pg_relation_filenode(c.oid)))"""
_PLAIN = {
    "int2": columns.SMALLINT,
    "int4": columns.INTEGER,
    "int8": BIGINT,
    "float4": columns.REAL,
    "float8": DOUBLE,
    "bool": BOOLEAN,
    "date": DATE,
    "time": columns.TIME,
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMPTZ,
    "uuid": Type(TEXT.name, 36),
}
_PASSING = ("40001", "40P01")  # a conflict with a replica's recovery, and a deadlock
_NO_RIGHT, _GONE = "42501", "42P01"


class _TypeInfo(NamedTuple):
    name: str | None  # if it is one of PostgreSQL's own
    category: str
    base: int  # of a domain
    modifier: int


class Postgres(server.Server):
    default_schema = "public"

    def __init__(self, address: Address, deadline: float) -> None:
        super().__init__(address, deadline)
        try:
            self._connection = psycopg2.connect(
                host=address.host,
                port=address.port,
                dbname=address.database,
                user=address.user,
                password=address.password,
                sslmode=address.sslmode,
                sslrootcert=address.sslrootcert,
                application_name="weirline",
                client_encoding="utf8",
                connect_timeout=server.LOGIN_SECONDS,
                keepalives_idle=60,
                keepalives_interval=15,
                keepalives_count=4,
            )
        except psycopg2.Error as error:
            raise self.refusal_of_login(str(error)) from None
        self._connection.autocommit = True

    def tables(self) -> list[SourceTable]:
        with self._explained():
            return [
                SourceTable(schema, name, is_view=is_part or kind in "vmf", oid=oid)
                for schema, name, oid, kind, is_part in self._run(_TABLES)
            ]

    def hold(self, tables: Sequence[SourceTable]) -> None:
        with self._explained():
            self._run(_BEGIN)
            for table in tables:
                # This refuses a materialized view, and a table with grants on only some columns.
                with suppress(TableFailed), self._guarded():
                    self._run(f"lock {_quoted(table)} in access share mode")
            self._types = {oid: _TypeInfo(*rest) for oid, *rest in self._run(_TYPES)}

    def open(self, table: SourceTable) -> None:
        oid = table.oid
        with self._guarded():
            try:
                self._run(f"select from {_quoted(table)} limit 0")
            except psycopg2.Error as error:
                if error.pgcode != _GONE:
                    raise
            else:
                if self._run("select to_regclass(%s)::oid", _quoted(table)) == [(oid,)]:
                    listed = self._run(_COLUMNS.format(oid))
                    table.columns = [
                        replace(self._column(*each[:3]), number=each[3]) for each in listed
                    ]
                    places = {name: place for name, *_, place in listed if place}
                    table.key = sorted(places, key=places.__getitem__)
                    return
            raise Interrupted(f"{table.title} was dropped or renamed as the snapshot began.")

    def check_unaltered(self) -> None:
        with self._explained():
            if self._run(_REPLACED):
                raise Interrupted("A table was emptied or rewritten as the snapshot began.")

    def probe(self, query: Query) -> None:
        with self._guarded():
            self._run(f"select {', '.join(query.values)} from {_quoted(query.table)} limit 0")

    def read(
        self, query: Query, take: Take, *, values: bool, keys: Collection[int] | None = None
    ) -> None:
        row = _hash(query.values)
        key = query.key[0].whole if query.is_numbered else _hash([c.whole for c in query.key])
        listed = [row, key if query.key else "null", *(query.values if values else ())]
        sql = f"select {', '.join(listed)} from {_quoted(query.table)}"
        if keys is not None:
            wanted = ",".join(map(str, keys))
            sql += (
                f" where {key if query.key else row} in (select unnest('{{{wanted}}}'::bigint[]))"
            )
        batches = _Batches(server.value_names(query) if values else [], take)
        with self._guarded():
            lines = io.BufferedWriter(batches, BATCH_BYTES)
            try:
                self._connection.cursor().copy_expert(f"copy ({sql}) to stdout (format csv)", lines)
                lines.flush()
            finally:
                batches.close()  # After an error, what is left in the buffer goes nowhere.

    def close(self) -> None:
        self._connection.close()

    def _column(self, name: str, oid: int, modifier: int) -> SourceColumn:
        while (info := self._types[oid]).base:
            oid, modifier = info.base, info.modifier
        sql, size = identifier(name), modifier - 4
        if type := _PLAIN.get(info.name or ""):
            return SourceColumn(name, type, sql, sql)
        if info.name == "numeric":
            scale = ((size & 0x7FF) ^ 1024) - 1024  # It has 11 bits, and a sign.
            return SourceColumn(
                name, columns.decimal(size >> 16, scale) if size > 0 else TEXT, sql, sql
            )
        if info.name == "money":
            return SourceColumn(name, columns.decimal(23, 4), f"{sql}::numeric", f"{sql}::numeric")
        if info.name == "bytea":
            cut = f"encode(substring({sql} for {columns.MAX_BINARY_BYTES + 1}), 'hex')"
            return SourceColumn(name, columns.VARBYTE, f"encode({sql}, 'hex')", cut)
        if info.name in ("json", "jsonb") or info.category in "AC":  # arrays and composites
            text = f"{sql}::text" if info.name in ("json", "jsonb") else f"to_json({sql})::text"
            cut = f"left({text}, {server.MAX_JSON_BYTES + 1})"
            return SourceColumn(name, columns.SUPER, text, cut, is_checked=info.name == "jsonb")
        if info.name in ("varchar", "bpchar") and 0 < size < TEXT.size:
            return SourceColumn(name, columns.characters(size), f"{sql}::text", f"{sql}::text")
        # A cast would add a mask to an address.
        text = f"abbrev({sql})" if info.name == "inet" else f"{sql}::text"
        return SourceColumn(name, TEXT, text, f"left({text}, {TEXT.size + 1})")

    def _run(self, sql: str, *values: str) -> list[tuple[Any, ...]]:
        cursor = self._connection.cursor()
        cursor.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else []

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """An error in it leaves the snapshot as it was."""
        limit = int(1000 * self.seconds_left()) + 1
        with self._explained():
            self._run(f"set local statement_timeout = {limit}; savepoint one_table")
            try:
                yield
            except psycopg2.Error as error:
                if not error.pgcode or error.pgcode in _PASSING or self._connection.closed:
                    raise
                self.seconds_left()
                self._run("rollback to one_table; release one_table")
                raise TableFailed(_why(error)) from None
            self._run("release one_table")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg2.Error as error:
            self.seconds_left()
            raise Interrupted(f"{self.address} ended the snapshot: {_why(error)}") from None


class _Batches(io.RawIOBase):
    """Takes CSV from the driver, and passes on its whole rows."""

    def __init__(self, names: list[str], take: Take) -> None:
        self._take, self._held = take, b""
        self._types = dict.fromkeys([ROW_HASH, KEY_HASH], pa.int64())
        self._types |= dict.fromkeys(names, pa.string())

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += bytes(data)
        if self._held.endswith(b"\n") and self._held.count(b'"') % 2 == 0:
            text, self._held = self._held, b""
            self._take(parts.parse(text, self._types))
        return len(data)


def _hash(values: Collection[str]) -> str:
    return f'hashtextextended(row({", ".join(values)})::text collate "C", 0)'


def _quoted(table: SourceTable) -> str:
    return f"{identifier(table.schema)}.{identifier(table.name)}"


def _why(error: psycopg2.Error) -> str:
    if (error.pgcode or "").startswith(("22", "P0")):  # Such a message may quote a value.
        return f"a value could not be read (error {error.pgcode}). The database's log says more."
    said = (error.diag.message_primary or str(error)).strip().partition("\n")[0]
    if error.pgcode == _NO_RIGHT:
        return f"{said}. Grant the user SELECT on all of its rows, or leave it out of `tables`."
    if "conflict with recovery" in said:
        return f"{said}. Give the replica hot_standby_feedback, or a longer standby delay."
    return f"{said}."
