"""What the warehouse's tables hold now, each as a count and a hash, found in plain SQL."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.only_changed.reads import Reads, Unsure
from weirline.warehouse.sql import as_text, hash_sum, identifier, literal

Query = Callable[[str], Sequence[Sequence[Any]]]

_GROUP = 100  # columns whose text is joined: Redshift's longest text has 65,535 bytes
_FLOATS = ("real", "double precision")
_SHORT = ("smallint", "integer", "bigint", "numeric", "boolean", "date", "time")


@dataclass(frozen=True)
class Described:
    is_view: bool
    columns: tuple[tuple[str, str], ...]  # each name and type
    digest: str  # of those, the owner and a view's definition
    grants: str


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    rows: int | None = None


class Tables:
    """Tables are named "schema.name". What is learned of one is kept until `forget`."""

    def __init__(self, query: Query, database: str, markers: Mapping[str, str]) -> None:
        self._query, self._database, self._markers = query, database.lower(), markers
        self._schemas: set[str] = set()
        self._described: dict[str, Described | None] = {}
        self._stale: set[str] = set()
        self._known: dict[str, Fingerprint] = {}
        self._views: dict[str, tuple[str, list[str]]] = {}  # each one's digest and what it reads
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._catalog = threading.Lock()
        self._age = 0  # rises when all is forgotten
        settings = ", ".join(f"current_setting('{name}')" for name in ("timezone", "datestyle"))
        ((path, *session),) = query(
            f"select array_to_string(current_schemas(false), '.'), current_user, {settings}"
        )
        self._path = path.split(".")
        defined = query(
            "select distinct proname from pg_proc join pg_namespace on pronamespace = "
            "pg_namespace.oid where nspname not in ('pg_catalog', 'information_schema')"
        )
        self.functions = {name.lower() for (name,) in defined}
        # All but the tables that a query's result depends on.
        self.session = digest(session, sorted(self.functions))

    def resolve(self, reads: Reads) -> set[str]:
        found = set()
        for database, schema, name in reads.tables:
            if database not in ("", self._database):
                raise Unsure(f"it reads {database}.{schema}.{name}, which is in another database")
            places = [f"{each}.{name}" for each in ([schema] if schema else self._path)]
            if table := next(filter(self.describe, places), None):
                found.add(table)
            elif schema or name not in reads.steps:
                raise Unsure(f"it reads {places[0] if schema else name}, which cannot be looked at")
        return found

    def contents(self, tables: Iterable[str]) -> dict[str, str]:
        """A digest of each, and of all that lies behind those views that can be looked through."""
        found: dict[str, str] = {}
        waiting = sorted(tables)
        while waiting:
            if (table := waiting.pop()) in found:
                continue
            described, (known, behind) = self.describe(table), self._views.get(table, (None, []))
            if described and described.digest == known:
                found[table] = known
                waiting += behind
            elif fingerprint := self.fingerprint(table):
                found[table] = fingerprint.digest
            else:
                raise Unsure(f"it reads {table}, which does not exist")
        return found

    def look_through(self, view: str, behind: Iterable[str]) -> None:
        """While the view stays as it is now, its rows follow from those of the tables `behind`."""
        if described := self.describe(view):
            self._views[view] = described.digest, list(behind)

    def describe(self, table: str) -> Described | None:
        schema, _, name = table.partition(".")
        with self._catalog:
            if schema not in self._schemas:
                self._described |= self._read_catalog(f"lower(nspname) = {literal(schema)}")
                self._schemas.add(schema)
            elif table in self._stale:
                where = f"nspname = {literal(schema)} and relname = {literal(name)}"
                self._described[table] = self._read_catalog(where).get(table)
            self._stale.discard(table)
            return self._described.get(table)

    def fingerprint(self, table: str) -> Fingerprint | None:
        """None if there is no such table. It costs one scan."""
        with self._locks[table]:
            if table in self._known:
                return self._known[table]
            age, described = self._age, self.describe(table)
            if described is None:
                return None
            if not described.columns:
                raise Unsure(f"it reads {table}, whose columns the catalog does not give")
            marker = self._markers.get(table) or hash_sum(_row(described.columns))
            name = ".".join(map(identifier, table.split(".", 1)))
            ((rows, *rest),) = self._query(f"select count(*), {marker} from {name}")
            found = Fingerprint(digest(described.digest, rows, marker, rest), rows)
            if age == self._age:
                self._known[table] = found
            return found

    def forget(self, table: str) -> None:
        """It has been replaced, which may have dropped or changed any view."""
        with self._locks[table], self._catalog:
            views = {name for name, found in self._described.items() if found and found.is_view}
            self._stale |= {table, *views}
            for name in (table, *views):
                self._known.pop(name, None)

    def forget_all(self) -> None:
        with self._catalog:
            self._age += 1
            for known in (self._known, self._described, self._schemas, self._stale):
                known.clear()

    def _read_catalog(self, where: str) -> dict[str, Described | None]:
        rows = self._query(
            f"""select nspname, relname, array_to_string(relacl, ' '), relkind, relowner,
                case when relkind = 'v' and coalesce(attnum, 1) = 1
                    then pg_get_viewdef(pg_class.oid) end,
                attname, format_type(atttypid, atttypmod)
            from pg_class join pg_namespace on relnamespace = pg_namespace.oid
            left join pg_attribute on attrelid = pg_class.oid and attnum > 0 and not attisdropped
            where relkind in ('r', 'v', 'm') and {where} order by relname, attnum"""
        )
        grouped = defaultdict(list)
        for schema, name, *rest in rows:
            grouped[f"{schema}.{name}"].append(rest)
        found: dict[str, Described | None] = {}
        for table, facts in grouped.items():
            columns = tuple((name, kind) for *_, name, kind in facts if name)
            grants, kind = facts[0][:2]
            found[table] = Described(kind == "v", columns, digest([f[1:] for f in facts]), grants)
        # Where case counts, a name in the SQL could mean either table.
        return found | {table.lower(): None for table in grouped if table != table.lower()}


def _row(columns: Sequence[tuple[str, str]]) -> str:
    """A text that no other row has."""
    cells = [f"coalesce({_cell(identifier(name), kind)}, '')" for name, kind in columns]
    while len(cells) > _GROUP:
        cells = [f"md5({_joined(cells[at : at + _GROUP])})" for at in range(0, len(cells), _GROUP)]
    return _joined(cells)


def _joined(cells: Iterable[str]) -> str:
    return " || '|' || ".join(cells)


def _cell(column: str, kind: str) -> str:
    text = as_text(column, kind)
    if kind in _FLOATS:  # its text may have fewer digits than it has
        return f"{text} || ' ' || cast({column} - cast({text} as {kind}) as varchar)"
    if kind.startswith(_SHORT):
        return text
    length = kind.removeprefix("character varying(").removesuffix(")")
    short = length.isdigit() and int(length) <= 512
    return f"cast(octet_length({text}) as varchar) || ':' || {text}" if short else f"md5({text})"
