"""A preview's schemas. Each name holds the time after which any preview may drop it."""

import re
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from weirline.errors import WeirlineError
from weirline.preview.table_diff import Query
from weirline.warehouse.sql import identifier

KEPT_SECONDS = 7 * 86_400
SLACK_SECONDS = 600  # for clearing up, and for clocks that disagree
MAX_BYTES = 127  # of a name in Redshift

_NAME = re.compile(r"preview_(\d+)_[0-9a-f]{6}_.+")


@dataclass(frozen=True)
class Place:
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


def new_prefix(seconds: float) -> str:
    """What the names of a preview's schemas start with, if it needs them for so long."""
    return f"preview_{int(time.time() + seconds + SLACK_SECONDS)}_{secrets.token_hex(3)}_"


class Scratch:
    def __init__(self, query: Query, prefix: str) -> None:
        self._query, self._prefix = query, prefix
        self._schemas: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def schema(self, purpose: str, live: str) -> str:
        """The one that stands for a `live` schema. It is made when it is first asked for."""
        with self._lock:
            if (purpose, live) not in self._schemas:
                name = f"{self._prefix}{purpose}_{live}"
                if len(name.encode()) > MAX_BYTES:
                    name = f"{self._prefix}{purpose}{len(self._schemas)}"
                self._query(f"create schema {identifier(name)}")
                self._schemas[purpose, live] = name
            return self._schemas[purpose, live]

    def as_live(self, text: str) -> str:
        """A message or a value, with the live schemas' names for those that stand for them."""
        if self._prefix in text:
            longest_first = sorted(self._schemas.items(), key=lambda pair: -len(pair[1]))
            for (_, live), name in longest_first:
                text = text.replace(name, live)
        return text


def is_scratch(schema: str) -> bool:
    return bool(_NAME.fullmatch(schema))


def owned(query: Query) -> list[str]:
    """All the schemas of the preview's user."""
    found = query(
        "select nspname from pg_namespace join pg_user on nspowner = usesysid "
        "where usename = current_user order by 1"
    )
    return [schema for (schema,) in found]


def drop(query: Query, schemas: Sequence[str]) -> None:
    if schemas:
        query(f"drop schema if exists {', '.join(map(identifier, schemas))} cascade")


def drop_stale(query: Query, schemas: Iterable[str]) -> None:
    """Drop what killed previews left, and what was kept for long enough.

    A schema that is no preview's goes too, since dbt could come to want its name.
    """
    for schema in schemas:
        if not (named := _NAME.fullmatch(schema)) or int(named[1]) < time.time():
            with suppress(WeirlineError):  # Another preview is dropping it too.
                drop(query, [schema])
