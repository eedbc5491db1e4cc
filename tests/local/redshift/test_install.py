"""A stored warehouse opens whole under newer files in sql/, and gains what they add."""

import shutil
from pathlib import Path

import pytest

from weirline.errors import WeirlineError
from weirline.local.redshift import install
from weirline.local.redshift.postgres import Postgres

RELEASED = Path(__file__).with_name("released")  # what version 0.1.0 put in each database
STORED = """
create table kept (n int, word varchar(4), doc super, at timestamp);
insert into kept values (1, 'ab', json_parse('{"a": [1]}'), '2025-01-31'), (2, 'cd', null, null);
create view summary as
select avg(n) as mean, max(word + '!') as loud, max(date_diff('day', at, '2025-02-02')) as days,
    max(regexp_replace(word, '.', 'x')) as masked
from kept;
create materialized view frozen as select median(n::float8) from kept;
create user analyst;
call weirline_scope('grant', 'select', 'tables', 'analyst', null);
revoke create on schema public from public;
"""
OURS = """
select proname, pg_get_function_identity_arguments(oid) from pg_proc
where pronamespace = 'pg_catalog'::regnamespace
union all select relname, relkind::text from pg_class
where relnamespace = 'pg_catalog'::regnamespace
union all select oprname, oprcode::text from pg_operator
where oprnamespace = 'pg_catalog'::regnamespace
order by 1, 2
"""


@pytest.mark.slow
def test_a_released_warehouse_opens_whole_and_follows_each_change(tmp_path, monkeypatch, warehouse):
    old = Postgres(tmp_path / "kept", durable=False)
    old.start()
    try:
        with old.connect("template1") as connection:
            for script in ("functions.sql", "catalog.sql"):
                connection.execute((RELEASED / script).read_bytes())
        with old.connect() as connection:
            connection.execute("create database dev")
        with old.connect("dev") as connection:
            connection.execute(STORED)
    finally:
        old.stop()
    monkeypatch.setattr(install, "FOLDER", shutil.copytree(install.FOLDER, tmp_path / "sql"))
    new = Postgres(tmp_path / "kept", durable=False, on_start=install.install)

    def ask(sql):
        new.start()
        with new.connect("dev") as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    try:
        assert ask(OURS) == warehouse.admin(OURS)
        ask("grant select on svv_table_info to analyst")
        ask("create view listed as select table_name from pg_redshift.views")
        ask("call weirline_create_late_view('late', false, '', 'select n from public.kept', '')")
        new.stop()
        (install.FOLDER / "99_new.sql").write_text("create function added() returns int return x;")
        with pytest.raises(WeirlineError, match=r"99_new\.sql could not be installed"):
            new.start()
        (install.FOLDER / "99_new.sql").write_text("create function added() returns int return 7;")
        assert ask("select added()") == [(7,)]
        assert ask("select * from summary") == [(1, "cd!", 2, "xx")]
        assert ask('select "json_serialize"(doc) from kept where n = 1') == [('{"a":[1]}',)]
        assert ask("refresh materialized view frozen") is None
        assert ask("select * from frozen") == [(1.5,)]
        with pytest.raises(Exception, match="value too long"):
            ask("insert into kept (word) values ('ééé')")
        assert ask("select has_table_privilege('analyst', 'svv_table_info', 'select')") == [(True,)]
        assert ask("select count(*) from late, listed where table_name = 'frozen'") == [(2,)]
        ask("create table later (n int)")
        assert ask("select has_table_privilege('analyst', 'later', 'select')") == [(True,)]
        assert ask("select has_schema_privilege('analyst', 'public', 'create')") == [(False,)]
    finally:
        new.stop()
