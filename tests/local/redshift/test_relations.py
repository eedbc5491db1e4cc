"""Views, temporary tables, other databases and the catalog, through the real driver."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from threading import Barrier

import pytest
import redshift_connector

from weirline.local import tools
from weirline.local.redshift.long_names import LongNames
from weirline.warehouse.connect import connect

LATE = "with no schema binding"
LATE_COLUMNS = (
    "select c, t from pg_get_late_binding_view_cols() "
    "cols(s name, v name, c name, t varchar, n int)"
)


@pytest.fixture
def db(module_warehouse):
    run(module_warehouse, "drop schema if exists s cascade", "create schema s")
    module_warehouse.query("create table s.t as select 1 as n, 'a'::varchar(5) as word")
    return module_warehouse


def run(db, *statements):
    return [db.query(sql) for sql in statements][-1]


def fails(db, sql, cause):
    with pytest.raises(redshift_connector.Error, match=cause):
        db.query(sql)


def database(db):
    return db.deployment.warehouse.database


def test_a_late_binding_view_outlives_its_table_and_follows_its_columns(db):
    db.query(f"create view s.v as select * from s.t {LATE}")
    db.query(f"create view s.above as (select * from s.v) {LATE}")
    assert db.query("select * from s.above") == [(1, "a")]
    run(db, "alter table s.t rename to backup", "drop table s.backup cascade")
    fails(db, "select * from s.above", '"s.t" does not exist')
    db.query("create table s.t as select 'b'::varchar(9) as word, 2.5::float8 as n, true as fresh")
    assert db.query("select * from s.above") == [("b", 2.5, True)]
    run(db, "alter table s.t drop column n", "alter table s.t rename column fresh to ripe")
    db.query("drop view s.above")
    assert db.query(LATE_COLUMNS) == [("word", "character varying(9)"), ("ripe", "boolean")]
    assert db.query("select 1 from information_schema.columns where table_name = 'v'") == []
    db.query("drop view s.v")
    assert db.admin("select from pg_proc where proname ~ '^run_'") == []


@pytest.mark.parametrize(
    "functions",
    [
        "select distinct proname from pg_proc join pg_namespace on pronamespace = pg_namespace.oid"
        " where nspname not in ('pg_catalog', 'information_schema')",
        "select p.proname from pg_catalog.pg_namespace n, pg_catalog.pg_proc p"
        " where p.pronamespace = n.oid and n.nspname not in ('pg_catalog', 'information_schema')",
        "select routine_name from information_schema.routines"
        " where routine_schema not in ('pg_catalog', 'information_schema')",
    ],
)
def test_the_catalog_lists_the_functions_of_users_and_none_for_a_late_binding_view(db, functions):
    before = set(db.query(functions))
    db.query(f"create view s.v as select * from s.t {LATE}")
    assert set(db.query(functions)) == before
    db.query("create function s.run_1(int) returns int stable as $$ select $1 $$ language sql")
    assert set(db.query(functions)) == before | {("run_1",)}


def test_a_late_binding_views_definition_changes_with_its_sql_alone(db):
    def rebuilt(query):
        """dbt builds a view under another name, and swaps it in."""
        run(db, f'/* a run */ create view "s"."v__tmp" as ({query}) {LATE}')
        run(db, "drop view if exists s.v", "alter table s.v__tmp rename to v")
        return db.query("select pg_get_viewdef(oid) from pg_class where relname = 'v'")

    query = "select n, 'a b' as said from s.t"
    first = rebuilt(query)
    run(db, "drop table s.t", "create table s.t (word varchar(9), n bigint)")
    assert rebuilt(query) == first
    assert rebuilt(query.replace("a b", "a  b")) != first
    assert rebuilt(f"{query} where n > 0") != first
    assert rebuilt(query) == first


def test_a_late_binding_view_can_precede_its_table_and_be_replaced(db):
    db.query(f"create view s.v (a) as select x from s.later {LATE}")
    db.query("create table s.later as select 7 as x")
    assert db.query("select a from s.v") == [(7,)]
    db.query(f"create or replace view s.v as select word from s.t {LATE}")
    assert db.query("select word from s.v") == [("a",)]
    assert db.query("show view s.v")[0][0].endswith(f"select word from s.t {LATE};")
    fails(db, f"create view s.v as select 1 {LATE}", "already exists")
    fails(db, f"create view s.w as select * from t {LATE}", "should be qualified")
    fails(db, f"create view s.w as select from from {LATE}", "syntax error")


def test_a_late_binding_view_lends_its_owners_rights_and_no_more(db):
    db.admin("create table s.secret as select 1 as n")
    db.query(f"create view s.v as select n, current_user as who from s.t {LATE}")
    db.query(f"create view s.pry as select * from s.secret {LATE}")
    fails(db, "select * from s.pry", "permission denied")
    db.admin("create user guest; grant usage on schema s to guest; grant select on s.v to guest")
    db.query("alter table s.t add column more int")
    with db.instance.postgres.connect(database(db)) as guest:
        guest.execute("set session authorization guest")
        assert guest.execute("select * from s.v").fetchall() == [(1, "guest")]
    assert db.query("show grants on table s.v")[0][4:8:2] == ("SELECT", "guest")


def test_two_tables_under_one_late_binding_view_are_swapped_at_once(db):
    db.query("create table s.u as select 1 as m")
    db.query(f"create view s.v as select * from s.t, s.u {LATE}")
    both = Barrier(2)

    def swap(table):
        with connect(db.deployment.warehouse) as connection:
            cursor = connection.cursor()
            cursor.execute(f"create table s.{table}_next as select 5 as {table}")
            cursor.execute(f"alter table s.{table} rename to {table}_backup")
            both.wait(60)
            cursor.execute(f"alter table s.{table}_next rename to {table}")
            connection.commit()

    with ThreadPoolExecutor() as pool:
        list(pool.map(swap, "tu"))
    assert db.query("select t, u from s.v") == [(5, 5)]


def test_a_materialized_view_is_listed_described_altered_and_refreshed(db):
    definition = (
        "create materialized view s.m backup no diststyle key distkey (n) sortkey (word, n) "
        "auto refresh no as (select n, word from s.t)"
    )
    run(db, definition, "comment on view s.m is 'kept'", "insert into s.t values (2, 'b')")
    listed = "select view_definition from information_schema.views where table_schema = 's'"
    assert db.query(listed) == [(f"{definition};",)]
    assert db.query("select relkind from pg_class where relname = 'm'") == [("v",)]
    keys = "select attisdistkey, attsortkeyord from pg_attribute where attrelid = 's.m'::regclass"
    assert db.query(f"{keys} and attnum > 0 order by attnum") == [(True, 2), (False, 1)]
    info = "select diststyle, sortkey1 from svv_table_info where \"table\" = 'm'"
    assert db.admin(info) == [("KEY(n)", "word")]
    db.query("alter materialized view s.m auto refresh yes")
    assert db.query("select name, autorefresh from svv_mv_info") == [("m", "t")]
    assert db.query("select count(*) from s.m") == [(1,)]
    assert run(db, "refresh materialized view s.m", "select count(*) from s.m") == [(2,)]
    shown = db.query(f"show tables from schema {database(db)}.s like 'm%'")
    assert [(row[2], row[3], row[5], row[-1]) for row in shown] == [
        ("m", "VIEW", "kept", "MATERIALIZED VIEW")
    ]
    assert db.query("select 1 from information_schema.columns where table_name = 'm'") == [(1,)] * 2
    fails(db, "create table s.bad distkey (nothing) as select 1 as n", "does not exist")


def test_temporary_tables_stay_in_their_session_and_hide_no_type(db):
    run(db, "select * into #copy from s.t", "create temp table date (day date)")
    assert db.query("select n, '2026-01-02'::date from #copy") == [(1, date(2026, 1, 2))]
    assert db.admin("select relpersistence from pg_class where relname = '#copy'") == [("t",)]
    run(db, "drop table date", "drop table #copy")


def test_another_databases_tables_are_kept_apart_from_this_ones(db):
    fails(db, "select * from lake.s.absent", "another database")
    run(db, "create schema if not exists lake.s", 'create table "lake"."s"."t" (n int, at date)')
    db.query("insert into lake.s.t values (9, '2026-01-02')")
    mixed = f"select a.n, s.t.n, extract(day from a.at) from lake.s.t a, {database(db)}.s.t"
    assert db.query(mixed) == [(9, 1, 2)]
    assert db.query("select 1 from s.t join lake.s.t b on s.t.n is distinct from s.t.n") == []
    assert [row[:4] for row in db.query("show columns from table lake.s.t limit 1")] == [
        ("lake", "s", "t", "n")
    ]
    assert [row[:2] for row in db.query("show schemas from database lake like 's'")] == [
        ("lake", "s")
    ]
    assert db.query("show databases like 'lake'")[0][0] == "lake"
    db.query("drop schema lake.s cascade")


def test_a_table_of_another_database_is_read_wherever_a_query_names_it(db):
    queries = (
        "select n as lake from lake.s.t",
        "select lake.n from lake.s.t lake",
        "select lake.n from lake.s.t lake join lake.s.t b using (n)",
        "with lake as (select * from lake.s.t) select n from lake",
        "select n from (select * from lake.s.t) lake",
        "select n from s.t lake where false union all select n from lake.s.t",
        "select a.n from ((lake.s.t a join lake.s.t b on a.n = b.n) join s.t c on true)",
        "select a.n from s.t a join s.t b on a.n = b.n, lake.s.t c",
        "select lake.s.t.n from lake.s.t where lake.s.t.n > 0 order by 1, lake.s.t.word",
        "select n from (select lake.s.t.* from lake.s.t) a",
        f"select {database(db)}.s.t.n from {database(db)}.s.t",
    )
    for query in queries:
        assert db.query(query) == [(1,)], query
    run(db, "create table s.u (like lake.s.t)", "insert into s.u values (1, 'a'), (2, 'b')")
    db.query("delete from s.u using lake.s.t where lake.s.t.n = u.n")
    assert db.query("select n from s.u") == [(2,)]
    run(db, "create schema lake.s", "create table lake.s.t as select 9 as n, 'z' as word")
    for query in queries[:4] + queries[8:10]:
        assert db.query(query) == [(9,)], query
    db.query("drop schema lake.s cascade")


def test_a_path_of_three_parts_after_its_alias_is_no_database(db):
    db.query("""create table s.o as select json_parse('{"items": [7]}') as doc""")
    for tables in ("s.o lake", "(s.o lake join s.t on true)", "(select * from s.o) lake"):
        assert db.query(f"select i::int from {tables}, lake.doc.items i") == [(7,)], tables


def test_the_catalog_lists_in_another_database_what_a_query_would_read_there(db):
    run(
        db, "create table s.u (home int)", "create schema lake.s", "create table lake.s.u (far int)"
    )
    tables = db.query("show tables from schema lake.s")
    assert [row[:3] for row in tables] == [("lake", "s", "t"), ("lake", "s", "u")]
    assert [row[3] for row in db.query("show columns from table lake.s.t")] == ["n", "word"]
    asked = (
        "select database_name, column_name from svv_redshift_columns where table_name = 'u' and "
    )
    assert db.query(asked + "database_name = 'lake'") == [("lake", "far")]
    both = db.query(asked + f"database_name in ('sea', '{database(db)}')")
    assert sorted(both) == sorted([("sea", "home"), (database(db), "home")])
    db.query("drop schema lake.s cascade")


def test_listing_tables_keeps_no_lock_on_them(db):
    db.query("begin")
    (listed,) = db.query(f"show tables from schema {database(db)}.s")
    held = db.admin("select mode from pg_locks where relation = 's.t'::regclass")
    db.query("rollback")
    assert isinstance(listed[8], datetime)  # when it was last written
    assert held == []


def test_the_query_group_starts_as_default(db):
    assert db.query("select current_setting('query_group')") == [("default",)]


def test_truncate_commits(db):
    run(db, "begin", "create table s.kept (n int)", "truncate s.t", "insert into s.kept values (1)")
    db.query("rollback")
    assert db.query("select * from s.kept union all select n from s.t") == []


def test_names_of_up_to_127_bytes_stay_whole_and_apart(db):
    first, second = "x" * 126 + "a", "x" * 126 + "b"
    for name in (first, second):
        db.query(f'create table s.{name} as select 1 as "{name}cut"')
    asked = f"select column_name from information_schema.columns where table_name = '{second}'"
    assert db.query(asked) == [(second,)]
    with connect(db.deployment.warehouse) as connection:
        assert connection.cursor().execute(f"select * from s.{first}").description[0][0] == first
    assert LongNames(db.instance.postgres.folder / "long-names.json").learn([])


def test_the_catalog_gives_keys_types_and_the_last_insert(db):
    db.query("create table s.k (id int not null distkey, at date sortkey, v decimal(9, 2))")
    table_def = "select \"column\", type, distkey, sortkey from pg_table_def where tablename = 'k'"
    assert db.query(table_def) == []
    assert run(db, "set search_path to s, public", table_def) == [
        ("id", "integer", True, 0),
        ("at", "date", False, 1),
        ("v", "numeric(9,2)", False, 0),
    ]
    assert db.query("select count(*) from svv_redshift_columns where schema_name = 's'") == [(5,)]
    ((definition,),) = db.query("show table s.k")
    assert run(db, "drop table s.k", definition, "show table s.k") == [(definition,)]
    latest = "select start_time from sys_query_detail where table_id = 's.t'::regclass"
    ((before,),) = db.query(latest)
    assert isinstance(before, datetime)
    assert run(db, "insert into s.t values (2, 'b')", latest)[0][0] > before
    assert db.query("select * from svv_external_tables") == []
    fails(db, "show datashares", "the laptop")
    fails(db, "select * from stl_query", "the laptop lacks it")


def test_an_external_schema_holds_samples_but_no_external_table(db):
    db.query("create external schema if not exists x from data catalog database 'x'")
    assert run(db, "create table x.sample as select 1 as n", "select n from x.sample") == [(1,)]
    fails(db, "create external table x.t (n int) location 's3://b/'", "the laptop")


def test_a_tables_keys_can_be_altered_and_a_size_only_outside_a_transaction(db):
    keys = "select diststyle, sortkey1 from svv_table_info where schema = 's'"
    db.query("alter table s.t alter distkey n, alter compound sortkey (word, n)")
    assert db.admin(keys) == [("KEY(n)", "word")]
    run(db, "alter table s.t alter sortkey none", "alter table s.t alter diststyle all")
    assert db.admin(keys) == [("ALL", None)]
    run(db, "analyze s.t predicate columns", "begin")
    fails(db, "alter table s.t alter column word type varchar(9)", "inside a transaction")
    run(db, "rollback", "alter table s.t alter column word type varchar(9)")


def test_the_drivers_own_metadata_calls_find_tables_and_columns(db):
    db.query(f"create view s.v as select n from s.t {LATE}")
    with connect(db.deployment.warehouse) as connection:
        cursor = connection.cursor()
        assert "s" in [row[0] for row in cursor.get_schemas()]
        tables = cursor.get_tables(schema_pattern="s", types=["TABLE", "VIEW"])
        assert [row[2:4] for row in tables] == [["t", "TABLE"], ["v", "VIEW"]]
        columns = cursor.get_columns(schema_pattern="s")
        assert [row[2:4] for row in columns] == [["t", "n"], ["t", "word"], ["v", "n"]]


def test_the_body_of_a_sql_function_is_redshifts_sql(db):
    db.query("create function s.f (int) returns int stable as $$ select nvl($1, 7) $$ language sql")
    assert db.query("select s.f(null)") == [(7,)]


def test_psql_describes_tables_and_views(db):
    db.query("create table s.k (word varchar(7) sortkey)")
    db.query("create materialized view s.m as select n from s.t")
    place = db.deployment.warehouse
    password, _ = db.instance.logins.issue(place.user, place.user, 900, create=False)
    commands = [f"-c{command}" for command in (r"\d+ s.*", r"\dt s.*", r"\dn", r"\l", r"\du")]
    login = ["-h", place.host, "-p", str(place.port), "-U", place.user, place.database]
    done = subprocess.run(
        [tools.postgres() / "psql", "-X", *commands, *login],
        env=os.environ | {"PGPASSWORD": password},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    assert "character varying(7)" in done.stdout
    assert 'View "s.m"' in done.stdout
    assert "sortkey_" not in done.stdout


def test_pg_get_cols_lists_the_columns_of_a_table_or_any_view(db):
    listed = "select * from pg_get_cols('{}') cols(s name, r name, c name, t varchar, n int)".format
    run(db, f"create view s.v as select word from s.t {LATE}", "set search_path to s, public")
    word = ("word", "character varying(5)")
    assert db.query(listed('"S"."t"')) == [("s", "t", "n", "integer", 1), ("s", "t", *word, 2)]
    assert db.query(listed(f"{database(db)}.s.v")) == [("s", "v", *word, 1)]
    assert db.query("select pg_get_cols('v')") == [('(s,v,word,"character varying(5)",1)',)]
    fails(db, listed("nothing"), "does not exist")
