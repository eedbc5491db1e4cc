"""A database's copy: what it holds, what it refuses, and what it costs the source."""

import time

import pytest
import yaml

from tests.copies import rounds
from tests.copies.conftest import PEOPLE
from tests.copies.kinds import KINDS, NULL, OWN_TYPES
from tests.copies.site import Site
from tests.fixtures import databases
from weirline.errors import BadInput, WeirlineError
from weirline.sources import loader
from weirline.sources.copies import address, dbt_sources, generation, login, run
from weirline.sources.copies.extraction import Extraction
from weirline.sources.copies.postgres import Postgres
from weirline.sources.log import Log

pytestmark = pytest.mark.slow


def fill_with_every_value(site):
    kinds = KINDS[site.source.kind]
    table = rounds.Table([], {f"c{n}": type for n, type in enumerate(kinds)})
    for n in range(max(map(len, kinds.values())) + 1):
        table.rows.append({c: (kinds[t] + [NULL] * 20)[n] for c, t in table.types.items()})
    site.source.run(
        *OWN_TYPES[site.source.kind],
        f"create table every ({', '.join(f'{c} {type}' for c, type in table.types.items())})",
        *(f"insert into every values ({', '.join(v.sql for v in r.values())})" for r in table.rows),
    )
    return table.contents()


def test_every_value_arrives_or_its_row_says_what_became_of_it(each, capsys):
    wanted = fill_with_every_value(each)
    each.copy()
    assert each.contents("every") == wanted
    assert "Redshift cannot hold 3 values of" in capsys.readouterr().err
    types = set(each.types("every").values())
    assert {"super", "numeric(38,18)", "timestamp with time zone", "bytea", "real"} <= types
    assert each.copy(check=True) == {} and each.source.server.sessions() == []


def test_an_existing_warehouse_takes_the_same_values(existing_warehouse, postgres_server):
    site = Site(existing_warehouse, postgres_server.new_database())
    wanted = fill_with_every_value(site)
    site.source.run(*PEOPLE)
    site.copy()
    site.source.run("delete from people where id > 1")
    site.copy()
    assert (site.contents("every"), site.rows("people")) == (wanted, [(1, "Ada")])


def test_generated_rounds_agree(each):
    each.source.run("drop table people")
    assert rounds.play(each, 3 + len(each.source.kind), 4)[0] == []


def test_the_judge_notices_a_delete_that_is_missed(site, monkeypatch):
    site.source.run("drop table people")
    monkeypatch.setattr(loader.Table, "finding", lambda table, keys: _Nothing())
    assert rounds.play(site, 1, 3)[0]


class _Nothing:
    def __enter__(self):
        return "false"

    def __exit__(self, *_):
        pass


def test_only_what_differs_is_loaded_and_no_change_wakes_nothing(each, monkeypatch):
    assert each.copy() == {"people": (3, 0, 0)}
    before = each.rows("people", "id, _loaded_at")
    each.source.run(
        "update people set name = 'BO' where id = 2",
        "update people set id = 4 where id = 3",
    )
    assert each.copy() == {"people": (1, 1, 1)}
    assert each.rows("people") == [(1, "Ada"), (2, "BO"), (4, "Cy")]
    assert each.rows("people", "id, _loaded_at")[0] == before[0]
    for module in (run, loader):
        monkeypatch.setattr(module, "connect", None)
    assert each.copy() == {}


def test_a_copy_that_was_changed_restored_or_undone_is_mended(site):
    site.source.run("create table other as select 1 as id")
    site.copy()
    right = site.rows("people")
    for spoil in (
        "update raw_app.people set name = case id when 1 then 'Bo' when 2 then 'Ada' else name end",
        "alter table raw_app.people drop column name",
        "delete from weirline.loads",
    ):
        site.warehouse.query(spoil)
        site.source.run("update other set id = id + 1")
        assert "people" in site.copy() and site.rows("people") == right
    site.source.run("delete from people where id = 3")
    site.copy()
    with site.opened("people") as load:
        with pytest.raises(BadInput, match="Undo its last load"):
            load.undo(1)
        load.rebuild()
        load.undo(load.log.last_change()[0])
    assert site.rows("people") == right
    assert site.copy() == {"people": (0, 0, 1)}


