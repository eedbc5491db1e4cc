"""From files to a table: once, whole, and with every value."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from weirline.errors import BadInput
from weirline.sources.formats import json_records
from weirline.sources.log import Log


class Killed(Exception):
    pass


def test_values_survive_and_names_stay_text(site):
    body = (
        'Select,ZIP Code,big,price,at,"a""; drop table t; --",xmin\n'
        '1,00123,9007199254740993,0.10,2024-03-01T12:00:00+05:30,"Zoë said ""100%s""\r\n\\N",\n'
    )
    assert site.load(body) == (1, 0)
    at = datetime(2024, 3, 1, 6, 30, tzinfo=UTC)
    assert site.rows() == [
        (1, "00123", 2**53 + 1, Decimal("0.10"), at, 'Zoë said "100%s"\r\n\\N', None)
    ]
    assert list(site.types()) == [
        "select",
        "zip_code",
        "big",
        "price",
        "at",
        "a_drop_table_t",
        "xmin_",
    ]


def test_with_no_key_a_file_loads_once_and_with_one_the_later_row_wins(site):
    first, second = "id,v\n1,a\n2,b\n", "id,v\n2,x\n3,c\n2.0,y\n"
    assert [site.load(first, first), site.load(first, name="copy.csv")] == [(2, 0), (0, 0)]
    assert site.load(second, key="ID") == (1, 1)
    assert site.rows() == [(1, "a"), (2, "y"), (3, "c")]
    assert site.load(first, key="id") == (0, 2)
    assert site.load(second, replace=True) == (3, 0)
    assert site.load(first) == (2, 0)


def test_keys_at_and_past_the_ends_of_the_table_replace_only_their_own_rows(site):
    top = 2**63 - 1
    assert site.load("a,b,v\n-5,1,old\n0,2,old\n7,3,old\n", key=("a", "b")) == (3, 0)
    assert site.load("a,b,v\n-6,1,new\n7,4,new\n", key=("a", "b")) == (2, 0)
    assert site.load(f"a,b,v\n-6,1,end\n7,4,end\n{top},1,new\n", key=("a", "b")) == (1, 2)
    assert site.load(f"a,b,v\n{top - 1},1,new\n{top},1,end\n", key=("a", "b")) == (1, 1)
    assert site.load("c,v\n1,of a new column\n", key="c") == (1, 0)
    assert site.query("select a from raw_data.t where v = 'end' order by 1") == [
        (-6,),
        (7,),
        (top,),
    ]


def test_columns_are_added_and_widen_under_their_views(site):
    site.load("id,n,day,later\n1,5,2024-01-01,\n")
    site.query("create view dbt.one as select id, n * 2 as twice, day from raw_data.t")
    site.query("create view dbt.two as select * from dbt.one")
    site.load("id,n,day,later,more\n2,0.25,2024-01-02 03:04,7,x\n")
    assert site.query("select * from dbt.two order by 1") == [
        (1, 10, datetime(2024, 1, 1)),
        (2, Decimal("0.5"), datetime(2024, 1, 2, 3, 4)),
    ]
    assert site.rows("id, later, more") == [(1, None, None), (2, 7, "x")]


def test_another_users_view_is_never_dropped(site, warehouse):
    site.load("n\n5\n")
    warehouse.admin("create view public.theirs as select n from raw_data.t")
    with pytest.raises(BadInput, match=r"public\.theirs reads"):
        site.load("n\n0.5\n")
    assert site.rows() == [(5,)]


def test_a_table_that_was_made_by_hand_keeps_its_types_while_they_fit(site):
    site.query("create schema raw_data")
    site.query("create table raw_data.t (id smallint, zip varchar(5), ok boolean, x float)")
    site.query("insert into raw_data.t values (0, '0', false, 0)")
    site.load("id,zip,ok,x\n1,12345,Y,0.1\n")
    assert list(site.types().values())[:2] == ["smallint", "character varying(5)"]
    site.load("id,zip\n40000,12345-678\n")
    assert site.rows("id, zip, ok, x")[1:] == [
        (1, "12345", True, 0.1),
        (40000, "12345-678", None, None),
    ]
    with site.opened() as load, pytest.raises(BadInput, match="had rows before"):
        load.rebuild()


@pytest.mark.slow
def test_what_would_lose_a_value_is_refused_with_its_place_and_loads_nothing(site):
    site.load("id,n,x,at\n1,5,1e-300,2024-01-01 10:00\n")
    for bad, message in [
        (
            'id,note,n\n2,"two\nlines",6\n\n3,,007\n',
            "ba.csv line 5, column n: '007' is not a number",
        ),
        (f"id,n\n2,1\n3,{'9' * 40}\n", "line 3, column n: '9999"),
        ("id,x\n2,1\n3,9007199254740993\n", "line 3, column x: .* does not fit double"),
        ("id,at\n2,2024-01-01T10:00Z\n", "line 2, column at"),
        ("id,n\n2,1\n,6\n", "line 3, column id: .* a key needs one"),
        ("n\n2\n", "lacks the key's column id"),
        ("a,b\n2,3\n", "none of the table's columns"),
    ]:
        with pytest.raises(BadInput, match=message):
            site.load("id,n\n9,9\n", bad, key="id")
    assert site.rows("id") == [(1,)]
    site.load("id,n\n2,007\n", text="n")
    assert site.rows("n") == [("007",), ("5",)]


@pytest.mark.parametrize("after", ["append", "settle"])
def test_a_load_that_dies_around_its_commit_is_finished_once(site, monkeypatch, after):
    site.load("n\n1\n")
    real = getattr(Log, after)

    def die(log, *given):
        if after == "append":
            real(log, *given)
        if not log.is_settled:
            raise Killed

    request = site.land("n\n2\n")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Log, after, die)
        site.run(request)
    assert site.load("n\n3\n") == site.run(request) == (1, 0)
    assert site.rows() == [(1,), (2,), (3,)]


@pytest.mark.slow
def test_loads_at_the_same_time_each_count_once(site):
    requests = [site.land(f"n,c{n}\n{n},x\n") for n in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(site.run, requests * 2))
    assert site.rows("n") == [(0,), (1,), (2,)]


@pytest.mark.slow
def test_the_landing_rebuilds_a_table_and_makes_up_for_a_restore(site):
    site.load("id,v\n9,gone\n")
    site.load("id,v\n1,a\n", replace=True)
    site.query("create table then_noted as select * from weirline.loads")
    site.load("id,v\n1,b\n2,c\n", key="id")
    for loss in ("delete from raw_data.t where id = 2", "drop table raw_data.t"):
        site.query(loss)
        with site.opened() as load:
            load.rebuild()
        assert site.rows() == [(1, "b"), (2, "c")]
    for restore in (
        "delete from raw_data.t",
        "insert into raw_data.t values (1, 'a')",
        "delete from weirline.loads",
        "insert into weirline.loads select * from then_noted",
    ):
        site.query(restore)
    site.load("id,v\n3,d\n")
    assert site.rows() == [(1, "b"), (2, "c"), (3, "d")]
    site.query("drop table raw_data.t")
    site.load("id,v\n3,d\n")
    assert site.rows() == [(3, "d")]


DAYS = {"min_value": datetime(1, 1, 2), "max_value": datetime(9999, 12, 30)}
LETTERS = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
VALUES = [
    st.integers(-(2**63), 2**63 - 1),
    st.decimals(-(10**20), 10**20, places=4),
    st.floats(allow_nan=False, allow_subnormal=False),
    st.booleans(),
    st.dates(date(1, 1, 2)),
    st.datetimes(**DAYS),
    st.datetimes(**DAYS, timezones=st.just(UTC)),
    st.text(LETTERS | st.sampled_from('",\n\r\\ ')),
]


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=6))
    rows = draw(st.lists(st.tuples(*(st.none() | kind for kind in kinds)), min_size=1, max_size=6))
    return [{"n": n, **{f"c{i}": v for i, v in enumerate(row)}} for n, row in enumerate(rows)]


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=tables(), format=st.sampled_from(["csv", "json", "jsonl", "parquet"]))
def test_generated_tables_come_back_as_they_were(site, rows, format):
    site.query("drop table if exists raw_data.t")
    texts = [name for name in rows[0] if any(isinstance(row[name], str) for row in rows)]
    if format == "parquet":
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    elif format == "csv":
        csv.writer(file := io.StringIO()).writerows([rows[0], *(row.values() for row in rows)])
        rows = [{name: None if v == "" else v for name, v in row.items()} for row in rows]
    else:
        lines = list(map(json_records.text, rows))
        assert all(map(json.loads, lines))
        file = io.StringIO("\n".join(lines) if format == "jsonl" else f"[{','.join(lines)}]")
    site.load(file.getvalue(), name=f"a.{format}", text=texts * (format == "csv"))
    for found, row in zip(site.rows(), rows, strict=True):
        for got, wanted in zip(found, row.values(), strict=True):
            assert (float(got) if isinstance(wanted, float) else got) == wanted
