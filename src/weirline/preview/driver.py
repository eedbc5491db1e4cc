"""As much of a database driver as dbt-redshift uses, over sessions of the Data API.

Each statement commits by itself. Scratch tables need no transaction, and so a killed preview
leaves none open to hold a lock or to keep Serverless awake.
"""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from typing import Any, Self

import boto3
import redshift_connector
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from redshift_connector.utils.oids import RedshiftOID

from weirline.deployment import Warehouse
from weirline.errors import WeirlineError
from weirline.warehouse import data_api
from weirline.warehouse.sql import leaves_no_trace, literal

KEEP_ALIVE = 120  # seconds for which the Data API keeps an idle session
MAX_BYTES = 100_000  # of a statement, by the Data API's guide

Rows = list[tuple[Any, ...]]

_TRANSACTION = re.compile(r"(?is)(?:\s|/\*.*?\*/)*(begin|commit|rollback|end)[\s;]*(/\*.*\*/)?\s*")
_TIMES = {"date": date, "timestamp": datetime, "timestamptz": datetime, "time": time_of_day}
_TYPES = {"int2": "SMALLINT", "int4": "INTEGER", "int8": "BIGINT", "float4": "REAL"}
_TYPES |= {"float8": "FLOAT", "bool": "BOOLEAN"}


class Stopped(WeirlineError):
    """The time limit has passed, or the user has pressed Ctrl-C."""


@dataclass
class _Session:
    id: str
    used: float
    reusable: bool = True

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.used < KEEP_ALIVE - 20


class Driver:
    """Hands out connections as the preview's user, and ends their statements at a time limit."""

    def __init__(self, warehouse: Warehouse, seconds: float) -> None:
        # dbt's threads may reach the Data API's rate limit, which only asks for patience.
        patient = Config(retries={"mode": "standard", "max_attempts": 10}, max_pool_connections=32)
        self._client = boto3.client("redshift-data", config=patient)
        self._login = data_api.login(warehouse, warehouse.preview_secret_arn)
        self._idle: list[_Session] = []
        self._running: set[str] = set()
        self._lock = threading.Lock()
        self._deadline = time.monotonic() + seconds
        self._stopped = False

    def connect(self) -> "Connection":
        return Connection(self)

    def query(self, sql: str) -> Rows:
        with self.connect() as connection:
            try:
                return connection.execute(sql).fetchall()
            except redshift_connector.ProgrammingError as error:
                raise WeirlineError(str(error)) from None

    def query_after_stop(self, sql: str) -> Rows:
        """For clearing up, which no time limit may cut short."""
        return self._result(self._client.execute_statement(Sql=sql, **self._login))[1]

    def stop(self) -> None:
        """Cancel what is running, and refuse all that follows."""
        with self._lock:
            self._stopped = True
            running = list(self._running)
        for statement in running:
            self._cancel(statement)

    def take(self) -> _Session:
        with self._lock:
            while self._idle:
                if (session := self._idle.pop()).alive:
                    return session
        # The warehouse then ends a statement by itself, should this process be killed.
        left = max(1, int((self._deadline - time.monotonic()) * 1000)) + 5000
        started = self._start(f"set statement_timeout to {left}", self._login)
        self._finish(started)
        return _Session(started["SessionId"], time.monotonic())

    def give_back(self, session: _Session) -> None:
        if session.reusable:
            with self._lock:
                self._idle.append(session)

    def run(self, session: _Session, sql: str) -> tuple[list[Any], Rows, int]:
        """A statement's columns, its rows and how many it touched."""
        session.reusable &= leaves_no_trace(sql)
        try:
            return self._finish(self._start(sql, {"SessionId": session.id}))
        finally:
            session.used = time.monotonic()

    def _start(self, sql: str, where: dict[str, Any]) -> Any:
        self._check()
        # Most statements end within the wait. It is short, since none can be cancelled during it.
        started = self._client.execute_statement(
            Sql=sql, SessionKeepAliveSeconds=KEEP_ALIVE, WaitTimeSeconds=1, **where
        )
        with self._lock:
            self._running.add(started["Id"])
        if self._stopped:
            self._cancel(started["Id"])
        return started

    def _finish(self, started: Any) -> tuple[list[Any], Rows, int]:
        try:
            return self._result(started)
        except WeirlineError as error:
            self._check()
            # What dbt takes for the database's own error.
            raise redshift_connector.ProgrammingError(str(error)) from None
        finally:
            with self._lock:
                self._running.discard(started["Id"])

    def _result(self, started: Any) -> tuple[list[Any], Rows, int]:
        statement, ended = started["Id"], started.get("Status") == "FINISHED"
        state = started if ended else data_api.wait(self._client, statement)
        columns: list[Any] = []
        rows: Rows = []
        if state.get("HasResultSet"):
            pages = self._client.get_paginator("get_statement_result").paginate(Id=statement)
            for page in pages:
                columns = columns or list(page["ColumnMetadata"])
                types = [column["typeName"] for column in columns]
                rows += (tuple(map(_value, record, types)) for record in page["Records"])
        return columns, rows, state.get("ResultRows", -1)

    def _cancel(self, statement: str) -> None:
        with suppress(BotoCoreError, ClientError):  # it may just have ended
            self._client.cancel_statement(Id=statement)

    def _check(self) -> None:
        if self._stopped:
            raise Stopped("The preview was stopped.")


