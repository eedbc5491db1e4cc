"""A transaction under a table's lock, which is how every source loads."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redshift_connector import Connection, DatabaseError, Error

NO_SUCH_TABLE = ("42P01", "3F000")
MADE_MEANWHILE = ("42P06", "42P07", "42710", "23505")


@contextmanager
def transaction(connection: Connection) -> Iterator[Any]:
    """Its first act should be the lock, so that it sees every earlier load."""
    connection.rollback()
    autocommit, connection.autocommit = connection.autocommit, False
    try:
        yield connection.cursor()
        connection.commit()
    except Exception:  # an interrupt may come mid-reply, when all that works is to hang up
        with suppress(Error, OSError):  # a dead connection must not hide the cause
            connection.rollback()
        raise
    finally:
        connection.autocommit = autocommit


def attempt(connection: Connection, sql: str, unless: tuple[str, ...]) -> bool:
    """False, with the transaction begun anew, if the statement fails with one of these codes."""
    try:
        connection.cursor().execute(sql)
    except DatabaseError as error:
        if code(error) not in unless:
            raise
        connection.rollback()
        return False
    return True


def code(error: BaseException) -> str | None:
    fields = error.args[0] if error.args else None
    return fields.get("C") if isinstance(fields, dict) else None