def test_a_table_that_is_gone_or_empty_keeps_its_copy_until_that_is_accepted(each):
    each.source.run("create table gone as select 1 as id, 'x' as name", "create table ok (id int)")
    each.copy()
    each.source.run("delete from people", "drop table gone", "insert into ok values (1)")
    done = each.run()
    assert [problem.split(" ")[3] for problem in done.problems] == ["gone,", "empty,"]
    assert list(done.changed) == ["raw_app.ok"] and len(each.rows("people")) == 3
    assert each.copy(accept=["people", "gone"]) == {"people": (0, 0, 3)}
    assert each.copy() == {} and each.rows("gone") == [(1, "x")]


def test_deleted_rows_are_kept_through_a_new_type_and_a_restating(site, monkeypatch):
    def kept():
        return site.rows("people", "id::int, name, _deleted_at is not null")

    site.settings["keep_deleted"] = True
    monkeypatch.setattr(generation, "MAX_LOADS", 1)
    site.copy()
    for sql in (
        "delete from people where id = 1",
        "delete from people where id = 2; alter table people alter id type bigint",
        "insert into people values (1, 'Ada again')",
        *(f"update people set name = 'Cy {n}' where id = 3" for n in range(3)),
    ):
        site.source.run(sql)
        site.copy()
    assert kept() == [(1, "Ada again", False), (2, "Bo", True), (3, "Cy 2", False)]
    assert len({key.split("/")[2] for key in site.landing.keys("copies/")}) == 4
    right = kept()
    site.warehouse.query("drop table raw_app.people")
    with site.opened("people") as load:
        load.rebuild()
    assert kept() == right


def test_a_snapshot_that_is_cut_off_is_begun_again(each, monkeypatch):
    each.source.run("create table visits (id int, name text)")
    real, cuts = Extraction.entry, [True]

    def cut_once(extraction, afresh):
        if extraction._plan.shape.table.endswith("visits") and cuts:
            each.source.run("delete from people where id > 1", "insert into visits values (1, 'a')")
            cuts.remove(each.source.server.cut_off())
        return real(extraction, afresh)

    monkeypatch.setattr(Extraction, "entry", cut_once)
    assert each.copy() == {"people": (1, 0, 0), "visits": (1, 0, 0)}


def test_what_cannot_be_held_and_is_rewritten_is_not_read_as_empty(site, monkeypatch):
    site.source.run("create materialized view stored as table people")
    site.settings["tables"] = ["stored"]
    real, changes = (
        Postgres.open,
        ["delete from people where id > 1; refresh materialized view stored"],
    )

    def rewritten_first(server, table):
        while changes:
            site.source.run(changes.pop())
        real(server, table)

    monkeypatch.setattr(Postgres, "open", rewritten_first)
    site.copy()
    assert site.rows("stored") == [(1, "Ada")]


def test_the_time_limit_ends_the_query_in_the_source(each, monkeypatch):
    sleep = "pg_sleep(30)::text" if each.source.kind == "postgres" else "sleep(30)"
    each.source.run(f"create view slow as select id, {sleep} as s from people")
    each.settings["tables"] = ["people", "slow"]
    monkeypatch.setattr(type(each.database), "longest", run.timedelta(seconds=1))
    with pytest.raises(BadInput, match="time_limit"):
        each.run()
    time.sleep(0.1)
    assert each.source.server.sessions() == [] and not each.types("people")


