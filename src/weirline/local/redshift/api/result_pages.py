"""The Data API's results: pages of rows on disk, and the form in which a client gets them."""

import marshal
import math
import sqlite3
import threading

import psycopg
from psycopg.pq.abc import PGresult

from weirline.local.redshift.api.account import Record

Page = list[list[bytes | None]]

_INTEGERS = {"int2": 5, "int4": 10, "int8": 19, "oid": 10}
_DIGITS = {**_INTEGERS, "float4": 8, "float8": 17, "bool": 1, "date": 13}
_DIGITS |= {"timestamp": 29, "timestamptz": 35}


class Pages:
    def __init__(self) -> None:
        # With no name, SQLite works in a file that is gone when the process is, however it ends.
        self._file = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._file.execute("pragma journal_mode = off")
        self._file.execute("create table pages (id, number, rows, primary key (id, number))")
        self._lock = threading.Lock()

    def put(self, statement: str, number: int, page: Page) -> None:
        packed = marshal.dumps(page)
        with self._lock:
            self._file.execute("insert into pages values (?, ?, ?)", (statement, number, packed))

    def get(self, statement: str, number: int) -> Page:
        ask = "select rows from pages where id = ? and number = ?"
        with self._lock:
            found = self._file.execute(ask, (statement, number)).fetchone()
        return marshal.loads(found[0]) if found else []

    def drop(self, statement: str) -> None:
        with self._lock:
            self._file.execute("delete from pages where id = ?", (statement,))


def column(result: PGresult, index: int) -> Record:
    name = (result.fname(index) or b"").decode()
    known = psycopg.postgres.types.get(result.ftype(index))
    kind = known.name if known else "super"
    kind = {"text": "varchar", "bytea": "varbyte"}.get(kind, kind)
    size, precision, scale = result.fmod(index) - 4, _DIGITS.get(kind, 0), 0
    if kind == "numeric" and size > 0:
        precision, scale = divmod(size, 2**16)
    elif kind in ("varchar", "bpchar"):
        precision = size if size > 0 else 65535
    return {
        "name": name,
        "label": name,
        "typeName": kind,
        "precision": precision,
        "scale": scale,
        "length": 0,
        "nullable": 1,
        "isSigned": kind in (*_INTEGERS, "numeric", "float4", "float8"),
        "isCaseSensitive": kind in ("varchar", "bpchar", "name", "super"),
        "isCurrency": False,
    }


def field(raw: bytes | None, type_name: str) -> Record:
    if raw is None:
        return {"isNull": True}
    text = raw.decode()
    if type_name in _INTEGERS:
        return {"longValue": int(text)}
    if type_name in ("float4", "float8"):
        return {"doubleValue": float(text) if math.isfinite(float(text)) else text}
    return {"booleanValue": text == "t"} if type_name == "bool" else {"stringValue": text}
