"""As much of a database driver as dbt-redshift uses, over sessions of the Data API.

Each statement commits by itself. Scratch tables need no transaction, and so a killed preview
leaves none open to hold a lock or to keep Serverless awake.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

import boto3
import redshift_connector
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from redshift_connector.utils.oids import RedshiftOID

from weirline.deployment import Warehouse
from weirline.errors import WeirlineError
from weirline.preview import statement
from weirline.preview.statement import Statement
from weirline.warehouse import data_api
from weirline.warehouse.sql import literal

KEEP_ALIVE = 120  # seconds for which the Data API keeps an idle session
MAX_BYTES = 100_000  # of a statement, by the Data API's guide

Rows = list[tuple[Any, ...]]

_TIMES = {"date": date, "timestamp": datetime, "timestamptz": datetime, "time": time_of_day}
_TYPES = {"int2": "SMALLINT", "int4": "INTEGER", "int8": "BIGINT", "float4": "REAL"}
_TYPES |= {"float8": "FLOAT", "bool": "BOOLEAN"}


class Stopped(Exception):
    """The time limit has passed, or the user has pressed Ctrl-C."""


class TooLong(WeirlineError):
    """A statement that the warehouse would take, and the Data API does not."""


@dataclass(frozen=True)
class Answer:
    columns: list[Any] = field(default_factory=list)
    rows: Rows = field(default_factory=list)
    touched: int = -1


Send = Callable[[str], Answer]


class Gate(Protocol):
    def carry_out(self, statement: Statement, send: Send) -> Answer:
        """Decide what is sent for one of dbt's statements, if anything is."""


@dataclass
class _Session:
    id: str
    used: float
    reusable: bool = True

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.used < KEEP_ALIVE - 20


class Driver:
    """Runs statements as the preview's user.

    The folder `running` has a file for each that is under way, so that another process can cancel
    them if this one no longer answers.
    """

    def __init__(self, warehouse: Warehouse, seconds: float, running: Path) -> None:
        # dbt's threads may reach the Data API's rate limit, which only asks for patience.
        patient = Config(retries={"mode": "standard", "max_attempts": 10}, max_pool_connections=32)
        self._client = boto3.client("redshift-data", config=patient)
        self._login = data_api.login(warehouse, warehouse.preview_secret_arn)
        self.database = warehouse.database
        self._idle: list[_Session] = []
        self._running = running
        self._lock = threading.Lock()
        self._deadline = time.monotonic() + seconds
        self._stopped = False

    def query(self, sql: str) -> Rows:
        """One of the preview's own statements."""
        session = self.take()
        try:
            return self.run(session, sql).rows
        finally:
            self.give_back(session)

    def query_after_stop(self, sql: str) -> Rows:
        """For clearing up, which no time limit may cut short."""
        started = self._client.execute_statement(Sql=sql, WaitTimeSeconds=1, **self._login)
        return self._answer(started).rows

    def stop(self) -> None:
        """Cancel what is running, and refuse all that follows."""
        self._stopped = True
        for file in list(self._running.iterdir()):
            self._cancel(file.name)

    def take(self) -> _Session:
        with self._lock:
            while self._idle:
                if (session := self._idle.pop()).alive:
                    return session
        # The warehouse then ends a statement by itself, should the whole preview be killed.
        left = max(1, int((self._deadline - time.monotonic()) * 1000)) + 5000
        started = self._start(f"set statement_timeout to {left}", self._login)
        self._finish(started)
        return _Session(started["SessionId"], time.monotonic())

    def give_back(self, session: _Session) -> None:
        if session.reusable:
            with self._lock:
                self._idle.append(session)

    def run(self, session: _Session, sql: str) -> Answer:
        if (size := len(sql.encode())) > MAX_BYTES:
            raise TooLong(
                f"The statement has {size:,} bytes, and the Data API takes {MAX_BYTES:,}."
            )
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
        (self._running / started["Id"]).touch()
        if self._stopped:
            self._cancel(started["Id"])
        return started

    def _finish(self, started: Any) -> Answer:
        try:
            return self._answer(started)
        except WeirlineError:
            self._check()
            raise
        finally:
            (self._running / started["Id"]).unlink()

    def _answer(self, started: Any) -> Answer:
        id, ended = started["Id"], started.get("Status") == "FINISHED"
        state = started if ended else data_api.wait(self._client, id)
        columns: list[Any] = []
        rows: Rows = []
        if state.get("HasResultSet"):
            for page in self._client.get_paginator("get_statement_result").paginate(Id=id):
                columns = columns or list(page["ColumnMetadata"])
                types = [column["typeName"] for column in columns]
                rows += (tuple(map(_value, record, types)) for record in page["Records"])
        return Answer(columns, rows, state.get("ResultRows", -1))

    def _cancel(self, id: str) -> None:
        with suppress(BotoCoreError, ClientError):  # It may just have ended.
            self._client.cancel_statement(Id=id)

    def _check(self) -> None:
        if self._stopped:
            raise Stopped


class Connection:
    """dbt's connection and its one cursor. It takes a session once it has something to send."""

    def __init__(self, driver: Driver, gate: Gate) -> None:
        self._driver, self._gate = driver, gate
        self._session: _Session | None = None
        self._answer = Answer()

    def cursor(self) -> Self:
        return self

    def execute(self, sql: str, bindings: Sequence[object] | None = None) -> Self:
        self._answer = Answer()
        try:
            for each in statement.split(sql, self._driver.database):
                self._answer = self._gate.carry_out(each, partial(self._send, each, bindings))
        except WeirlineError as error:
            # This is what dbt takes for the database's own error.
            raise redshift_connector.ProgrammingError(str(error)) from None
        return self

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        return [(c["name"], _oid(c["typeName"])) for c in self._answer.columns] or None

    @property
    def rowcount(self) -> int:
        return self._answer.touched

    def fetchall(self) -> Rows:
        return list(self._answer.rows)

    def fetchmany(self, count: int) -> Rows:
        return self._answer.rows[:count]

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self._answer.rows), None)

    def rollback(self) -> None:
        """There is never a transaction to undo."""

    def close(self) -> None:
        if self._session:
            self._driver.give_back(self._session)
            self._session = None

    def _send(self, asked: Statement, bindings: Sequence[object] | None, sql: str) -> Answer:
        if self._session is None or not self._session.alive:
            self._session = self._driver.take()
        self._session.reusable &= not asked.marks_the_session
        for text in bound(sql, bindings) if bindings else [sql]:
            answer = self._driver.run(self._session, text)
        return answer


def bound(sql: str, bindings: Sequence[object]) -> Iterator[str]:
    """The statement with its values written in. A seed's long INSERT becomes several.

    The Data API's own parameters can be neither null nor empty.
    """
    values = iter(bindings)

    def filled(text: str) -> str:
        first, *rest = text.split("%s")
        return first + "".join(_constant(next(values)) + piece for piece in rest)

    head, *rows = sql.split("(%s")
    if len(rows) < 2 or not head.rstrip().lower().endswith("values"):
        yield filled(sql)
        return
    batch: list[str] = []
    size = len(head.encode())
    for row in rows:
        row = filled("(%s" + row[: row.index(")") + 1])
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
