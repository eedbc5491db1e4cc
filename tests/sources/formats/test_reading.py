"""Files as people save them give the same columns, or a message."""

import gzip
import io
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from weirline.errors import BadInput
from weirline.sources.column_names import ColumnNames
from weirline.sources.rows import headers as numbered

CLEAN = "id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,Al,0.25,2024-02-01\n"
SAVED = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n \n\n"),
    "title": "Sales, by day\n\n" + CLEAN,
    "padded title": "Sales,,,\nMade:,today,,\n,,,\n" + CLEAN,
    "spaces": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("1\n", "1,\n"),
    "german": "sep=;\nID;Name;Price;Day\n1;Zoë;1.234,5;31.01.2024\n2;Al;0,25;01.02.2024\n",
    "american": 'id,name,price,day\n1,Zoë,"1,234.5",1/31/2024\n2,Al,.25,2/1/2024\n',
    "british": 'id|name|price|day\n1|"Zoë"|1234.5|31/01/2024\n2|Al|0.25|1 Feb 2024\n',
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_however_it_was_saved(read, way):
    assert read(SAVED[way]) == {
        "id": ["bigint", "1", "2"],
        "name": ["character", "Zoë", "Al"],
        "price": ["numeric", "1234.5", "0.25"],
        "day": ["date", "2024-01-31", "2024-02-01"],
    }


@pytest.mark.parametrize(
    "cells",
    ["007|8", "+4930123|+331", "555 123 456|1", "12E345|1", "NA|NA", "1|x", '"1,2"|"3,4"',
     "2024-02-30|2024-01-01", "2024-01-01 10:00|2024-01-01T10:00Z", f"{'1' * 39}|1"],
)  # fmt: skip
def test_what_only_looks_like_a_number_or_a_date_stays_text(read, cells):
    one, other = cells.split("|")
    found = read(f"n,v\n1,{one}\n2,{other}\n")["v"]
    assert found == ["character", one.strip('"'), other.strip('"')]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a,day\n1,01/02/2024\n", "line 2, column day: '01/02/2024' can be read in two ways"),
        ('a,n\n1,5\n2,"1,234"\n', "line 3, column n: .* --decimal comma"),
        ("a;n\n1;1.234\n", "two ways"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", "line 3: it has 3 cell"),
        ("a,b,c\n1,2,3\n4,5", "line 3: the file is cut off"),
        ('a,b\n1,"open\n2,x\n', "line 2: a cell's quotes"),
        ("a,b,c\nx,y,2\nTotal,,2\n", "line 3: this total"),
        ("1,2\n3,4\n", "these are values"),
        ("a,b\n1,x\0y\n", "line 2, column b: .* NUL"),
        (f"a,b\n1,{'é' * 40_000}\n", "65,535 bytes"),
        (",".join(f"c{n}" for n in range(1601)), "limit is 1,600"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut off"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", "is not text"),
        (" \n", "is empty"),
    ],
    ids=range(14),
)
def test_what_is_unclear_or_broken_gets_a_message(read, body, message):
    with pytest.raises(BadInput, match=message):
        read(body)


def test_an_option_or_another_column_settles_what_is_unclear(read):
    assert read("a,d\n1,01/02/2024\n", dates="day-first")["d"][1] == "2024-02-01"
    assert read("a,d\n01/13/2024,01/02/2024 1:05 PM\n")["d"][1].startswith("2024-01-02 13:05")
    assert read("a;n\n0,5;1.234\n")["n"] == ["bigint", "1234"]
    assert read("a,n\n1,1.234\n2,N/A\n")["n"] == ["numeric", "1.234", None]


def test_a_tsv_need_not_quote(read):
    assert read('n\tv\n1\t"Heat" (1995)\n', "a.tsv")["v"][1] == '"Heat" (1995)'


def test_headers_become_names_by_one_rule():
    headers = [" Order ID ", "Price (€)", "price", "2024", "", "Größe", "_id", "x" * 70, "x" * 71]
    assert list(ColumnNames([], ()).assign(numbered(headers), lambda _: False).values()) == [
        *("order_id", "price", "price_2", "_2024", "column_5", "größe", "_id"),
        *("x" * 63, "x" * 58 + "_2"),
    ]


@pytest.mark.parametrize(
    "form", ["{}\n\n{}", "[\n{},\n{}]", "{}{}", '{{"data": [{}, {}], "n": 2}}']
)
def test_json_keeps_digits_strings_and_null_apart_from_empty(read, form):
    rows = '{"n": 9007199254740993.10, "S": "12", "o": {"a": [1.50]}}', '{"s": "", "o": null}'
    assert read(form.format(*rows), "a.json") == {
        "n": ["numeric", "9007199254740993.10", None],
        "s": ["character", "12", ""],
        "o": ["character", '{"a":[1.50]}', None],
    }


def test_broken_json_is_placed(read):
    with pytest.raises(BadInput, match="line 3: it is not JSON"):
        read('{"a": 1}\n\n{"a": \n', "a.jsonl")
    with pytest.raises(BadInput, match="is not JSON"):
        read('[{"a": 1}, {"a": 2}', "a.json")


def test_parquet_keeps_its_types(read):
    at = pa.array([datetime(2024, 1, 1, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo"))
    columns = {"f": [1.0], "d": [Decimal("0E-8")], "s": ["1"], "at": at, "l": [[1]], "b": [b"\xff"]}
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    assert read(file.getvalue(), "a.parquet") == {
        "f": ["double", "1"],
        "d": ["numeric", "0.00000000"],
        "s": ["character", "1"],
        "at": ["timestamp", "2024-01-01 00:00:00.000000+00"],
        "l": ["character", "[1]"],
        "b": ["character", "ff"],
    }


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('a1.,;\t"\r\n {}[]:/-é', max_size=30), st.sampled_from(["a.csv", "a.json", "a"]))
def test_any_text_is_read_or_gets_a_message(read, text, name):
    try:
        columns = read(text, name)
    except BadInput as error:
        assert str(error).startswith(name)
    else:
        assert len({len(values) for values in columns.values()}) <= 1