class Connection:
    """A connection and its one cursor. It takes a session only when it has something to run."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._session: _Session | None = None
        self._rows: Rows = []
        self.description: list[tuple[Any, ...]] | None = None
        self.rowcount = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def cursor(self) -> Self:
        return self

    def execute(self, sql: str, bindings: Sequence[object] | None = None) -> Self:
        self._rows, self.description, self.rowcount = [], None, -1
        if _TRANSACTION.fullmatch(sql):
            return self
        if self._session is None or not self._session.alive:
            self._session = self._driver.take()
        for statement in bound(sql, bindings) if bindings else [sql]:
            if len(statement.encode()) > MAX_BYTES:
                raise redshift_connector.ProgrammingError(
                    f"A preview cannot run this statement: it has {len(statement.encode()):,} "
                    f"bytes, and the Data API takes {MAX_BYTES:,}. Split the model in two."
                )
            columns, self._rows, self.rowcount = self._driver.run(self._session, statement)
            self.description = [(c["name"], _oid(c["typeName"])) for c in columns] or None
        return self

    def fetchall(self) -> Rows:
        return self._rows

    def fetchmany(self, count: int) -> Rows:
        return self._rows[:count]

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self._rows), None)

    def rollback(self) -> None:
        """There is never a transaction to undo."""

    def close(self) -> None:
        if self._session:
            self._driver.give_back(self._session)
            self._session = None


def bound(sql: str, bindings: Sequence[object]) -> Iterator[str]:
    """The statement with its values written in. A seed's long INSERT becomes several.

    The Data API's own parameters can be neither null nor empty.
    """
    values = iter(bindings)

    def filled(text: str) -> str:
        return re.sub("%s", lambda _: _constant(next(values)), text)

    head, *rows = re.split(r"(?=\(\s*%s)", sql)
    if len(rows) < 2 or not head.rstrip().lower().endswith("values"):
        yield filled(sql)
        return
    batch: list[str] = []
    size = len(head.encode())
    for row in rows:
        row = filled(row[: row.index(")") + 1])
        size += len(row.encode()) + 1
        if batch and size > MAX_BYTES:
            yield head + ",".join(batch)
            batch, size = [], len(head.encode()) + len(row.encode()) + 1
        batch.append(row)
    yield head + ",".join(batch)


def _constant(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value) if isinstance(value, int | float) else literal(str(value))


def _value(field: Any, type_name: str) -> object:
    value = data_api.value(field, type_name)
    kind = _TIMES.get(type_name)
    return kind.fromisoformat(value) if kind and isinstance(value, str) else value  # type: ignore[attr-defined]


def _oid(type_name: str) -> int:
    """dbt reads a query's types to check a contract."""
    return int(getattr(RedshiftOID, _TYPES.get(type_name, type_name.upper()), RedshiftOID.TEXT))
