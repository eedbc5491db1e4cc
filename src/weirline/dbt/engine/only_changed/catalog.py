"""What the warehouse's catalog says of the session, and of each table."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from weirline.dbt.engine.publishing.gate import Gate
from weirline.dbt.engine.queries import Rows
from weirline.dbt.plan.candidates import as_live
from weirline.dbt.plan.changes import Unsure
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.reads import Reads
from weirline.warehouse.sql import literal

_SESSION = """select array_to_string(current_schemas(false), '.'), current_database(), current_user,
    current_setting('timezone'), current_setting('datestyle')"""
_NAMES = """select distinct 'function', cast(proname as text) from pg_proc
    join pg_namespace as n on n.oid = pronamespace
    where nspname not in ('pg_catalog', 'information_schema')
    union all select 'schema', cast(nspname as text) from pg_namespace"""
_DEFAULT_GRANTS = """select coalesce(cast(nspname as text), ''), array_to_string(defaclacl, ',')
    from pg_default_acl left join pg_namespace as n on n.oid = defaclnamespace
    where defaclobjtype = 'r' and pg_get_userbyid(defaclrole) = current_user"""
_TABLES = """select nspname, relname, coalesce(array_to_string(relacl, ','), ''),
        coalesce(obj_description(c.oid, 'pg_class'), ''),
        coalesce(col_description(c.oid, attnum), ''),
        case when has_table_privilege(c.oid, 'select') then 'yes' else 'no' end,
        cast(relkind as text), cast(coalesce(foreign_keys, 0) as text),
        cast(pg_get_userbyid(relowner) as text),
        case when relkind = 'v' and coalesce(attnum, 1) = 1 then {definition} else '' end,
        coalesce(cast(attname as text), ''), coalesce(format_type(atttypid, atttypmod), '')
    from pg_class as c join pg_namespace as n on n.oid = relnamespace
    left join (select conrelid, count(*) as foreign_keys from pg_constraint
        where contype = 'f' group by 1) as k on conrelid = c.oid
    left join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped
    where relkind in ('r', 'v', 'm') and {where} order by relname, attnum"""


@dataclass(frozen=True)
class Described:
    is_view: bool
    leans_on_others: bool  # A view or a foreign key goes when the table that it names is replaced.
    is_readable: bool
    columns: tuple[tuple[str, str], ...]  # each name and type
    digest: str  # of those, the owner, the number of foreign keys and a view's definition
    access: str  # a digest of its grants and comments, and of the grants that a new table gets


class Catalog:
    def __init__(
        self, query: Callable[[str], Rows], our_grantees: Collection[str], gate: Gate | None = None
    ) -> None:
        """weirline keeps its grants to `our_grantees` by itself, so they count for no change.

        With a `gate`, a table's candidate stands for it.
        """
        self.place: Callable[[str], str] = gate.place if gate else str
        self._as_live = partial(as_live, schemas=gate.schemas if gate else ())
        self.query, self._ours = query, our_grantees
        ((path, database, *settings),) = query(_SESSION)
        self._path, self.database = path.split("."), database.lower()
        self.session = digest(path, settings)  # all but the tables that a result depends on
        names = query(_NAMES)
        self._functions = {name.lower() for kind, name in names if kind == "function"}
        self._schemas = {name.lower() for kind, name in names if kind == "schema"}
        self._defaults = [
            (schema, self._theirs(grants)) for schema, grants in query(_DEFAULT_GRANTS)
        ]
        self._listed: set[str] = set()  # the schemas whose tables have all been described
        self._described: dict[str, Described | None] = {}
        self._stale: set[str] = set()
        self._lock = threading.Lock()
        self._forgotten: list[str | None] = []  # None stands for everything

    def check_calls(self, reads: Reads) -> None:
        for name in sorted(reads.calls & self._functions):
            raise Unsure(f"it uses {name}(), a function of yours, which may give another value")

    def resolve(self, reads: Reads) -> set[str]:
        """The tables that these names mean."""
        self.check_calls(reads)
        found = set()
        for database, schema, name in reads.tables:
            if database not in ("", self.database):
                raise Unsure(f"it reads {database}.{schema}.{name}, which is in another database")
            places = [f"{each}.{name}" for each in ([schema] if schema else self._path)]
            is_path = not database and schema in reads.aliases and schema not in self._schemas
            if table := next(filter(self.describe, places), None):
                found.add(table)
            elif not (is_path or (not schema and name in reads.steps)):
                raise Unsure(f"it reads {places[0] if schema else name}, which cannot be looked at")
        return found

    def describe(self, table: str) -> Described | None:
        schema, _, name = (table := self.place(table)).partition(".")
        with self._lock:
            self._catch_up()
            if schema not in self._listed:
                self._list(schema)
            if table in self._stale:
                where = f"nspname = {literal(schema)} and relname = {literal(name)}"
                self._described[table] = self._read(where, "pg_get_viewdef(c.oid)").get(table)
            self._stale.discard(table)
            return self._described.get(table)

    def forget(self, table: str) -> set[str]:
        """Return it, and all that replacing it may have dropped or changed.

        This never waits for a query, whose rows may have to come through the caller's thread.
        """
        self._forgotten.append(self.place(table))
        return {table, *map(self._as_live, self._leaning())}

    def forget_all(self) -> None:
        self._forgotten.append(None)

    def _list(self, schema: str) -> None:
        """Each view is read when it is asked for, since reading its definition locks it.

        dbt may be replacing two others. A query that held one and waited for the second would
        wait for ever, as dbt commits nothing while it drops the first.
        """
        found = self._read(f"lower(nspname) = {literal(schema)}", definition="''")
        self._described |= found
        self._stale -= found.keys()
        self._stale |= {name for name, each in found.items() if each and each.is_view}
        self._listed.add(schema)

    def _catch_up(self) -> None:
        while self._forgotten:
            if table := self._forgotten.pop():
                self._stale |= {table, *self._leaning()}
            else:
                self._described, self._listed, self._stale = {}, set(), set()

    def _leaning(self) -> set[str]:
        known = self._described.copy()
        return {name for name, found in known.items() if found and found.leans_on_others}

    def _read(self, where: str, definition: str) -> dict[str, Described | None]:
        grouped: dict[tuple[str, str], list[Sequence[Any]]] = defaultdict(list)
        for schema, name, *rest in self.query(_TABLES.format(where=where, definition=definition)):
            grouped[schema, name].append(rest)
        found: dict[str, Described | None] = {}
        for (schema, name), rows in grouped.items():
            grants, comment, _, readable, kind, foreign_keys = rows[0][:6]
            columns = tuple((column, type_name) for *_, column, type_name in rows if column)
            live = self._as_live(f"{schema}.").removesuffix(".")
            defaults = sorted(each for each in self._defaults if each[0] in ("", live) and each[1])
            access = digest(self._theirs(grants), defaults, comment, [row[2] for row in rows])
            shape = digest([list(map(self._as_live, row[4:])) for row in rows])
            is_view = kind == "v"
            found[f"{schema}.{name}"] = Described(
                is_view, is_view or foreign_keys != "0", readable == "yes", columns, shape, access
            )
        # Where case counts, a name in the SQL could mean either table.
        return found | {table.lower(): None for table in found if table != table.lower()}

    def _theirs(self, grants: str) -> list[str]:
        """Each entry is GRANTEE=RIGHTS/GRANTOR. The owner's own appears with the first grant."""
        entries = (
            (entry, *entry.replace('"', "").rpartition("=")[::2]) for entry in grants.split(",")
        )
        return sorted(
            entry
            for entry, grantee, rest in entries
            if entry and grantee not in self._ours and grantee != rest.partition("/")[2]
        )
