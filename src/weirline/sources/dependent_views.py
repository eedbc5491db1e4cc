"""The views that stand in the way of changing a column. dbt's staging models are such views."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from redshift_connector import DatabaseError

from weirline.errors import BadInput
from weirline.warehouse.connect import message
from weirline.warehouse.sql import identifier, literal

_READERS = """
select distinct v.oid::bigint, n.nspname::varchar, v.relname::varchar,
    pg_get_userbyid(v.relowner)::varchar = current_user::varchar
from pg_depend as d
join pg_rewrite as r on r.oid = d.objid
join pg_class as v on v.oid = r.ev_class
join pg_namespace as n on n.oid = v.relnamespace
where v.oid <> d.refobjid and {}
"""
_OF_COLUMNS = """
exists (
    select 1 from pg_attribute as a
    join pg_class as t on t.oid = a.attrelid
    join pg_namespace as s on s.oid = t.relnamespace
    where a.attrelid = d.refobjid and a.attnum = d.refobjsubid
        and s.nspname = {} and t.relname = {} and a.attname in ({})
)
"""


@contextmanager
def set_aside(
    run: Callable[[str], Any], schema: str, table: str, columns: Collection[str]
) -> Iterator[None]:
    """Drop the views that read these columns, and make them again, in the caller's transaction."""
    why = f"{schema}.{table} needs another type for {', '.join(columns)}, which"
    way_out = "Drop the view, or bind it late (WITH NO SCHEMA BINDING), and load again."
    views: dict[int, str] = {}  # each after those that it reads
    where = _OF_COLUMNS.format(literal(schema), literal(table), ", ".join(map(literal, columns)))
    while level := run(_READERS.format(where)).fetchall():
        for oid, home, name, mine in level:
            if not mine:
                raise BadInput(f"{why} {home}.{name} reads. That view is another user's. {way_out}")
            views.pop(oid, None)
            views[oid] = f"{identifier(home)}.{identifier(name)}"
        where = f"d.refobjid in ({', '.join(str(row[0]) for row in level)})"
    queries = {oid: run(f"select pg_get_viewdef({oid})").fetchone()[0] for oid in views}
    for oid, query in queries.items():
        if query.lower().startswith("create"):  # how Redshift shows a materialized view
            raise BadInput(f"{why} the materialized view {views[oid]} reads. {way_out}")
    for view in reversed(views.values()):
        run(f"drop view {view}")
    yield
    for oid, view in views.items():
        try:
            run(f"create view {view} as {queries[oid].rstrip('; ')}")
        except DatabaseError as error:
            raise BadInput(f"{why} {view} cannot read: {message(error)}. {way_out}") from None
