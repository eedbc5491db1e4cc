"""All that a run leaves in a database: relations, their columns, grants, comments and rows."""

import json
import re
from collections import Counter

import psycopg

SCHEMAS = ["raw_data", "dbt", "dbt_other"]
VIEW, UNREADABLE = "is a view", "cannot be read"
# A snapshot's own columns hold the time of the run, to the second.
_TIMED = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
_RELATIONS = """
select c.oid::regclass::text, relkind = 'v', relkind = 'v' and weirline_is_late(c.oid),
  obj_description(c.oid, 'pg_class'),
  array(
    select concat_ws(' ', attname, format_type(atttypid, atttypmod),
      case when attnotnull then 'not null' end, '-- ' || col_description(c.oid, attnum))
    from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum),
  array(
    select array[privilege_type, coalesce(rolname::text, 'public')]
    from aclexplode(relacl) left join pg_roles on pg_roles.oid = grantee where grantee <> relowner)
from pg_class as c
where relkind in ('r', 'v') and relnamespace::regnamespace::text = any(%s)
"""


def read(database, starts):
    """The facts of each relation, counted. A reading of the clock becomes the number of its run."""

    def untimed(text):
        return re.sub(r"\d{20}", lambda at: f"<run {sum(s < at[0] for s in starts)}>", text)

    found, warehouse = {}, database.deployment.warehouse
    with database.instance.postgres.connect(warehouse.database) as connection:
        relations = connection.execute(_RELATIONS, [SCHEMAS]).fetchall()
        for name, view, late, comment, columns, grants in relations:
            facts = [VIEW if view else "is a table", *["binds late"] * late]
            facts += [f"comment: {comment}"] * bool(comment)
            facts += [f"column {place}: {each}" for place, each in enumerate(columns, start=1)]
            facts += [f"grant {what} to {who}" for what, who in grants if not _ours(who, warehouse)]
            facts += _rows(connection, name)
            found.setdefault(untimed(name), Counter()).update(map(untimed, facts))
    return found


def _ours(grantee, warehouse):
    """Whether weirline itself grants to them, as it shares what Airflow's user builds."""
    roles = (f"role:{warehouse.role_prefix}_{kind}" for kind in ("reader", "airflow"))
    return grantee in (warehouse.sql_user, *roles)


def _rows(connection, relation):
    try:
        rows = connection.execute(f"select to_jsonb(t) from {relation} t").fetchall()
    except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn, psycopg.DataError):
        # A late-binding view outlasts what it reads, and is not checked when it is made.
        return [UNREADABLE]
    return [json.dumps(row | {c: bool(row[c]) for c in _TIMED if c in row}) for (row,) in rows]
