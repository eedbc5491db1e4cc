"""Put Redshift's functions and catalog, the files of sql/, into every database of a server.

The files run in the order of their names, in pg_catalog. Each is written as for a new database:
when any of them changes, what the last ones made is cleared away and they all run again. Only
types and tables stay, since they hold the user's data. A statement that writes to PostgreSQL's
catalog directly must be one that can run twice.
"""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors

from weirline.errors import WeirlineError
from weirline.local.redshift.postgres import Postgres

FOLDER = Path(__file__).with_name("sql")
_SEMICOLON_OR_QUOTED = re.compile(
    r"""--[^\n]*|\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|;""", re.DOTALL
)

# What a user's view or table depends on cannot be dropped. It moves to a schema out of sight,
# where it goes on serving them. PostgreSQL's own objects have ids below 16384.
_CLEAR = """
do $$
declare
    made record;
    retired text := 'pg_retired_' || txid_current();
begin
    for made in
        select class, id from (
            select tableoid, oid, pronamespace from pg_proc
            union all select tableoid, oid, oprnamespace from pg_operator
            union all select tableoid, oid, opfnamespace from pg_opfamily
            union all select tableoid, oid, relnamespace from pg_class where relkind = 'v'
            union all select tableoid, oid, null from pg_cast
            union all select tableoid, oid, null from pg_event_trigger
        ) as objects (class, id, schema)
        where id >= 16384
            and (schema is null or schema::regnamespace::text in ('pg_catalog', 'pg_redshift'))
        order by class <> 'pg_event_trigger'::regclass, id desc
    loop
        select * into made from pg_identify_object(made.class, made.id, 0);
        continue when made.identity is null;
        begin
            execute format('drop %s %s', made.type, made.identity);
        exception when dependent_objects_still_exist then
            continue when made.type = 'cast';
            execute format('create schema if not exists %I', retired);
            execute format('alter %s %s set schema %I', made.type, made.identity, retired);
        end;
    end loop;
end $$
"""
# The grants that users have made on the views, such as the one that dbt needs on svv_table_info.
_GRANTS = """
select format('grant select on %s to %s', oid::regclass, grantee::regrole)
from pg_class, aclexplode(relacl)
where oid >= 16384 and relnamespace = 'pg_catalog'::regnamespace and grantee not in (0, relowner)
"""
_RENAMED = "select oid from pg_proc where oid < 16384 and proname like 'weirline%'"


def install(postgres: Postgres) -> None:
    """Costs one query when the server is up to date. New databases are copies of template1."""
    scripts = {path.name: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.sql"))}
    digest = hashlib.sha256(repr(scripts).encode()).hexdigest()
    with postgres.connect() as untouched:
        stamp = "select shobj_description(oid, 'pg_database') from pg_database where datname = %s"
        if untouched.execute(stamp, ["postgres"]).fetchall() == [(digest,)]:
            return
        others = "select datname from pg_database where datallowconn and datname <> 'postgres'"
        for (database,) in untouched.execute(others).fetchall():
            with postgres.connect(database) as connection, connection.transaction():
                connection.execute("set search_path = pg_catalog; set allow_system_table_mods = on")
                grants = "".join(f"{grant};" for (grant,) in connection.execute(_GRANTS))
                _clear(connection, untouched)
                for name, script in (scripts | {"The grants": grants}).items():
                    try:
                        _run(connection, script)
                    except psycopg.Error as error:
                        raise WeirlineError(
                            f"{name} could not be installed in the laptop's database {database}, "
                            f"which is left as it was: {error}"
                        ) from None
        untouched.execute(f"comment on database postgres is '{digest}'")


def _clear(connection: psycopg.Connection[Any], untouched: psycopg.Connection[Any]) -> None:
    """Also gives back their names to the functions of PostgreSQL's that made way for Redshift's."""
    connection.execute(_CLEAR)
    renamed = [oid for (oid,) in connection.execute(_RENAMED)]
    names = untouched.execute("select proname, oid from pg_proc where oid = any(%s)", [renamed])
    connection.cursor().executemany("update pg_proc set proname = %s where oid = %s", names)


def _run(connection: psycopg.Connection[Any], script: str) -> None:
    for statement in _statements(script):
        try:
            connection.execute(f"savepoint one; {statement} release one")
        except (errors.DuplicateObject, errors.DuplicateTable):
            connection.execute("rollback to one; release one")


def _statements(script: str) -> Iterator[str]:
    start = 0
    for found in _SEMICOLON_OR_QUOTED.finditer(script):
        if found.group() == ";":
            yield script[start : found.end()]
            start = found.end()
