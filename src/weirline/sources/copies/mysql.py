"""A MySQL or MariaDB source."""

import re
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pymysql
from pymysql.constants import CLIENT

from weirline.sources.copies import columns, server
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
from weirline.sources.types import BIGINT, DATE, DOUBLE, TEXT, TIMESTAMP, TIMESTAMPTZ, Type

BATCH_BYTES, BATCH_ROWS = 4 * 2**20, 50_000
_SETTINGS = f"""set session time_zone = '+00:00', sql_mode = '', sql_quote_show_create = 1,
    sql_select_limit = 18446744073709551615, sql_big_selects = 1,
    lock_wait_timeout = {server.LOCK_SECONDS}, wait_timeout = {server.IDLE_SECONDS},
    net_write_timeout = {server.IDLE_SECONDS}"""
_TABLES = """select table_schema, table_name, table_type, transactions
    from information_schema.tables left join information_schema.engines using (engine)
    where table_schema not in ('mysql', 'information_schema', 'performance_schema', 'sys')
    and table_type <> 'SEQUENCE'"""
_COLUMNS = """select table_name, column_name, data_type, column_type, character_maximum_length,
    numeric_precision, numeric_scale, column_key from information_schema.columns
    where table_schema = %s and table_name = %s order by ordinal_position"""
_SIGNED = {
    **dict.fromkeys(["tinyint", "smallint", "year"], columns.SMALLINT),
    **dict.fromkeys(["mediumint", "int"], columns.INTEGER),
    "bigint": BIGINT,
}
_UNSIGNED = _SIGNED | {"smallint": columns.INTEGER, "int": BIGINT, "bigint": columns.decimal(20, 0)}
_SHAPES = (
    *("geometry", "point", "linestring", "polygon", "multipoint", "multilinestring"),
    *("multipolygon", "geometrycollection", "geomcollection"),
)
_SHORT = 1_000  # bytes of a value that is hashed in place. CONCAT gives null past a few megabytes.
# A table that was altered since the snapshot began, a deadlock, and a session that has ended.
_PASSING = (1412, 1054, 1146, 1213, 1053, 1927, 2006, 2013)
_NO_RIGHT = (1142, 1143)
_OVERSIZED = 1301


class _Connection(pymysql.connections.Connection):
    server_capabilities: int

    def _request_authentication(self) -> None:
        """The driver would log in without TLS, were the server to offer none."""
        if self.ssl and not self.server_capabilities & CLIENT.SSL:
            raise pymysql.OperationalError(2026, "The server offers no TLS.")
        super()._request_authentication()  # type: ignore[misc]


