"""A logged-in connection: translate what the client asks, and pass all else through."""

import json
import re
import selectors
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from weirline.local.redshift import wire
from weirline.local.redshift.describe import Describer
from weirline.local.redshift.dialect.case import keep_case
from weirline.local.redshift.dialect.copy import Column, Transfer
from weirline.local.redshift.dialect.databases import Foreign
from weirline.local.redshift.dialect.names import shorten
from weirline.local.redshift.dialect.resolve import resolve
from weirline.local.redshift.dialect.tokens import Refused, identifier
from weirline.local.redshift.dialect.translate import from_psql, translate
from weirline.local.redshift.long_names import LongNames
from weirline.local.redshift.s3 import copy_files, unload
from weirline.local.redshift.s3.objects import Objects

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

READ_BYTES = 2**16  # more than a TLS record, so that none waits unseen in the TLS layer
# As PostgreSQL sends. libpq may leave the end of a longer TLS record unread, and wait for ever.
RECORD_BYTES = 8192
SERIALIZATION_FAILURE = "40001"
NOT_NULL_VIOLATION = "23502"
_FLUSH = wire.message(b"H")
_REFUSAL = re.compile(r"weirline refuses ([0-9a-f]+)")
_OTHER_DATABASE = re.compile(r'(relation "[^".]+\.[^".]+\.[^"]+|schema "[^"]+\.[^"]+)" does not')
_SYSTEM_TABLE = re.compile(r'relation "(?:pg_catalog\.)?((?:st[lv]|sv[lv]|svcs|sys)_\w+)" does not')
_REBIND = "begin isolation level read committed; select weirline_rebind({}); commit"

S3 = Callable[[str], "S3Client"]  # a client for the role that a COPY or an UNLOAD names


