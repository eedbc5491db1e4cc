"""Withdrawing a load."""

import random

import pytest

from tests.sources.conftest import TABLE
from weirline.errors import BadInput
from weirline.operate.after_undo import _last_clean_time
from weirline.operate.repairs import load_to_undo
from weirline.sources.log import Log

pytestmark = pytest.mark.slow


@pytest.fixture
def undo(site):
    def withdraw(number, table=TABLE, text=()):
        with site.opened(table) as load:
            load.undo(number, text)

    return withdraw


def rebuild(site, table=TABLE):
    with site.opened(table) as load:
        load.rebuild()


def test_the_rows_that_a_load_replaced_come_back_and_its_own_do_not(site, undo):
    site.load("id,n\n1,10\n2,20", key="id")
    site.load("id,n,junk\n2,none,x\n3,30,y", key="id", text="n")
    site.load("id,n\n4,40", key="id")
    site.query(f"create view raw_data.v as select id, n from {TABLE}")
    undo(2)
    wanted = [(1, 10), (2, 20), (4, 40)]
    assert site.rows() == site.query("select * from raw_data.v order by 1") == wanted
    undo(2)  # as a retry does
    rebuild(site)
    assert site.rows() == wanted
    site.query(f"drop table {TABLE} cascade")
    with site.opened() as load:
        load.catch_up()
    assert site.rows() == wanted
    assert site.query("select count(*) from pg_tables where tablename like 'spare%'") == [(0,)]


def test_a_person_may_load_a_withdrawn_file_again(site, undo):
    site.load("id\n1")
    undo(1)
    assert site.types() == {}
    rebuild(site)
    assert site.types() == {}
    assert site.load("id\n1") == (1, 0)


def test_the_wrong_first_file_leaves_no_column_type_or_header(site, undo):
    site.load("Price ($),junk\noops,x")
    undo(1)
    site.load("Price (€)\n9\n10")
    assert site.types() == {"price": "bigint"} and site.rows() == [(9,), (10,)]


def test_a_table_of_ones_own_making_keeps_its_columns(site, undo):
    site.query("create schema if not exists raw_data")
    site.query(f"create table {TABLE} (id int, code varchar(10), note varchar(20) default 'no')")
    before = site.types()
    site.load("id,code,note\n1,A,x")
    site.load("id\noops", text="id")
    undo(2)
    site.load("id,code\n2,1.10\n3,1.1")
    undo(1)
    assert site.types() == before and site.rows("id, code, note") == [
        (2, "1.10", "no"),
        (3, "1.1", "no"),
    ]


def test_a_type_comes_back_each_time_also_one_that_was_declared(site, undo):
    site.query("create schema if not exists raw_data")
    site.query(f"create table {TABLE} (x numeric(10,2))")
    for bad, good in ((1, 2), (4, 5)):
        site.load(f"x\noops{bad}", text="x")
        site.load(f"x\n{good}")
        undo(bad)
        assert site.types() == {"x": "numeric(10, 2)"}
    assert site.rows() == [(2,), (5,)]


def test_a_default_fills_what_a_load_that_stands_left_out(site, undo):
    site.query("create schema if not exists raw_data")
    site.query(f"create table {TABLE} (id bigint, status varchar(10) not null default 'new')")
    for body in ("id\n1", "id,status\n2,paid", "id\n3"):
        site.load(body)
    undo(3)
    assert site.rows() == [(1, "new"), (2, "paid")]


def test_a_column_that_was_asked_for_as_text_stays_text(site, undo):
    site.load("id,App Version,sku\n1,9.9,A1", text="App Version")
    site.load("id,App Version,sku\n2,1.10,123", text="App Version")
    site.load("id,sku\n3,B2")
    with pytest.raises(BadInput, match="--text sku"):
        undo(1)
    undo(1, text=["sku"])
    assert site.rows("id, app_version, sku") == [(2, "1.10", "123"), (3, None, "B2")]


def test_the_columns_of_a_load_that_stands_come_back(site, undo):
    site.load("id,amount\n1,10")
    site.load("id,amount\n2,1.5")
    site.load("id\n3", replace=True)
    undo(2)
    assert "amount" in site.types()
    site.query(f"drop table {TABLE}")
    site.load("id,other\n4,x")
    undo(5)
    undo(3)
    assert site.rows("id, amount") == [(1, 10)] and "other" not in site.types()


def test_a_catch_up_across_an_undo_takes_the_later_loads_whole(site, undo):
    site.load("id,amount\n1,10")
    site.load("id,amount\n2,20")
    kept = {TABLE: "raw_data.rows_then", "weirline.loads": "raw_data.ledger_then"}
    for table, copy in kept.items():
        site.query(f"create table {copy} as select * from {table}")
    undo(2)
    site.load("id,amount,note\n3,1.75,hi")
    for table, copy in kept.items():
        site.query(f"drop table {table}")
        site.query(f"create table {table} as select * from {copy}")
    with site.opened() as load:
        load.catch_up()
    assert site.rows("id, amount::float8, note") == [(1, 10, None), (3, 1.75, "hi")]


def test_a_late_file_stays_behind_a_newer_one_when_a_replace_between_them_is_undone(site, undo):
    late = site.land("id,day\n1,tue", key="id")
    site.load("id,day\n1,wed", key="id")
    site.load("id,day\n9,bad", key="id", replace=True)
    site.run(late)
    undo(2)
    assert site.rows() == [(1, "wed")]


