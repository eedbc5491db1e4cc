"""dbt's connections to Redshift: fresh credentials for each, reuse, and ending them all."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import redshift_connector
from dbt.adapters.redshift import connections
from dbt.adapters.sql import SQLConnectionManager

from weirline.dbt.worker import report
from weirline.dbt.worker.patch import around
from weirline.deployment import Warehouse
from weirline.warehouse import login

MARGIN = timedelta(minutes=5)  # credentials with less left than this are replaced
RESTING = 5  # seconds for which an unused connection is trusted to be still open

_COMMENT = r"\s|--[^\n]*\n|/\*(?:(?!/\*).)*?\*/"
_PLAIN = re.compile(
    rf"(?:{_COMMENT}|\()*+"
    r"(?:select|with|insert|update|delete|merge|truncate|create|alter|drop|comment|grant|revoke"
    r"|analyze|begin|commit|rollback)\b",
    re.IGNORECASE | re.DOTALL,
)
_LASTING = re.compile(r"#|\b(?:temp|temporary|pg_temp|set_config|user|role)\b", re.IGNORECASE)


def leaves_no_trace(sql: str) -> bool:
    """Whether a session is surely as good as new after this statement."""
    return bool(_PLAIN.match(sql)) and not _LASTING.search(sql)


class Sessions:
    """dbt opens a connection for each node. One that has kept no state serves the next node."""

    def __init__(self, warehouse: Warehouse | None) -> None:
        self._warehouse = warehouse
        self._login: login.Login | None = None
        self._credentials: Any = None
        self._lock = threading.Lock()
        self._ending = False
        self._busy: set[int] = set()  # the warehouse's process ids
        self._resting: list[tuple[float, Any]] = []
        self._method = connections.get_connection_method

    def __enter__(self) -> Self:
        manager = connections.RedshiftConnectionManager
        connections.get_connection_method = lambda given: lambda: self._take(given)
        manager._get_backend_pid = staticmethod(lambda connection: connection.handle.session)
        manager._close_handle = staticmethod(lambda connection: self._give_back(connection.handle))
        around(SQLConnectionManager, "add_query")(self._query)
        around(manager, "cancel")(_cancel)
        return self

    def adopt(self, credentials: Any, sessions: Iterable[int]) -> None:
        self._credentials = credentials
        self._busy.update(sessions)

    def __exit__(self, *_: object) -> None:
        """End every query, which closing its connection would not do."""
        with self._lock:
            self._ending = True
        for _since, handle in self._resting:
            _close(handle)
        if not self._busy:
            return
        try:
            with self._connect() as handle, handle.cursor() as cursor:
                handle.autocommit = True
                for session in list(self._busy):
                    with suppress(redshift_connector.ProgrammingError):  # it has ended by itself
                        cursor.execute(f"select pg_terminate_backend({session:d})")
        except Exception as error:
            report.say(f"dbt's queries could not be cancelled: {error}", "warn")

    def _take(self, credentials: Any) -> Any:
        self._credentials = credentials
        handle = self._rested() or self._open()
        with self._lock:
            ending = self._ending
            self._busy.add(handle.session)
        if ending:
            threading.Event().wait()  # or dbt would send a cancelled query again
        return handle

    def _rested(self) -> Any:
        with self._lock:
            while self._resting:
                since, handle = self._resting.pop()
                if time.monotonic() - since < RESTING:
                    return handle
                _close(handle)
        return None

    def _open(self) -> Any:
        handle = self._connect()
        with handle.cursor() as cursor:
            (handle.session,) = cursor.execute("select pg_backend_pid()").fetchone()
        handle.reusable = True
        report.send("opened", handle.session)
        return handle

    def _connect(self) -> Any:
        credentials = self._credentials
        if self._warehouse:
            with self._lock:
                if self._login is None or self._login.expires - datetime.now(UTC) < MARGIN:
                    self._login = login.credentials(self._warehouse)
            credentials = replace(credentials, user=self._login.user, password=self._login.password)
        report.hide(credentials.password)
        return self._method(credentials)()

    def _query(
        self, send: Callable[..., Any], manager: Any, sql: str, *rest: Any, **named: Any
    ) -> Any:
        plain = False
        try:
            sent = send(manager, sql, *rest, **named)
            plain = leaves_no_trace(sql)
            return sent
        finally:
            connection = manager.get_thread_connection()
            if not plain and connection.state == "open":
                connection.handle.reusable = False

    def _give_back(self, handle: Any) -> None:
        if handle is None:
            return
        kept = handle.reusable and not handle.in_transaction
        try:
            if kept:
                _forget_statements(handle)
        except (redshift_connector.Error, OSError):
            kept = False
        with self._lock:
            self._busy.discard(handle.session)
            if kept and not self._ending:
                self._resting.append((time.monotonic(), handle))
                return
        _close(handle)


def _cancel(cancel: Callable[[Any, Any], None], manager: Any, connection: Any) -> None:
    """With `--fail-fast`, dbt ends its other sessions."""
    connection.handle.reusable = False
    cancel(manager, connection)


def _forget_statements(handle: Any) -> None:
    """A prepared statement may name a table that another connection has since replaced."""
    for by_process in handle._caches.values():
        for cache in by_process.values():
            for statement in cache["ps"].values():
                handle.close_prepared_statement(statement["statement_name_bin"])
    handle._caches.clear()


def _close(handle: Any) -> None:
    report.send("closed", handle.session)
    with suppress(redshift_connector.Error, OSError):
        handle.close()