def test_patterns_names_partitions_and_rights(site):
    site.source.run(
        'create schema "Audit"',
        'create table "Audit"."People" ("Id" int, id int, _row int)',
        "create table paid (id int, name text) partition by list (id)",
        "create table paid_1 partition of paid for values in (1)",
        "insert into paid values (1, 'x')",
        "create view shown as select 1 as id",
        "create table left_out (id int)",
        "create table guarded as select 1 as id; alter table guarded enable row level security",
    )
    site.settings["tables"] = ["public.*", "audit.*", "!left_*", "peple"]
    done = site.run()
    assert done.tables == ["raw_app.audit_people", "raw_app.paid", "raw_app.people"]
    assert list(site.types("audit_people"))[:3] == ["id", "id_2", "_row_2"]
    assert "Did you mean public.people?" in done.problems[0]
    assert "row-level security" in done.problems[1] and site.rows("paid") == [(1, "x")]
    with pytest.raises(WeirlineError, match=r"(?s)peple.*guarded"):
        login.trial(address.parse("app", site.source.url), site.database)
    (source,) = yaml.safe_load(dbt_sources.text(site.landing, "app", site.database))["sources"]
    assert source["tables"][-1]["columns"][0]["data_tests"] == ["unique", "not_null"]


def test_a_table_with_other_rows_or_loads_is_left_alone(site):
    site.warehouse.query("create schema raw_app")
    site.warehouse.query("create table raw_app.people as select 9 as id, 'mine' as name")
    assert "has rows that no copy gave it" in site.run().problems[0]
    assert site.rows("people") == [(9, "mine")] and not list(site.landing.keys("copies/"))
    site.warehouse.query("drop table raw_app.people")
    site.copy()
    with site.opened("people") as load, pytest.raises(BadInput, match="takes no other rows"):
        load.load(None)


def test_a_load_that_died_before_its_commit_is_finished(site, monkeypatch):
    site.copy()
    site.source.run("delete from people where id = 1")
    real = Log.append
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Log, "append", lambda log, entry: real(log, entry) / 0)
        site.run()
    assert len(site.rows("people")) == 3
    assert site.copy() == {"people": (0, 0, 1)} and len(site.rows("people")) == 2


def test_myisam_is_copied_and_said_to_have_no_snapshot(warehouse, mysql_server, capsys):
    site = Site(warehouse, mysql_server.new_database())
    site.source.run(PEOPLE[0] + " engine = MyISAM", PEOPLE[1])
    assert site.copy() == {"people": (3, 0, 0)}
    assert "an engine with no snapshots" in capsys.readouterr().err


@pytest.mark.parametrize("kind", databases.KINDS)
def test_no_password_is_sent_without_tls_unless_that_is_asked_for(kind):
    settings = run.Database(connection="app", schema="raw_app")
    with databases.started(kind, has_tls=False) as server:
        (source := server.new_database()).run(*PEOPLE)
        with pytest.raises(WeirlineError, match="sslmode=disable") as refusal:
            login.trial(address.parse("app", source.url), settings)
        assert "of-the-copier" not in str(refusal.value)
        plain = address.parse("app", f"{source.url}?sslmode=disable")
        assert login.trial(plain, settings).endswith("with no TLS, and can read 1 table.")


@pytest.mark.parametrize(
    "text",
    [
        "postgres://u:se#cret@h/d",
        "postgres://u:se/cret@h/d",
        "oracle://u:secret@h/d",
        '{"a": "cret"',
    ],
)
def test_a_bad_address_is_not_repeated(text):
    with pytest.raises(BadInput, match="no address of a database") as refusal:
        address.parse("app", text)
    assert "cret" not in str(refusal.value)


def test_one_tables_columns_do_not_change_anothers_hashes(each):
    each.settings["keep_deleted"] = True
    each.copy()
    each.source.run("create table notes (id int, name text)")
    assert each.copy() == {"notes": (0, 0, 0)}


def test_a_table_that_becomes_a_view_or_has_heirs_is_not_left_short(site):
    site.source.run("create table heirs () inherits (people)", "insert into heirs values (4, 'Di')")
    assert site.copy()["people"] == (4, 0, 0)
    site.source.run("alter table people rename to folk", "create view people as table folk")
    assert "now a view" in site.run().problems[0]


