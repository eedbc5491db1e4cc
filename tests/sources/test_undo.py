"""Withdrawing a load."""

import random

import pytest

from tests.sources.conftest import TABLE
from weirline.errors import BadInput
from weirline.sources.log import Log

pytestmark = pytest.mark.slow


@pytest.fixture
def undo(site):
    def withdraw(number, table=TABLE):
        with site.opened(table) as load:
            load.undo(number)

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
    assert site.rows() == []
    rebuild(site)
    assert site.rows() == []
    assert site.load("id\n1") == (1, 0)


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
    with pytest.raises(BadInput, match="has 1 more rows than its loads gave it"):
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
    rebuild(site)
    assert held(TABLE) == held("raw_data.clean")
