"""The views that stand in the way of changing a column. dbt's staging models are such views."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from weirline.sources.cannot_change import CannotChange, unless_rejected
from weirline.sources.relation import Relation
from weirline.warehouse.sql import literal

_READERS = """
select distinct v.oid::bigint, n.nspname::varchar, v.relname::varchar
from pg_depend as d
join pg_rewrite as r on r.oid = d.objid
join pg_class as v on v.oid = r.ev_class
join pg_namespace as n on n.oid = v.relnamespace
where v.oid <> d.refobjid and {}
"""
_OF_COLUMN = """
exists (
    select 1 from pg_attribute as a
    where a.attrelid = d.refobjid and a.attnum = d.refobjsubid and a.attname = {}
)
"""
_WAY_OUT = "Drop the view, or bind it late (WITH NO SCHEMA BINDING), and load again."


@contextmanager
def set_aside(table: Relation, columns: Mapping[str, bool]) -> Iterator[None]:
    """Drop the views that read these columns, and make them again, in the caller's transaction.

    A column maps to True if the whole table is made again for its sake, so that every view goes.
    """
    views = readers(table, columns)
    saved = {}
    for view, column in views.items():
        query = view.run(
            "select definition from pg_views "
            f"where schemaname = {literal(view.schema)} and viewname = {literal(view.name)}"
        ).fetchone()[0]
        if query.lower().startswith("create"):  # how Redshift shows a materialized view
            why = f"the materialized view {view.title} reads the table. Drop it, and load again."
            raise CannotChange(column, why)
        view.check_can_be_made_again(column, f"{view.title} reads the table", _WAY_OUT)
        view.check_no_policy(column)
        saved[view] = query.rstrip("; "), view.trimmings()
    for view, column in reversed(views.items()):
        with unless_rejected(column, f"the view {view.title} cannot be dropped", _WAY_OUT):
            view.run(f"drop view {view}")
    yield
    for view, column in views.items():
        query, trimmings = saved[view]
        with unless_rejected(column, f"the view {view.title} could not be made again", _WAY_OUT):
            view.run(f"create view {view} as {query}")
            view.restore(trimmings)


def readers(table: Relation, columns: Mapping[str, bool]) -> dict[Relation, str]:
    """Each view, after those that it reads, with a column that it stands in the way of."""
    views: dict[Relation, str] = {}
    of_table = f"d.refobjid = {table.oid()}"
    searches = [(name, f"{of_table} and {_OF_COLUMN.format(literal(name))}") for name in columns]
    searches += [(name, of_table) for name, whole in columns.items() if whole][:1]
    for column, where in searches:
        while level := table.run(_READERS.format(where)).fetchall():
            for _, schema, name in level:
                view = Relation(table.run, "view", schema, name)
                views[view] = views.pop(view, column)  # this moves it to the end
            where = f"d.refobjid in ({', '.join(str(row[0]) for row in level)})"
    return views
