"""dbt opens a connection for each node. Here, one that has kept no state serves the next."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import redshift_connector
from dbt.adapters.redshift import connections

from weirline.dbt.engine.logins import MARGIN
from weirline.dbt.speedups import hints
from weirline.dbt.speedups.patching import around, swap
from weirline.warehouse.sql import leaves_no_trace
from weirline.warm import aws

RESTING = 5  # seconds for which an unused connection is trusted to be still open

_OWN_ID = "select pg_backend_pid()"
_SETS_DEFAULTS = re.compile(r"(?i)\balter\s+(user|role|database|system)\b")

_resting: list[tuple[float, Any]] = []
_lock = threading.Lock()
_defaults = SimpleNamespace(changed=0.0)  # when a statement last changed what a new session gets


def install() -> None:
    manager = connections.RedshiftConnectionManager
    around(connections, "get_connection_method", lambda method, given: lambda: _take(method, given))
    swap(manager, "_get_backend_pid", staticmethod(lambda used: used.handle.session))
    swap(manager, "_close_handle", staticmethod(lambda used: _give_back(used.handle)))
    around(redshift_connector.Cursor, "execute", _execute)
    around(manager, "cancel", _cancel)
    around(manager, "execute", _answer_if_known)


def share_tls() -> None:
    aws.share_redshift_tls()


def preload_aws() -> None:
    aws.preload("s3", "redshift", "redshift-serverless")


def _take(method: Callable[[Any], Callable[[], Any]], credentials: Any) -> Any:
    with _lock:
        while _resting:
            since, handle = _resting.pop()
            if time.monotonic() - since < RESTING and handle.opened > _defaults.changed:
                return handle
            _close(handle)
    opened = time.monotonic()
    handle = method(_with_the_jobs_login(credentials))()
    with handle.cursor() as cursor:
        (session,) = cursor.execute(_OWN_ID).fetchone()
    handle.session, handle.opened = session, opened
    handle.reusable, handle.sets_defaults = True, False
    return handle


def _with_the_jobs_login(credentials: Any) -> Any:
    """The driver would make a client of AWS's for each connection, to get the same."""
    user, password, expires = hints.get("login") or ("", "", 0)
    if credentials.method != "iam_role" or expires - time.time() < MARGIN.total_seconds():
        return credentials
    return replace(credentials, method="database", user=user, password=password)


def _answer_if_known(
    execute: Callable[..., Any], manager: Any, sql: str, *rest: Any, **named: Any
) -> Any:
    """The overlay asks each node's session for its id, which a reused one has told already."""
    if sql != _OWN_ID:
        return execute(manager, sql, *rest, **named)
    handle = manager.get_thread_connection().handle
    if not hasattr(handle, "told_id"):
        handle.told_id = execute(manager, sql, *rest, **named)
    return handle.told_id


def _execute(send: Callable[..., Any], cursor: Any, sql: str, *rest: Any, **named: Any) -> Any:
    handle = cursor._c
    if not hasattr(handle, "session"):
        return send(cursor, sql, *rest, **named)
    is_plain = False
    try:
        sent = send(cursor, sql, *rest, **named)
        is_plain = leaves_no_trace(sql)
        return sent
    finally:
        handle.reusable &= is_plain
        handle.sets_defaults |= bool(_SETS_DEFAULTS.search(sql))
        if handle.sets_defaults:  # They apply from its commit, which may come later.
            _defaults.changed = time.monotonic()


def _give_back(handle: Any) -> None:
    if handle is None:
        return
    with suppress(redshift_connector.Error, OSError):
        if handle.reusable and not handle.in_transaction:
            _forget_statements(handle)
            with _lock:
                _resting.append((time.monotonic(), handle))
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
    with suppress(redshift_connector.Error, OSError):
        handle.close()
