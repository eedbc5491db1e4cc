"""Run the Data API's statements. They go through the proxy, like any other client's."""

import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import psycopg
from psycopg import generators
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from weirline.local.redshift.api import result_pages
from weirline.local.redshift.api.account import Fault, Record
from weirline.local.redshift.dialect import tokens
from weirline.local.redshift.tls import HOST

PAGE_ROWS = 1000
MAX_ROW_BYTES = 64 * 2**10
MAX_RESULT_BYTES = 500 * 2**20


@dataclass
class Statement:
    sql: str
    id: str
    parameters: dict[str, str]
    parts: list["Statement"] = field(default_factory=list)
    together: bool = False  # whether the parts are one transaction
    about: Record = field(default_factory=dict)  # where it runs, and as whom
    status: str = "SUBMITTED"
    error: str | None = None
    columns: list[Record] | None = None
    rows: int = -1
    size: int = 0
    pages: int = 0
    nanoseconds: int = -1
    created: float = field(default_factory=time.time)
    cancelled: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    def describe(self) -> Record:
        status = self.status  # read first: all else is in place before it changes
        described = {
            "Id": self.id,
            "QueryString": self.sql,
            "Status": status,
            "Error": self.error,
            "CreatedAt": self.created,
            "UpdatedAt": self.created + max(self.nanoseconds, 0) / 1e9,
            "Duration": self.nanoseconds,
            "HasResultSet": any(each.columns is not None for each in (self, *self.parts)),
            "ResultRows": self.rows if status == "FINISHED" else -1,
            "ResultSize": self.size if status == "FINISHED" and not self.parts else -1,
            "SubStatements": [part.describe() for part in self.parts] or None,
        }
        return {key: value for key, value in described.items() if value is not None} | self.about