class MySql(server.Server):
    def __init__(self, address: Address, deadline: float) -> None:
        super().__init__(address, deadline)
        self.default_schema = address.database
        try:
            self._connection = _Connection(
                host=address.host,
                port=address.port,
                database=address.database,
                user=address.user,
                password=address.password.encode(),
                ssl=_tls(address),
                charset="utf8mb4",
                use_unicode=False,
                program_name="weirline",
                connect_timeout=server.LOGIN_SECONDS,
                read_timeout=self.seconds_left() + 1,
                cursorclass=pymysql.cursors.SSCursor,
                conv={str: pymysql.converters.escape_str},  # With no decoders, values stay bytes.
            )
        except (pymysql.Error, OSError) as error:
            raise self.refusal_of_login(str(error.args[-1])) from None
        self._is_mariadb = "mariadb" in self._connection.get_server_info().lower()

    def tables(self) -> list[SourceTable]:
        with self._explained():
            self._run(_SETTINGS)
            self._run("set session transaction isolation level repeatable read")
            return [
                SourceTable(schema, name, kind == "VIEW", is_in_snapshot=transactions != "NO")
                for schema, name, kind, transactions in self._run(_TABLES)
            ]

    def hold(self, tables: Sequence[SourceTable]) -> None:
        """The snapshot begins with the first row that is read, and this reads none."""
        with self._explained():
            self._run("start transaction read only")
        for table in tables:
            with suppress(TableFailed), self._guarded():
                self._run(f"select 1 from {_quoted(table)} limit 0")

    def open(self, table: SourceTable) -> None:
        with self._guarded():
            self._run(f"select 1 from {_quoted(table)} limit 0")
            listed = self._run(_COLUMNS, table.schema, table.name)
            listed = [each[1:] for each in listed if each[0] == table.name]
            try:
                self._run(f"select * from {_quoted(table)} limit 0")
            except pymysql.OperationalError as error:
                if error.args[0] not in _NO_RIGHT:
                    raise
                table.is_seen_whole = False
            # MariaDB's JSON is text with a check, which its catalog hides from a mere reader.
            made = ""
            if self._is_mariadb and table.is_seen_whole and not table.is_view:
                with suppress(pymysql.OperationalError):  # A grant on each column is not enough.
                    made = self._run(f"show create table {_quoted(table)}")[0][1]
        table.key = [name for name, *_, key in listed if key == "PRI" and table.is_seen_whole]
        table.columns = [
            self._column(
                name, "json" if f"CHECK (json_valid({_name(name)}))" in made else kind, *rest
            )
            for name, kind, *rest, _ in listed
        ]

    def check_unaltered(self) -> None:
        """The server tells that by itself, with the error 1412."""

    def probe(self, query: Query) -> None:
        with self._guarded():
            self._run(f"select {', '.join(query.values)} from {_quoted(query.table)} limit 0")

    def read(
        self, query: Query, take: Take, *, values: bool, keys: Collection[int] | None = None
    ) -> None:
        long = {sql for c in query.table.columns if c.is_long for sql in (c.whole, c.cut)}
        row, key = _hash(query.values, long), _hash([each.whole for each in query.key], long)
        key = query.key[0].whole if query.is_numbered else key
        listed = [row, key if query.key else "null", *(query.values if values else ())]
        sql = f"select {', '.join(listed)} from {_quoted(query.table)}"
        if keys is not None:
            found_by = _name(query.key[0].name) if query.is_numbered else key if query.key else row
            sql += f" where {found_by} in ({','.join(map(str, keys))})"
        names = [ROW_HASH, KEY_HASH, *(server.value_names(query) if values else ())]
        with self._guarded():
            cursor = self._connection.cursor()
            cursor.execute(sql)
            for rows in _batches(cursor, long.intersection(listed)):
                texts = [_texts(column) for column in zip(*rows, strict=True)]
                take(pa.table([*(each.cast(pa.int64()) for each in texts[:2]), *texts[2:]], names))
            if cursor.warning_count and any(
                int(w[1]) == _OVERSIZED for w in self._run("show warnings")
            ):
                raise TableFailed(
                    "a value is too long for the server's max_allowed_packet. Raise that."
                )

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def _column(
        self, name: str, kind: str, declared: str, length: str, digits: str, scale: str
    ) -> SourceColumn:
        sql = _name(name)

        def plain(type: Type, value: str = sql) -> SourceColumn:
            return SourceColumn(name, type, value, value)

        def long(type: Type, whole: str, cut: str) -> SourceColumn:
            return SourceColumn(
                name, type, whole, cut, kind == "json" and not self._is_mariadb, True
            )

        if kind in _SIGNED:  # The sum has none of the zeros that a column may be filled with.
            return plain((_UNSIGNED if "unsigned" in declared else _SIGNED)[kind], f"({sql} + 0)")
        if kind == "bit":
            return plain(columns.decimal(20, 0), f"cast({sql} as unsigned)")
        if kind == "decimal":
            return plain(columns.decimal(int(digits), int(scale)), f"({sql} + 0)")
        if kind in ("float", "double"):  # A float is otherwise shown with only six digits.
            return plain(columns.REAL if kind == "float" else DOUBLE, f"({sql} + 0e0)")
        if kind in ("date", "datetime"):
            return plain(DATE if kind == "date" else TIMESTAMP)
        if kind == "timestamp":
            return plain(TIMESTAMPTZ, f"concat({sql}, '+00')")
        if kind.endswith(("binary", "blob")) or kind == "vector":
            cut = f"hex(left({sql}, {columns.MAX_BINARY_BYTES + 1}))"
            return long(columns.VARBYTE, f"lower(hex({sql}))", f"lower({cut})")
        srid = f"if(st_srid({sql}), concat('SRID=', st_srid({sql}), ';'), '')"
        shown = f"concat({srid}, st_astext({sql}))" if kind in _SHAPES else sql
        text = f"convert({shown} using utf8mb4)"
        if kind == "json":
            return long(columns.SUPER, text, f"left({text}, {server.MAX_JSON_BYTES + 1})")
        type = columns.characters(int(length)) if kind in ("char", "varchar") else TEXT
        return (
            plain(type, text)
            if type.size <= _SHORT
            else long(type, text, f"left({text}, {TEXT.size + 1})")
        )

    def _run(self, sql: str, *values: str) -> list[tuple[Any, ...]]:
        cursor = self._connection.cursor()
        cursor.execute(sql, values or None)
        return [tuple(map(_text, row)) for row in cursor.fetchall()]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        left = self.seconds_left()
        limit = f"max_execution_time = {int(1000 * left) + 1}"
        with self._explained():
            self._run(
                f"set {f'max_statement_time = {left + 1:.0f}' if self._is_mariadb else limit}"
            )
            try:
                yield
            except pymysql.Error as error:
                self.seconds_left()
                if error.args[0] in _PASSING or not self._connection.open:
                    raise
                raise TableFailed(_why(error)) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            self.seconds_left()
            raise Interrupted(f"{self.address} ended the snapshot: {_why(error)}") from None


