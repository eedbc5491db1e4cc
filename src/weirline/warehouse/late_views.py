"""Late-binding and materialized views. The catalog knows what they read only by their text."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from weirline.warehouse.sql import literal

Query = Callable[[str], Iterable[Sequence[Any]]]

# A late-binding view has no columns. A materialized one is bound only to the table of its rows.
_DEFINITIONS = """select nspname::varchar, relname::varchar, pg_get_viewdef(v.oid)
    from pg_class as v join pg_namespace as n on n.oid = relnamespace
    where relkind = 'v' and {}
    and (not exists (select 1 from pg_attribute where attrelid = v.oid and attnum > 0)
        or v.oid in (select ev_class from pg_rewrite as r join pg_depend on objid = r.oid
            join pg_class as t on t.oid = refobjid where strpos(t.relname, 'mv_tbl__') = 1))"""


def definitions(rows: Query, schemas: Collection[str] = ()) -> dict[tuple[str, str], str]:
    """Of those in these schemas, or in all. Ask `pg_depend` what a bound view reads.

    Reading a bound view's definition locks it and its tables. A query that held one and waited for
    another could wait for ever, as dbt commits nothing in one thread while it drops in another.
    """
    where = f"nspname in ({', '.join(map(literal, sorted(schemas)))})" if schemas else "true"
    return {(schema, name): sql or "" for schema, name, sql in rows(_DEFINITIONS.format(where))}


def naming(rows: Query, table: str, *columns: str) -> set[tuple[str, str]]:
    """The late-binding ones that name SCHEMA.TABLE, as they must, and may read these columns."""
    schema, name = table.split(".", 1)
    needed = [
        r"no\s+schema\s+binding",
        rf"(?<!\w){re.escape(schema)}\s*\.\s*{re.escape(name)}(?!\w)",
    ]
    needed += (rf"(?<!\w){re.escape(column)}(?!\w)|(?<!\()\*" for column in columns)
    plain = {view: sql.lower().replace('"', "") for view, sql in definitions(rows).items()}
    return {view for view, sql in plain.items() if all(re.search(each, sql) for each in needed)}
