"""The live tables, as one preview sees them."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from weirline.preview import schemas
from weirline.preview.schemas import Place, Scratch
from weirline.preview.statement import Table
from weirline.preview.table_diff import Query

_NOT_SYSTEM = "not in ('pg_catalog', 'information_schema', 'pg_internal', 'pg_automv')"


class Live:
    """Each table is copied when it is first read.

    So both versions read the same rows, and no live table stays locked, or has a view bound to it.
    """

    def __init__(self, query: Query, scratch: Scratch) -> None:
        self._query, self._scratch = query, scratch
        self._copies: dict[Table, Place] = {}
        self._locks: dict[Table, threading.Lock] = defaultdict(threading.Lock)

    def __contains__(self, table: object) -> bool:
        return table in self._listed

    def __iter__(self) -> Iterator[Table]:
        return iter(self._listed)

    def place(self, table: Table) -> Place:
        return self._listed[table][0]

    def is_table(self, table: Table) -> bool:
        """Not a view, and not an external table."""
        return table in self._listed and self._listed[table][1] == "BASE TABLE"

    def copy(self, table: Table) -> Place:
        with self._locks[table]:
            if table not in self._copies:
                copy = Place(self._scratch.schema("inputs", table[0]), table[1])
                self._query(f"create table {copy} as select * from {self.place(table)}")
                self._copies[table] = copy
        return self._copies[table]

    @cached_property
    def views(self) -> dict[Table, str]:
        """The definition of each."""
        found = self._query(
            f"select schemaname, viewname, definition from pg_views where schemaname {_NOT_SYSTEM}"
        )
        views = {(schema.lower(), name.lower()): sql or "" for schema, name, sql in found}
        return {view: sql for view, sql in views.items() if view in self}

    @cached_property
    def _listed(self) -> dict[Table, tuple[Place, str]]:
        found = self._query(
            "select table_schema, table_name, table_type from svv_tables "
            f"where table_schema {_NOT_SYSTEM}"
        )
        return {
            (schema.lower(), name.lower()): (Place(schema, name), kind)
            for schema, name, kind in found
            if not schemas.is_scratch(schema)
        }