@pytest.mark.parametrize("read", ["id, x", "*"])
def test_a_column_that_a_late_binding_view_reads_stays(site, undo, read):
    site.load("id\n1")
    site.load("id,x\n2,5")
    site.query(f"create view raw_data.v as select {read} from {TABLE} with no schema binding")
    undo(2)
    assert site.rows() == site.query("select * from raw_data.v") == [(1, None)]


@pytest.mark.parametrize("how", [{}, {"key": "id"}])
def test_a_file_that_was_loaded_again_after_a_bad_replace_counts_once(site, undo, how):
    site.load("id,n\n1,10", **how)
    site.load("id,n\n1,11", name="newer.csv", **how)
    wanted = site.rows()
    site.load("id,n\n9,0", replace=True, **how)
    site.load("id,n\n1,10", **how)
    undo(3)
    assert sorted(site.rows()) == sorted(wanted)
    rebuild(site)
    assert sorted(site.rows()) == sorted(wanted)


def test_a_file_that_went_back_to_its_earlier_rows_still_does(site, undo):
    for n in (10, 11):
        site.load(f"id,n\n1,{n}", key="id", name="same.csv")
    site.load("id,n\n9,0", key="id", replace=True)
    site.load("id,n\n1,10", key="id", name="same.csv")
    undo(3)
    assert site.rows() == [(1, 10)]


def test_a_column_from_before_a_replace_gets_its_type_back(site, undo):
    site.load("id,a\n1,5")
    site.load("id\n2", replace=True)
    site.load("id,a\n3,oops", text="a")
    undo(3)
    assert site.types() == {"id": "bigint", "a": "bigint"}


def test_values_that_no_load_can_give_back_are_not_lost(site, undo):
    site.load("id,amt\n1,10")
    site.query(f"alter table {TABLE} rename column amt to amount")
    site.load("id,amt\n2,20")
    with pytest.raises(BadInput, match="No load has filled the column amount"):
        undo(2)


def test_a_model_is_sent_back_to_before_every_load_that_is_withdrawn(site, undo):
    for id in (1, 2, 3):
        site.load(f"id\n{id}")
    undo(2)
    log = site.log()
    assert _last_clean_time(log, log.entry(3)) == log.entry(2).at.timestamp()


def test_asking_again_never_withdraws_the_load_before(site, undo):
    site.load("id\n1")
    site.load("id\n2")
    undo(2)
    assert load_to_undo(site.log(), 2)[0] == 2
    with pytest.raises(BadInput, match=r"Load 2 of raw_data\.t is withdrawn"):
        load_to_undo(site.log(), None)


def test_an_undo_that_is_cut_off_before_its_commit_is_finished_by_the_next_load(
    site, undo, monkeypatch
):
    def append_and_die(log, entry):
        append(log, entry)
        raise ConnectionError

    site.load("id\n1")
    site.load("id\n2")
    append = Log.append
    with monkeypatch.context() as patch:
        patch.setattr(Log, "append", append_and_die)
        with pytest.raises(ConnectionError):
            undo(2)
    assert site.rows() == [(1,), (2,)]
    site.load("id\n3")
    assert site.rows() == [(1,), (3,)]


def test_a_table_that_the_landing_cannot_make_is_refused_whole(site, undo):
    site.query("create schema if not exists raw_data")
    site.query("create table raw_data.older as select 7 as id")
    site.load("id\n1", table="raw_data.older", replace=True)
    with pytest.raises(BadInput, match="had rows before its first load"):
        undo(1, "raw_data.older")

    site.load("id\n1")
    site.query(f"insert into {TABLE} values (9)")
    with pytest.raises(BadInput, match="has 1 more row than its loads gave it"):
        undo(1)
    with pytest.raises(BadInput, match="has no load 5"):
        undo(5)
    assert site.rows() == [(1,), (9,)]


@pytest.mark.parametrize("seed", range(4))
def test_a_table_is_what_the_other_loads_would_have_made(site, undo, seed):
    draw, loads = random.Random(seed), {}
    how = {"key": "id"} if seed % 2 else {}

    def a_file():
        more = draw.random() < 0.3
        values = draw.choice([["1", "2"], ["1", "2"], ["1.5"], ["0.125"]])
        rows = (
            f"{id},{draw.choice(values)},{draw.random()}" + ",x" * more
            for id in draw.sample(range(5), 2)
        )
        return "\n".join(["id,n,salt" + ",more" * more, *rows])

    for _ in range(7):
        if len(loads) > 1 and draw.random() < 0.35:
            undo(number := draw.choice(sorted(loads)))
            del loads[number]
        else:
            body, replace = a_file(), draw.random() < 0.2
            site.load(body, replace=replace, **how)
            loads[site.log().summary.length] = body, replace
    for body, replace in loads.values():
        site.load(body, table="raw_data.clean", replace=replace, **how)

    def held(table):
        return sorted(site.query(f"select id, n::float8, salt::float8 from {table}"))

    assert held(TABLE) == held("raw_data.clean")
    assert site.types().keys() == site.types("raw_data.clean").keys()
    rebuild(site)
    assert held(TABLE) == held("raw_data.clean")
