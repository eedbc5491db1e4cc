"""The engine's own statements to the warehouse."""

import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

import redshift_connector

from weirline.dbt import flags
from weirline.dbt.command import Command, as_yaml
from weirline.dbt.engine.dbt import Dbt
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.logins import Logins
from weirline.dbt.engine.workspace import Parse, Workspace
from weirline.dbt.overlay import copy
from weirline.dbt.overlay.folders import FILE, ProjectFolder
from weirline.dbt.plan.project import Relation
from weirline.deployment import VARIABLE, Deployment
from weirline.errors import WeirlineError
from weirline.warehouse.connect import connect, is_conflict, message, was_dropped
from weirline.warehouse.sql import literal

Rows = Sequence[Sequence[Any]]
T = TypeVar("T")
RETRIES = 6  # of a transaction


class QueryFailed(WeirlineError):
    """The message is the warehouse's."""


class Conflict(QueryFailed):
    """The warehouse has undone the transaction, so it is safe to try again."""


class Queries(Protocol):
    def rows(self, sql: str) -> Rows:
        """Through dbt, each value comes as text."""

    def address(self) -> str:
        """The warehouse's host and port."""


def kind_of(queries: Queries, relation: Relation) -> str | None:
    """As the catalog has it: "r" for a table, "v" for a view. None if there is no such relation."""
    found = queries.rows(
        "select cast(relkind as text) from pg_class join pg_namespace as n on n.oid = relnamespace "
        f"where lower(nspname || '.' || relname) = {literal(relation.table)}"
    )
    return str(found[0][0]) if found else None


class Direct:
    """By connections of the job's own, one for each thread that is asking."""

    def __init__(self, logins: Logins) -> None:
        self._logins = logins
        self._idle: list[Any] = []
        self._lock = threading.Lock()

    def rows(self, sql: str) -> Rows:
        return self.script(sql)

    def script(self, *statements: str) -> Rows:
        """Run these on one session. The rows are those of the last that gave any."""
        with self._lock:
            rested = self._idle.pop() if self._idle else None
        if rested:
            with suppress(redshift_connector.InterfaceError, OSError):  # It was closed meanwhile.
                return self._run(rested, statements)
        try:
            return self._run(self._open(), statements)
        except (redshift_connector.InterfaceError, OSError) as error:
            raise QueryFailed(message(error)) from None

    @contextmanager
    def session(self) -> Iterator["Session"]:
        """A connection of its own, for work that needs transactions or temporary tables."""
        connection = self._open()
        connection.max_prepared_statements = 0  # Its tables change under it.
        try:
            yield Session(connection)
        finally:
            _close(connection)

    def address(self) -> str:
        return f"{self._logins.warehouse.host}:{self._logins.warehouse.port}"

    def close(self) -> None:
        while self._idle:
            _close(self._idle.pop())

    def _open(self) -> Any:
        connection = connect(self._logins.warehouse, self._logins.fresh())
        connection.autocommit = True
        return connection

    def _run(self, connection: Any, statements: Sequence[str]) -> Rows:
        found: Rows = ()
        try:
            cursor = connection.cursor()
            for sql in statements:
                found = cursor.fetchall() if cursor.execute(sql).description else found
        except BaseException as error:
            _close(connection)
            if isinstance(error, redshift_connector.DatabaseError):
                raise QueryFailed(message(error)) from None
            raise
        with self._lock:
            self._idle.append(connection)
        return found


class Session:
    def __init__(self, connection: Any) -> None:
        self._cursor, self._in_transaction = connection.cursor(), False

    def rows(self, sql: str) -> Rows:
        try:
            found: Rows = self._cursor.fetchall() if self._cursor.execute(sql).description else ()
        except (redshift_connector.Error, OSError) as error:
            is_passing = is_conflict(error) or was_dropped(error)
            raise (Conflict if is_passing else QueryFailed)(message(error)) from None
        return found

    def run(self, statements: Iterable[str]) -> None:
        for sql in statements:
            self.rows(sql)

    def atomically(self, work: Callable[[], T]) -> T:
        """In a transaction, which is tried again if Redshift aborts it for another's sake."""
        if self._in_transaction:
            return work()
        for number in range(RETRIES):
            with suppress(Conflict):
                return self._transaction(work)
            time.sleep(random.uniform(0, 0.2 * 2**number))
        return self._transaction(work)

    def _transaction(self, work: Callable[[], T]) -> T:
        self.rows("begin")
        self._in_transaction = True
        try:
            done = work()
            self.rows("commit")
        except Exception:
            with suppress(QueryFailed):  # A dead connection must not hide the cause.
                self.rows("rollback")
            raise
        finally:
            self._in_transaction = False
        return done


def _close(connection: Any) -> None:
    with suppress(redshift_connector.Error, OSError):
        connection.close()


class ThroughDbt:
    """For a profile that only dbt can log in by. Each statement is a call of dbt."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._address: str | None = None

    def rows(self, sql: str) -> Rows:
        found: Rows = ()

        def hear(event: Event) -> None:
            nonlocal found
            if event.name == "weirline.rows":
                found, self._address = event.data

        asked = self._space.job.command
        profile = flags.only(asked.flags, *flags.PROFILE)
        given = ("weirline_query", "--args", as_yaml({"sql": sql}), *profile)
        ending = self._dbt.call(Command("run-operation", vars=asked.vars, flags=given), hear)
        if ending.status:
            raise QueryFailed(ending.error or "\n".join(ending.last_lines))
        return found

    def address(self) -> str:
        if self._address is None:
            self.rows("select 1")
        return str(self._address)

    @cached_property
    def _dbt(self) -> Dbt:
        """On a project with that one macro, which is quick to parse and cannot be broken."""
        team, folder = ProjectFolder.read(self._space.source), self._space.scratch / "query"
        (folder / "macros").mkdir(parents=True)
        (folder / "macros/query.sql").write_text(copy.macro_file("talk") + copy.macro_file("query"))
        settings = {"name": "weirline_query", "profile": team.settings.get("profile", "")}
        (folder / FILE).write_text(json.dumps(settings))
        for name in ("profiles.yml", "vars.yml"):
            if (team.path / name).exists():
                (folder / name).symlink_to(team.path / name)
        return Dbt(self._space, folder, Path(folder, "target"), overlay="query")


class Warehouse:
    """The warehouse as the job's own user sees it. Nothing connects until it is asked for."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        has_same_rights = space.logins and "role" not in space.job.profile.settings
        self._direct = Direct(space.logins) if space.logins and has_same_rights else None
        self.queries: Queries = self._direct or ThroughDbt(space)

    @property
    def direct(self) -> Direct | None:
        """Connections that see what dbt's do, if the job can have any."""
        return self._direct

    def as_airflow(self, parse: Parse) -> Direct | None:
        """Connections as the stack's own Airflow user, if that is who dbt logs in as."""
        profile = self._space.job.profile
        if VARIABLE not in os.environ or "host" in profile.settings:
            return None
        stack = Deployment.current().warehouse
        if self._direct and self._direct.address() != f"{stack.host}:{stack.port}":
            return None
        who = parse.remembered("user", self._who) if profile.folder is not None else self._who()
        if who != (stack.user, stack.database):
            return None
        self._direct = self._direct or Direct(Logins(stack))
        return self._direct

    def close(self) -> None:
        if self._direct:
            self._direct.close()

    def _who(self) -> tuple[str, ...]:
        ((user, database),) = self.queries.rows("select current_user, current_database()")
        return user, database
