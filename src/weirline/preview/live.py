"""The live tables, as one preview sees them."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from weirline.graphs import reach
from weirline.preview import schemas
from weirline.preview.schemas import Place, Scratch
from weirline.preview.sql_text import Table
from weirline.preview.table_diff import Query
from weirline.warehouse import late_views
from weirline.warehouse.sql import literal

_NOT_SYSTEM = "not in ('pg_catalog', 'information_schema', 'pg_internal', 'pg_automv')"
_BINDINGS = """
select distinct tn.nspname, t.relname, a.attname, vn.nspname, v.relname
from pg_depend as d
join pg_rewrite as r on r.oid = d.objid
join pg_class as v on v.oid = r.ev_class join pg_namespace as vn on vn.oid = v.relnamespace
join pg_class as t on t.oid = d.refobjid join pg_namespace as tn on tn.oid = t.relnamespace
left join pg_attribute as a on a.attrelid = t.oid and a.attnum = d.refobjsubid
where v.oid <> t.oid and vn.nspname {}
"""
_CALLS = """
select distinct fn.nspname, f.proname, vn.nspname, v.relname
from pg_depend as d
join pg_rewrite as r on r.oid = d.objid
join pg_class as v on v.oid = r.ev_class join pg_namespace as vn on vn.oid = v.relnamespace
join pg_proc as f on f.oid = d.refobjid join pg_namespace as fn on fn.oid = f.pronamespace
where fn.nspname {}
"""


class Live:
    """Each table is copied when it is first read.

    So both versions read the same rows, and no live table stays locked, or has a view bound to it.
    """

    def __init__(self, query: Query, scratch: Scratch, run_user: str) -> None:
        self._query, self._scratch, self._run_user = query, scratch, run_user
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

    def has_a_like(self, table: Table) -> bool:
        """LIKE would keep an IDENTITY column's NOT NULL, and not what fills it."""
        if not self.is_table(table):
            return False
        return "IDENTITY(" not in self._query(f"show table {self.place(table)}")[0][0].upper()

    def copy(self, table: Table) -> Place:
        with self._locks[table]:
            if table not in self._copies:
                copy = Place(self._scratch.schema("inputs", table[0]), table[1])
                self._query(f"create table {copy} as select * from {self.place(table)}")
                self._copies[table] = copy
        return self._copies[table]

    def bound_to(self, table: Table, column: str | None = None) -> set[Table]:
        """The views that could not stay without a table, or one column of it."""
        bound = self._bindings.get(table, set())
        first = {view for name, view in bound if column in (None, name)}
        return reach(first, lambda each: (view for _, view in self._bindings.get(each, ())))

    def bound_readers(self, read: Table) -> set[Table]:
        """The bound views that name this table, or call this function."""
        return {view for _, view in self._bindings.get(read, ())} | self._callers.get(read, set())

    def is_bound(self, view: Table) -> bool:
        return any(view == each for bound in self._bindings.values() for _, each in bound)

    def run_may(self, privilege: str | None, table: Table) -> bool:
        """Whether the user of a run may write a table. With no `privilege`, it must own it."""
        user, place = literal(self._run_user), self.place(table)
        test = f"has_table_privilege({user}, c.oid, '{privilege}')" if privilege else "false"
        return bool(
            self._query(
                "select 1 from pg_class as c join pg_namespace as n on n.oid = relnamespace "
                f"where nspname = {literal(place.schema)} and relname = {literal(place.name)} "
                f"and (pg_get_userbyid(relowner) = {user} or {test})"
            )
        )

    @cached_property
    def schemas(self) -> set[str]:
        return {name.lower() for (name,) in self._query("select nspname from pg_namespace")}

    @cached_property
    def views(self) -> dict[Table, Place]:
        """Even those that the preview's user may not read: a run, or another view, may."""
        found = self._query(
            "select nspname, relname from pg_class join pg_namespace as n on n.oid = relnamespace "
            f"where relkind in ('v', 'm') and nspname {_NOT_SYSTEM}"
        )
        return {
            (schema.lower(), name.lower()): Place(schema, name)
            for schema, name in found
            if not schemas.is_scratch(schema)
        }

    @cached_property
    def _bindings(self) -> Mapping[Table, set[tuple[str | None, Table]]]:
        """For each table, its columns with the views that read them."""
        found = defaultdict(set)
        for schema, name, column, *view in self._query(_BINDINGS.format(_NOT_SYSTEM)):
            if (bound := (view[0].lower(), view[1].lower())) in self.views:
                found[schema.lower(), name.lower()].add((column and column.lower(), bound))
        return found

    @cached_property
    def _callers(self) -> Mapping[Table, set[Table]]:
        """For each function, the views that are bound to it."""
        found = defaultdict(set)
        for row in self._query(_CALLS.format(_NOT_SYSTEM)):
            schema, name, view_schema, view = (part.lower() for part in row)
            if (view_schema, view) in self.views:
                found[schema, name].add((view_schema, view))
        return found

    @cached_property
    def unbound_views(self) -> dict[Table, str]:
        """The definition of each view whose bindings do not tell what it reads.

        Only live schemas are asked for, since another preview may be dropping its own.
        """
        live = {place.schema for place in self.views.values()}
        found = late_views.definitions(self._query, live) if live else {}
        return {(schema.lower(), name.lower()): sql for (schema, name), sql in found.items()}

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