def _hash(values: Sequence[str], long: Collection[str]) -> str:
    """QUOTE tells null from any text."""
    cells = (f"sha2({value}, 256)" if value in long else value for value in values)
    quoted = ", ".join(f"cast(quote({cell}) as binary)" for cell in cells) or "''"
    return f"cast(conv(left(sha2(concat({quoted}), 256), 15), 16, 10) as unsigned)"


def _texts(values: Sequence[bytes | None]) -> pa.Array:
    """The server takes halves of characters, which UTF-8 does not. They go the way of a NUL."""
    try:
        return pa.array(values, pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        texts = (v if v is None else v.decode(errors="surrogatepass") for v in values)
        return pa.array([t and re.sub("[\ud800-\udfff]", "\0", t) for t in texts], pa.string())


def _batches(cursor: Any, long: Collection[str]) -> Iterator[list[tuple[Any, ...]]]:
    """Rows are measured only if some of their values may be `long`."""
    rows: list[tuple[Any, ...]] = []
    size = 0
    for row in cursor.fetchall_unbuffered():
        rows.append(row)
        size += sum(map(len, filter(None, row))) if long else 50 * len(row)
        if size > BATCH_BYTES or len(rows) == BATCH_ROWS:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _tls(address: Address) -> ssl.SSLContext | None:
    if address.sslmode == "disable":
        return None
    context = ssl.create_default_context(cafile=address.sslrootcert)
    context.check_hostname = address.sslmode == "verify-full"
    if address.sslmode == "require" and not address.sslrootcert:
        context.verify_mode = ssl.CERT_NONE
    return context


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _quoted(table: SourceTable) -> str:
    return f"{_name(table.schema)}.{_name(table.name)}"


def _why(error: pymysql.Error) -> str:
    said = str(error.args[-1]).rstrip(".")
    if error.args[0] in _NO_RIGHT:
        return f"{said}. Grant the user SELECT on it, or leave it out of `tables`."
    return f"{said}."