class Session:
    def __init__(
        self,
        client: socket.socket,
        server: socket.socket,
        startup: dict[bytes, bytes],
        s3: S3,
        names: LongNames,
    ) -> None:
        self._client, self._server = client, server
        self._database = (startup.get(b"database") or startup[b"user"]).decode()
        self._dialect = from_psql if startup.get(b"application_name") == b"psql" else translate
        self._s3, self._names = s3, names
        self._asks = wire.Filter({b"P": self._parse, b"Q": self._query})
        self._answers = wire.Filter(
            {b"E": self._error, b"N": self._notice, b"C": self._complete, b"Z": self._ready}
            | {b"G": self._copy_in, b"H": self._copy_out}
        )
        self._prepared: dict[bytes, tuple[Transfer, list[Column]]] = {}
        self._transfers: list[Transfer] = []  # those of the query that is running
        self._columns: list[Column] = []  # of the first of them
        self._needs_sync = False
        self._completion: Callable[[], bytes] | None = None  # in place of the server's next
        self._cause = b""  # an error, in place of the server's next
        self._stale: set[int] = set()  # late-binding views whose tables have changed
        self._truncated = False
        self._describer = Describer(server)
        self._open = ExitStack()

    def run(self) -> None:
        """Relay until either side hangs up."""
        with selectors.DefaultSelector() as selector, self._open:
            read = selectors.EVENT_READ
            selector.register(self._client, read, (self._client, self._asks, self._server))
            selector.register(self._server, read, (self._server, self._answers, self._client))
            while True:
                for key, _ in selector.select():
                    source, changes, target = key.data
                    if not (data := source.recv(READ_BYTES)):
                        return
                    if data := changes.feed(data):
                        self._describer.busy |= source is self._client and data != _FLUSH
                        for start in range(0, len(data), RECORD_BYTES):
                            target.sendall(data[start : start + RECORD_BYTES])

    def _parse(self, body: bytes) -> bytes:
        name, sql, types = body.split(b"\0", 2)
        sql, transfers = self._translate(sql, types)
        if transfers:
            self._asks.handle(b"B", self._bind)
            self._prepared[name] = transfers[0], self._columns
        else:
            self._prepared.pop(name, None)
        return wire.message(b"P", b"\0".join([name, sql, types]))

    def _bind(self, body: bytes) -> bytes:
        if prepared := self._prepared.get(body.split(b"\0", 2)[1]):
            self._transfers, self._columns, self._needs_sync = [prepared[0]], prepared[1], True
        return wire.message(b"B", body)

    def _query(self, body: bytes) -> bytes:
        sql, self._transfers = self._translate(body[:-1])
        self._needs_sync = False
        return wire.message(b"Q", sql + b"\0")

    def _translate(self, sql: bytes, types: bytes = b"\0\0") -> tuple[bytes, list[Transfer]]:
        try:
            text = keep_case(sql.decode(errors="replace"), self._describer.is_on)
            translation = self._dialect(text, self._database)
            if at_home := frozenset(filter(self._is_at_home, translation.foreign)):
                translation = translate(text, self._database, at_home)
            if translation.alone and self._describer.in_transaction:
                raise Refused("ALTER TABLE ALTER COLUMN cannot run inside a transaction block")
            ask = partial(self._describer.describe, types)
            first, resolved = resolve(translation.first, ask), resolve(translation.sql, ask)
        except Refused as refusal:
            return _failing(refusal), []
        if self._names.learn(translation.long_names):
            self._answers.handle(b"T", self._names.in_header)
            if translation.reads_catalog:
                self._answers.handle(b"D", self._names.in_row)
        if first and (cause := self._run(first)):
            self._cause = cause
            return _failing(""), []
        return resolved.encode(), list(translation.transfers)

    def _is_at_home(self, foreign: Foreign) -> bool:
        """A laptop has one database, so what was loaded as SCHEMA.TABLE stands in for another's."""

        def exists(*parts: str) -> bool:
            probe = f"select from {'.'.join(identifier(shorten(part)) for part in parts)}"
            failure = self._describer.describe(b"\0\0", probe, tree=False).failure
            return not (failure and "does not exist" in failure.message)

        database, schema, table = foreign
        return not exists(f"{database}.{schema}", table) and exists(schema, table)

    def _run(self, sql: str) -> bytes:
        """Run our own SQL on the client's connection, which is idle. Gives its error, if any."""
        self._server.sendall(wire.message(b"Q", sql.encode() + b"\0"))
        error = b""
        while (answer := wire.read(self._server, wire.MAX_HELD))[0] != b"Z":
            if answer[0] == b"N":
                self._notice(answer[1])
            elif answer[0] == b"E":
                error = answer[1]
        self._completion = None
        return error

    def _notice(self, body: bytes) -> bytes:
        """Those of weirline_tell are for the proxy."""
        fields = wire.fields(body)
        content = fields.get("D", "")
        match fields["M"]:
            case "weirline tag":
                self._completion = lambda: _tag(content) if content else b""
            case "weirline columns":
                self._columns = [Column(*column) for column in json.loads(content)]
            case "weirline stale":
                self._stale.add(int(content))
            case _:
                return wire.message(b"N", body)
        return b""

    def _complete(self, body: bytes) -> bytes:
        self._truncated = body.startswith(b"TRUNCATE")
        completion, self._completion = self._completion, None
        return completion() if completion else wire.message(b"C", body)

    def _ready(self, status: bytes) -> bytes:
        if self._truncated and status == b"T":
            self._run("commit and chain")  # as Redshift's TRUNCATE does
        self._truncated = False
        self._describer.ready(status)
        # Only now, when no lock is held, so that two builds under one view cannot deadlock.
        while status == b"I" and self._stale:
            if self._run(_REBIND.format(self._stale.pop())):
                self._run("rollback")
        return wire.message(b"Z", status)

    def _copy_in(self, _: bytes) -> bytes:
        """The server is ready for a COPY's rows. The client never hears of that."""
        try:
            copy = self._transfers.pop(0)
            for chunk in copy_files.chunks(Objects(self._s3(copy.role)), copy, self._columns):
                self._server.sendall(wire.message(b"d", chunk))
            ending = wire.message(b"c")
        except Exception as error:  # whatever is wrong with the files is the statement's error
            ending = wire.message(b"f", _carry(f"Load failed: {error}").encode() + b"\0")
        # The server ignored the client's Sync, which reached it during the copy.
        self._server.sendall(ending + (wire.message(b"S") if self._needs_sync else b""))
        return b""

    def _copy_out(self, _: bytes) -> bytes:
        """An UNLOAD's rows follow. They go to S3 once the server has given them all."""
        self._open.close()
        rows = self._open.enter_context(TemporaryFile())  # noqa: SIM115

        def keep(row: bytes) -> bytes:
            rows.write(row)
            return b""

        def finish() -> bytes:
            try:
                with self._open:
                    transfer = self._transfers.pop(0)
                    columns = self._columns
                    unload.write(Objects(self._s3(transfer.role)), transfer, columns, rows)
            except Exception as error:
                return wire.error("XX000", f"Unload failed: {error}")
            return _tag("UNLOAD")

        self._answers.handle(b"d", keep)
        self._answers.handle(b"c", keep)
        self._completion = finish
        return b""

    def _error(self, body: bytes) -> bytes:
        body, self._cause, self._completion = self._cause or body, b"", None
        fields = wire.fields(body)
        if refusal := _REFUSAL.search(fields["M"]):
            return wire.error("0A000", bytes.fromhex(refusal[1]).decode())
        if fields["C"] == SERIALIZATION_FAILURE:
            detail = f"Serializable isolation violation on table: {fields['M']}"
            return wire.error("XX000", "1023", detail=detail)
        if fields["C"] == NOT_NULL_VIOLATION and "c" in fields:
            return wire.error(fields["C"], f"Cannot insert a NULL value into column {fields['c']}")
        if missing := _SYSTEM_TABLE.match(fields["M"]):
            advice = f"If {missing[1]} is a system table of Redshift's, the laptop lacks it"
            return wire.error(fields["C"], f"{fields['M']}. {advice}")
        if _OTHER_DATABASE.match(fields["M"]):
            advice = "On the laptop, load another database's table as SCHEMA.TABLE, or by samples/"
            return wire.error(fields["C"], f"{fields['M']}. {advice}")
        return wire.message(b"E", body)


def _tag(text: str) -> bytes:
    return wire.message(b"C", text.encode() + b"\0")


def _failing(message: object) -> bytes:
    """The server must fail too, or the transaction would carry on."""
    return f"select '{_carry(message)}'::int".encode()


def _carry(message: object) -> str:
    """A message in a form that comes back whole inside one of the server's errors."""
    text = str(message)[:1000].replace("\0", "")
    return f"weirline refuses {text.encode(errors='replace').hex()}"
