"""All that the warehouse's catalog says of some relations, in a few queries for all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from weirline.dbt.engine.queries import Session
from weirline.dbt.plan.candidates import Name, named
from weirline.warehouse import late_views
from weirline.warehouse.sql import literal
from weirline.warehouse.trimmings import Grant, Trimmings

_RELATIONS = "pg_class as c join pg_namespace as n on n.oid = c.relnamespace"
_COLUMNS = f"""select nspname::varchar, relname::varchar, relkind::varchar, reldiststyle::int,
        attname::varchar, format_type(atttypid, atttypmod), attnotnull, attisdistkey,
        attsortkeyord::int
    from {_RELATIONS} left join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped
    where relkind in ('r', 'v') and {{}} order by attnum"""
_COMMENTS = f"""select nspname::varchar, relname::varchar, attname::varchar, description
    from {_RELATIONS} join pg_description on objoid = c.oid and classoid = 'pg_class'::regclass
    left join pg_attribute on attrelid = objoid and attnum = objsubid where {{}}"""
_CONSTRAINTS = f"""select nspname::varchar, relname::varchar, pg_get_constraintdef(k.oid)
    from {_RELATIONS} join pg_constraint as k on conrelid = c.oid
    where contype in ('p', 'u', 'f') and {{}} order by contype = 'f', 3"""
_VIEWS = "select schemaname::varchar, viewname::varchar, definition from pg_views where {}"
_GRANTEE = "namespace_name, relation_name, privilege_type, identity_type, identity_name"
_BOUND = """select distinct vn.nspname::varchar, v.relname::varchar,
        n.nspname::varchar, c.relname::varchar
    from pg_depend as d
    join pg_rewrite as r on r.oid = d.objid
    join pg_class as v on v.oid = r.ev_class join pg_namespace as vn on vn.oid = v.relnamespace
    join pg_class as c on c.oid = d.refobjid join pg_namespace as n on n.oid = c.relnamespace
    where v.oid <> c.oid and {}"""
_Listed = dict[Name, list[tuple[Any, ...]]]
_AUTO = 9  # This and higher values of `reldiststyle` leave the choice to Redshift.


@dataclass(frozen=True)
class Found:
    name: Name
    is_view: bool
    columns: tuple[tuple[str, str], ...]  # each name and type. A late-binding view has none.
    layout: tuple[object, ...]  # NOT NULL, and the sort and distribution keys
    constraints: tuple[str, ...]
    definition: str  # of a view
    trimmings: Trimmings

    def __str__(self) -> str:
        return str(self.name)

    @property
    def kind(self) -> str:
        return "view" if self.is_view else "table"


def read(session: Session, names: Collection[Name]) -> dict[Name, Found]:
    """Those of them that exist."""
    if not names:
        return {}

    def by_name(query: str, schema: str = "nspname", name: str = "relname") -> _Listed:
        found: _Listed = defaultdict(list)
        for row in session.rows(query.format(_among(names, schema, name))):
            found[Name(*row[:2])].append(tuple(row[2:]))
        return found

    columns = {name: rows for name, rows in by_name(_COLUMNS).items() if name in names}
    if not columns:
        return {}
    comments, constraints = by_name(_COMMENTS), by_name(_CONSTRAINTS)
    has_views = any(rows[0][0] == "v" for rows in columns.values())
    views = by_name(_VIEWS, "schemaname", "viewname") if has_views else {}
    granted = grants(session, names)
    found = {}
    for name, rows in columns.items():
        kind, style = rows[0][0], min(rows[0][1], _AUTO)
        found[name] = Found(
            name,
            is_view=kind == "v",
            columns=tuple(row[2:4] for row in rows if row[2]),
            layout=(style, *((null, key and style < _AUTO, sort) for *_, null, key, sort in rows)),
            constraints=tuple(text for (text,) in constraints[name]),
            definition=views[name][0][0] if name in views else "",
            trimmings=Trimmings(granted[name], {at or "": text for at, text in comments[name]}),
        )
    return found


def one(session: Session, name: Name) -> Found:
    return read(session, [name])[name]


def grants(session: Session, names: Collection[Name]) -> dict[Name, frozenset[Grant]]:
    where = _among(names, "namespace_name", "relation_name") + " and identity_name <> current_user"
    found: dict[Name, set[Grant]] = defaultdict(set)
    whole = f"select {_GRANTEE}, admin_option from svv_relation_privileges where {where}"
    for schema, name, *grant in session.rows(whole):
        found[Name(schema, name)].add(Grant.of(*grant))
    parts = f"select {_GRANTEE}, column_name from svv_column_privileges where {where}"
    for schema, name, *grant in session.rows(parts):
        found[Name(schema, name)].add(Grant.of_column(*grant))
    return {name: frozenset(found[name]) for name in names}


def kinds(session: Session, schemas: Iterable[str]) -> dict[Name, str]:
    """Whether each relation in these schemas is a "table" or a "view"."""
    found = session.rows(
        f"select nspname::varchar, relname::varchar, relkind::varchar from {_RELATIONS} "
        f"where relkind in ('r', 'v') and nspname in ({_listed(schemas)})"
    )
    return {Name(schema, name): "view" if kind == "v" else "table" for schema, name, kind in found}


def bound_to(session: Session, name: Name) -> list[Name]:
    """The views that read it, and would go with it."""
    found = session.rows(_BOUND.format(_among([name], "n.nspname", "c.relname")))
    return sorted({Name(*row[:2]) for row in found})


def read_by_views(session: Session, database: str, schemas: set[str]) -> dict[Name, set[Name]]:
    """For each view in these schemas, bound or late-binding, what it reads in them."""
    unbound = late_views.definitions(session.rows, schemas)
    found = {Name(*view): named(sql, database, schemas) for view, sql in unbound.items()}
    for row in session.rows(_BOUND.format(f"vn.nspname in ({_listed(schemas)})")):
        found.setdefault(Name(*row[:2]), set()).add(Name(*row[2:]))
    return found


def dropping(kinds: dict[Name, str], names: Iterable[Name]) -> Iterator[str]:
    """The statements that drop those of the names that exist, with all that is bound to them."""
    wanted = sorted(kinds.keys() & set(names))
    for kind in ("view", "table"):
        if listed := ", ".join(str(name) for name in wanted if kinds[name] == kind):
            yield f"drop {kind} if exists {listed} cascade"


def _among(names: Collection[Name], schema: str, name: str) -> str:
    schemas, bare = zip(*names, strict=True)
    return f"{schema} in ({_listed(schemas)}) and {name} in ({_listed(bare)})"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, sorted(set(texts))))
