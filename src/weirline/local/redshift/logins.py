"""Who may log in to one warehouse: by a temporary password, or by a user's own."""

import hashlib
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from weirline.local.redshift.postgres import Postgres


@dataclass(frozen=True)
class Temporary:
    name: str  # what the client logs in with, which may be the user with a prefix
    user: str
    expires: float


class Logins:
    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres
        self._issued: dict[str, Temporary] = {}
        self._known: set[str] = set()
        self._kept: psycopg.Connection[tuple[Any, ...]] | None = None
        self._lock = threading.Lock()

    def issue(self, name: str, user: str, seconds: int, *, create: bool) -> tuple[str, float]:
        """A password, and the time when it expires. `create` makes the user if there is none."""
        password, now = secrets.token_urlsafe(32), time.time()
        with self._lock:
            if create and user not in self._known:
                self._ensure(user)
                self._known.add(user)
            self._issued = {key: old for key, old in self._issued.items() if old.expires > now}
            self._issued[password] = Temporary(name, user, now + seconds)
        return password, now + seconds

    def set_password(self, user: str, password: str, *, superuser: bool = False) -> None:
        with self._lock:
            self._ensure(user)
        rights = sql.SQL("superuser" if superuser else "")
        change = sql.SQL("alter user {} {} password {}")
        with self._postgres.connect() as connection:
            connection.execute(change.format(sql.Identifier(user), rights, _md5(user, password)))

    def forget(self) -> None:
        """Withdraw every temporary password, and let go of the server."""
        with self._lock:
            if self._kept:
                self._kept.close()
            self._issued, self._known = {}, set()

    def check(self, name: str, password: str) -> str:
        """The user that this login is. Raises `PermissionError` if it is none."""
        temporary = self._issued.get(password)
        if temporary and temporary.name == name:
            if temporary.expires <= time.time():
                raise PermissionError("IAM Authentication token has expired")
            return temporary.user
        if not secrets.compare_digest(self._stored_hash(name), _md5(name, password)):
            raise PermissionError(f'password authentication failed for user "{name}"')
        return name

    def is_temporary(self, password: str) -> bool:
        return password in self._issued

    def _stored_hash(self, user: str) -> str:
        """Read over a kept connection, so that either kind of login costs the same."""
        ask = "select coalesce(max(passwd), '') from pg_shadow where usename = %s"
        with self._lock:
            if self._kept:
                with suppress(psycopg.OperationalError):  # the server may have restarted
                    return str(self._kept.execute(ask, [user]).fetchall()[0][0])
            self._kept = self._postgres.connect()
            return str(self._kept.execute(ask, [user]).fetchall()[0][0])

    def _ensure(self, user: str) -> None:
        self._postgres.start()
        with self._postgres.connect() as connection:
            if not connection.execute("select from pg_user where usename = %s", [user]).rowcount:
                connection.execute(sql.SQL("create user {}").format(sql.Identifier(user)))


def _md5(user: str, password: str) -> str:
    return "md5" + hashlib.md5((password + user).encode(), usedforsecurity=False).hexdigest()