def test_kept_rows_outlast_a_rename_a_new_key_and_a_slip_in_the_settings(each):
    each.settings["keep_deleted"] = True
    each.copy()
    drop_key = "constraint people_pkey" if each.source.kind == "postgres" else "primary key"
    for statements in (
        ["delete from people where id = 1"],
        ["alter table people rename column name to title", "alter table people add name int"]
        if each.source.kind == "postgres"
        else ["alter table people modify name varchar(60)"],
        [
            f"alter table people add n int, drop {drop_key}",
            "update people set n = id - 1",
            "alter table people add primary key (n)",
        ],
    ):
        each.source.run(*statements)
        each.copy(accept=["people"])
    each.settings["keep_deleted"] = False
    assert "loses the deleted rows" in each.run().problems[0]
    assert each.rows(
        "people", "id, " + ("title" if "title" in each.types("people") else "name")
    ) == [(1, "Ada"), (2, "Bo"), (3, "Cy")]


def test_a_lost_file_or_a_broken_view_stops_only_its_table_and_leaves_nothing(site):
    site.source.run("create table other as select 1 as id")
    site.copy()
    site.landing.delete(list(site.landing.keys("copies/raw_app.other/")))
    site.source.run(
        "update other set id = 2; delete from people where id = 1",
        "create view broken as select 1 / (200000 - n) as n from generate_series(1, 200000) as n",
    )
    site.settings["tables"] = ["*", "broken"]
    done = site.run()
    assert list(done.changed) == ["raw_app.people"] and len(done.problems) == 2
    assert not list(site.landing.keys("copies/raw_app.broken/"))
    site.settings["tables"] = ["*", "!broken"]
    assert site.copy(afresh=["other"]) == {"other": (1, 0, 1)}


def test_a_migration_that_commits_as_the_run_begins_is_seen_whole(each, monkeypatch):
    real = login.open_all

    def migrated_first(*arguments):
        each.source.run(
            "alter table people add loud varchar(40)",
            "update people set loud = upper(name)",
            "alter table people drop column name",
            "alter table people rename column loud to name",
        )
        return real(*arguments)

    monkeypatch.setattr(login, "open_all", migrated_first)
    each.copy()
    assert each.rows("people") == [(1, "ADA"), (2, "BO"), (3, "CY")]


def test_a_copy_that_cannot_be_mended_or_would_be_anothers_stays_red(site):
    site.copy()
    site.warehouse.query("delete from raw_app.people where id = 1")
    site.landing.delete(list(site.landing.keys("copies/")))
    assert site.run(check=True).problems and site.run().problems
    site.source.run("create schema hr; create table hr.people (id int)")
    site.settings["tables"] = ["hr.*"]
    assert "that of public.people" in site.run().problems[0]


def test_kept_rows_follow_the_usual_migrations_of_a_key(site):
    site.settings["keep_deleted"] = True
    site.copy()
    for sql in (
        "delete from people where id = 2",
        "alter table people add wide bigint; update people set wide = id",
        "alter table people drop id; alter table people rename wide to id; "
        "alter table people add primary key (id)",
        "delete from people where id = 3; alter table people rename id to n",
    ):
        site.source.run(sql)
        site.copy()
    assert site.rows("people", "n, name") == [(1, "Ada"), (2, "Bo"), (3, "Cy")]
    site.source.run("alter table people alter name type int using 0")
    assert "cannot hold what its deleted rows have" in site.run().problems[0]


def test_a_table_that_is_left_out_by_a_slip_is_not_copied(site):
    site.source.run("create schema shop; create table shop.tokens (id int)")
    site.settings["tables"] = ["shop.*", "people", "!tokens"]
    assert list(site.copy()) == ["public_people"]
    site.settings["tables"][-1] = "!shop.token"
    assert "which is no table" in site.run().problems[0] and not site.types("tokens")