class ApiSession:
    """One connection, on a thread of its own. It closes once it has been idle for long enough."""

    def __init__(
        self, login: Record, about: Record, caller: str, pages: result_pages.Pages
    ) -> None:
        self.id, self.caller = str(uuid.uuid4()), caller
        self.closed = False
        self._login, self._about, self._pages = login, about, pages
        self._connection: psycopg.Connection[Any] | None = None
        self._statement: Statement | None = None
        self._seconds = 0
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self, statement: Statement, keep_alive: int | None) -> None:
        with self._changed:
            if self.closed:
                raise Fault("ValidationException", f"Session {self.id} is expired.")
            if self._statement:
                raise Fault(
                    "ValidationException",
                    f"Session {self.id} is not available: it runs one statement at a time.",
                )
            self._seconds = self._seconds if keep_alive is None else keep_alive
            if self._seconds:
                self._about["SessionId"] = self.id
            statement.about = self._about
            self._statement = statement
            self._changed.notify()
            if not self._thread.ident:
                self._thread.start()

    def cancel(self, statement: Statement) -> None:
        statement.cancelled = True
        # A cancel that reaches the server just ahead of the statement does nothing.
        while not statement.ended.is_set():
            with self._changed, suppress(psycopg.Error):
                if self._statement is statement and self._connection:
                    self._connection.cancel_safe()
            statement.ended.wait(0.05)

    def _serve(self) -> None:
        while statement := self._next():
            statement.status, outcome = "STARTED", "FAILED"
            try:
                outcome = self._run(statement)
            except psycopg.Error as error:
                statement.error = f"ERROR: {error}"
            finally:
                self._end(statement, outcome)
        if self._connection:
            self._connection.close()

    def _next(self) -> Statement | None:
        with self._changed:
            self._changed.wait_for(lambda: self._statement or self.closed, self._seconds)
            self.closed = self._statement is None
            return self._statement

    def _end(self, statement: Statement, outcome: str) -> None:
        """The session is free before any client can see that the statement has ended."""
        for part in statement.parts:
            if part.status == "SUBMITTED":
                part.status = "ABORTED"
        statement.nanoseconds = int((time.time() - statement.created) * 1e9)
        with self._changed:
            self._statement = None
            self.closed = not self._seconds or not self._connection or self._connection.closed
            statement.status = outcome
        statement.ended.set()

    def _run(self, statement: Statement) -> str:
        if not self._connection:
            self._connection = psycopg.connect(
                host=HOST, sslmode="require", autocommit=True, prepare_threshold=None, **self._login
            )
            self._about["RedshiftPid"] = self._connection.info.backend_pid
        connection = self._connection
        if statement.together:
            connection.execute("begin")
        for part in statement.parts or [statement]:
            if statement.cancelled:
                statement.error = statement.error or "ERROR: Query cancelled."
                break
            try:
                self._execute(connection, part)
            except tokens.Refused as error:
                part.columns, part.error = None, f"ERROR: {error}"
                statement.error = statement.error or part.error
                self._pages.drop(part.id)
            if statement.parts:
                part.status = "FAILED" if part.error else "FINISHED"
            if part.error and statement.together:
                break
        if statement.together:
            connection.execute("rollback" if statement.error else "commit")
        if statement.error:
            return "ABORTED" if statement.cancelled else "FAILED"
        return "FINISHED"

    def _execute(self, connection: psycopg.Connection[Any], part: Statement) -> None:
        sql, values = _number_parameters(part.sql, part.parameters)
        link, failure = connection.pgconn, ""
        link.send_query_params(sql.encode(), [value.encode() for value in values])
        link.set_chunked_rows_mode(PAGE_ROWS)
        connection.wait(generators.send(link))
        while result := connection.wait(generators.fetch(link)):
            if failure:
                continue
            if result.status == ExecStatus.FATAL_ERROR:
                failure = _message(result)
            elif result.status in (ExecStatus.TUPLES_CHUNK, ExecStatus.TUPLES_OK):
                if failure := self._keep(part, result):
                    connection.cancel_safe()
            # Redshift does not say how many rows CREATE TABLE AS wrote.
            elif result.command_tuples is not None and b"SELECT" not in (
                result.command_status or b""
            ):
                part.rows = result.command_tuples
        if failure:
            raise tokens.Refused(failure)

    def _keep(self, part: Statement, result: PGresult) -> str:
        """Store one page. Gives the error, if it passes one of the Data API's limits."""
        fields = range(result.nfields)
        if part.columns is None:
            part.columns, part.rows = [result_pages.column(result, index) for index in fields], 0
        page = [[result.get_value(row, i) for i in fields] for row in range(result.ntuples)]
        if not page:
            return ""
        sizes = [sum(map(len, filter(None, row))) for row in page]
        part.size += sum(sizes)
        if max(sizes) > MAX_ROW_BYTES:
            return "Packet for query is too large: the Data API returns rows of up to 64 KB."
        if part.size > MAX_RESULT_BYTES:
            return "Database response exceeded size limit: the Data API returns up to 500 MB."
        self._pages.put(part.id, part.pages, page)
        part.pages, part.rows = part.pages + 1, part.rows + len(page)
        return ""


def _message(result: PGresult) -> str:
    kinds = (DiagnosticField.MESSAGE_PRIMARY, DiagnosticField.MESSAGE_DETAIL)
    words = b" Detail: ".join(filter(None, map(result.error_field, kinds)))
    return (words or result.error_message).decode(errors="replace")


def _number_parameters(sql: str, given: dict[str, str]) -> tuple[str, list[str]]:
    """Turn each `:name` into `$n`, and list the values in that order."""
    if not given:
        return sql, []
    tree, used = tokens.parse(sql), []
    for level in tokens.levels(tree):
        for colon, word in pairwise(level):
            if colon.key == ":" and word.text in given and not word.space:
                if word.text not in used:
                    used.append(word.text)
                colon.text, word.text = "$", str(used.index(word.text) + 1)
    return tokens.source(tree), [given[name] for name in used]
