"""A preview's schemas. Each name holds the time after which any preview may drop it."""

import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from weirline.errors import WeirlineError
from weirline.preview.table_diff import Query
from weirline.warehouse.sql import identifier

KEPT_SECONDS = 7 * 86_400
SLACK_SECONDS = 600  # for clearing up, and for clocks that disagree

_NAME = re.compile(r"preview_(\d+)_[0-9a-f]{6}_[a-z]+")


@dataclass(frozen=True)
class Place:
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


class Scratch:
    def __init__(self, query: Query, seconds: float) -> None:
        self._query = query
        self._prefix = (
            f"preview_{int(time.time() + seconds + SLACK_SECONDS)}_{secrets.token_hex(3)}"
        )
        self._places: dict[tuple[str, str], Place] = {}
        self._taken: set[Place] = set()
        self._used: set[str] = set()
        self.schemas: list[str] = []

    def place(self, purpose: str, owner: str, name: str) -> Place:
        """Where `owner` goes in the schema for `purpose`: under `name`, unless that is taken."""
        if (purpose, owner) not in self._places:
            schema = f"{self._prefix}_{purpose}"
            if schema not in self.schemas:
                self.schemas.append(schema)
                self._query(f"create schema {schema}")
            place = Place(schema, name.lower())
            if place in self._taken:
                place = Place(schema, f"t{len(self._taken)}_{name.lower()[:40]}")
            self._taken.add(place)
            self._places[purpose, owner] = place
        return self._places[purpose, owner]

    def empty(self, purpose: str) -> None:
        if (schema := f"{self._prefix}_{purpose}") in self._used:
            self._query(f"drop schema {schema} cascade")
            self._query(f"create schema {schema}")
        elif schema in self.schemas:
            self._used.add(schema)

    def drop(self, query: Query, warn: Callable[[str], None]) -> None:
        try:
            if self.schemas:
                query(f"drop schema if exists {', '.join(self.schemas)} cascade")
        except WeirlineError as error:
            warn(f"The scratch schemas stay until a later preview drops them: {error}")


def sweep(query: Query) -> None:
    """Drop what killed previews left, what was kept for long enough, and what a hook has made.

    A hook's schema could have a name that dbt will want.
    """
    owned = query(
        "select nspname from pg_namespace join pg_user on nspowner = usesysid "
        "where usename = current_user"
    )
    for (schema,) in owned:
        if not (named := _NAME.fullmatch(schema)) or int(named[1]) < time.time():
            with suppress(WeirlineError):  # another preview is dropping it too
                query(f"drop schema if exists {identifier(schema)} cascade")
