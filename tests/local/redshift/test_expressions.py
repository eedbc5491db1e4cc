"""Redshift's functions, casts and result types, through the real driver to the real server."""

import hashlib
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
import redshift_connector
from hypothesis import given, settings
from hypothesis import strategies as st

from weirline.warehouse.connect import message


@pytest.fixture(scope="module")
def db(module_warehouse):
    module_warehouse.query(
        "create table t (id int, big bigint, name varchar(8), digits varchar(8), ok boolean, "
        "price decimal(8, 2), at timestamp)"
    )
    module_warehouse.query(
        "insert into t values (7, 7, null, '10', true, 10.00, '2026-03-04 05:06:07.891234'), "
        "(8, 8, 'b', '9', false, 0.05, '2026-03-06')"
    )
    return module_warehouse


def error_of(db, sql):
    with pytest.raises(redshift_connector.Error) as caught:
        db.query(sql)
    return message(caught.value)


# Of the first row.
VALUES = {
    # Implicit casts
    "md5(id)": hashlib.md5(b"7").hexdigest(),
    "left(at, 10)": "2026-03-04",
    "at like '2026-03%'": True,
    "id || big || '-' || price || ok": "77-10.00true",
    "quote_literal(id)": "'7'",
    "coalesce(name, id)": "7",
    "nvl(null, id + 1, name)": "8",
    "case when id = 8 then name when ok then case when ok then id end else digits end": "7",
    "decode(id, 7, at::date, digits)": "2026-03-04",
    "case when 1 then 'y' end": "y",
    "ok = 1 and ok <> 0::bigint": True,
    "ok::bigint + 1": 2,
    "digits < id": True,
    "digits > 9.5": True,
    "digits in (9, 10)": True,
    "digits * 2": 20,
    "round(digits, -1) + abs(digits) + round(price, big)": 30,
    "(select sum(digits) from t)": 19,
    "big + date 'epoch' + digits * interval '1 day'": datetime(1970, 1, 18),
    "name + digits": None,
    "substring('abcdefghij', big, 2)": "gh",
    "substring(at from big - 1 for 2::smallint)": "03",
    "right('abc', big - 6)": "c",
    "date_trunc('year', '2026-03-04'::varchar)": datetime(2026, 1, 1),
    "trunc(at - 1)": date(2026, 3, 3),
    "trunc(at + '2 days')": date(2026, 3, 6),
    "at::date + big": date(2026, 3, 11),
    "try_cast(digits as int)": 10,
    "try_cast('x' as int)": None,
    "try_cast('2026-02-30' as date)": None,
    "try_cast(1234 as decimal(3, 1))": None,
    "try_cast('éé' as varchar(3))": "é",
    "'比特币'::varchar(8)": "比特",
    "cast(12345 as varchar(3))": "123",
    "set_config('query_group', 'etl', true)": "etl",
    # Result types
    "floor(id) / 2": 3,
    "power(2.0, 2)::text": "4",
    "(2.0 / 3)::text": "0.666666666666",
    "(2 / 3.0)::text": "0.6666",
    "(price / 3::decimal(8, 2))::text": "3.333333333",
    "('é' || -price * 2 / 3::smallint / 1.0)": "é-6.6666666600",
    "(select sum(big) / count(*) from t)": 7,
    "(select avg(price) from t)": Decimal("5.02"),
    "(select avg(price) / sum(price) from t)": Decimal("0.4995"),
    "(select pg_typeof(stddev(id))::text from t)": "double precision",
    "(select median(at::date) from t)": date(2026, 3, 5),
    # Dates
    "dateadd(year, 1, '2024-02-29 10:00')": datetime(2025, 3, 1, 10),
    "dateadd(hour, 3, time '22:30')": time(1, 30),
    "datediff(hour, timetz '10:00+02', timetz '10:00+00')": 2,
    "date_part(ms, at)": 891,
    "extract(decade from at)": 203,
    "extract(hour from at::date)": 0,
    "next_day(at, 'wed')": date(2026, 3, 11),
    "next_day('2026-03-04', 'Th')": date(2026, 3, 5),
    "date_part_year(at)": 2026,
    "months_between('2026-02-16 12:00', '2026-01-01')": 1.5,
    "to_date('2026-02-30', 'YYYY-MM-DD')": date(2026, 3, 2),
    "to_timestamp('20260304 25', 'YYYYMMDD HH24')": datetime(2026, 3, 5, 1, tzinfo=UTC),
    # Text and bytes
    "strtol(' -0xFF', 16)": -255,
    "strtol('7fffffffffffffff', 16)": 2**63 - 1,
    "strtol('z1', 36)": 1261,
    "strtol(left(md5('a'), 15), 16)": 0x0CC175B9C0F1B6A,
    "-strtol(left(md5('b'), 8), 16)": -0x92EB5FFE,
    "strtol(left(md5(null::text), 15), 16)": None,
    "octetindex('b', 'éb')": 3,
    "soundex('Ashcraft') || soundex('Tymczak') || soundex('Pfister')": "A261T522P236",
    "difference('Robert', 'Rupert')": 4,
    "regexp_substr('a=1 B=2', 'b=([0-9])', 1, 1, 'ie')": "2",
    "regexp_substr('ab', 'b', 0, 1, 'e')": "b",
    "regexp_substr('ab', 'b', 1, 2)": "",
    "regexp_instr('a=1', 'a=(.)', 1, 1, 0, 'e')": 3,
    r"regexp_count('an ant An', '\\ban\\b', 1, 'ip')": 2,
    "regexp_replace('aAa', '(a)', '<$1>', 2, 'i')": "a<A><a>",
    r"'a b' ~ '\\bb' and 'a B' ~* '\\bb'": True,
    "crc32('123456789')": "e3069283",
    "fnv_hash('a')": 0xAF63DC4C8601EC8C - 2**64,
    "fnv_hash('b', fnv_hash('a')) = fnv_hash('ab')": True,
    "fnv_hash(25185::smallint) = fnv_hash('ab')": True,
    "from_varbyte(to_varbyte('101', 'binary'), 'hex')": "05",
    "from_varbyte(from_hex('5'), 'binary')": "00000101",
    "getbit(from_hex('0100'), 8)": 1,
    "'é'::varbyte::varchar": "é",
    # JSON as text
    """json_extract_path_text('{"a": {"b": [1, 2]}}', 'a')""": '{"b":[1,2]}',
    "json_extract_path_text('{}', 'a')": None,
    "json_extract_path_text('{', 'a', true)": None,
    "json_extract_array_element_text('[1]', -1, false)": "",
    "json_array_length('[', true)": None,
    "is_valid_json('[1]')": False,
    "is_valid_json_array('[1]') and can_json_parse('1')": True,
}


@pytest.mark.parametrize("expression", VALUES)
def test_an_expression_has_redshifts_value(db, expression):
    assert db.query(f"select {expression} from t where id = 7") == [(VALUES[expression],)]


REJECTED = {
    "select coalesce(id, at) from t": "cannot be matched",
    "select coalesce(digits, ok) from t": "cannot be matched",
    "select at + at from t": "operator does not exist",
    "select at + 1.5 from t": "operator does not exist",
    "select digits + 1 from t": "the laptop's warehouse does not",
    "select try_cast(ok as timestamp) from t": "cannot cast",
    "select sum(9223372036854775807) from t": "out of range",
    "select price / 0 from t": "division by zero",
    "select strtol('12', 2)": "not valid",
    "select strtol(left(md5('b'), 16), 16)": "out of range",
    "select to_date('20260230', 'YYYYMMDD', true)": "out of range",
    "select next_day(at, 'someday') from t": "not a day of the week",
    "select regexp_replace('a', 'a', 'b', 'g')": "integer",
    "select json_array_length('[', false)": "invalid input",
    "select murmur3_32_hash(id) from t": "the laptop's warehouse does not",
    "select fnv_hash(price) from t": "the laptop's warehouse does not",
}


@pytest.mark.parametrize("sql", REJECTED)
def test_what_cannot_have_redshifts_value_is_an_error(db, sql):
    assert REJECTED[sql] in error_of(db, sql)


def test_a_column_with_no_alias_has_redshifts_name(db):
    calls = "dateadd(d, 1, at), extract(y from at), listagg(id) within group (order by id) over ()"
    sql = f"select date_add, date_part, listagg from (select {calls} from t) order by 1 limit 1"
    assert db.query(sql) == [(datetime(2026, 3, 5, 5, 6, 7, 891234), 2026, "78")]


def test_text_is_stored_in_columns_of_other_types(db):
    db.query("create table typed (n int, day date, ok boolean)")
    db.query("insert into typed select digits, left(at, 10), big from t where id = 7")
    assert db.query("select * from typed") == [(10, date(2026, 3, 4), True)]


def test_a_decimal_keeps_its_size_through_views_and_tables(db):
    db.query("create view totals as select sum(price) as total, max(price) / 3 as third from t")
    db.query("create table kept as select total, third, 1.5 as b from totals union select 1, 1, 22")
    assert db.query(
        "select numeric_precision, numeric_scale from svv_columns where table_name = 'kept' "
        "order by ordinal_position"
    ) == [(38, 2), (23, 13), (11, 1)]
    for relation in ("totals", "kept"):
        sql = f"with c as (select * from {relation}) select max(total) / 7.000 from c"
        assert db.query(sql) == [(Decimal("1.4357"),)]


def test_farmhash_is_the_standard_one_in_each_range_of_lengths(db):
    known = {0: -7286425919675154353, 3: 3091163115821544028, 7: -3384345882528361937}
    known |= {16: 3320895591121647644, 32: -5545167349709743099, 64: 6916188127298655160}
    for length, expected in (known | {130: -3124186466884454930}).items():
        assert db.query(f"select farmfingerprint64(repeat('x', {length}))") == [(expected,)]


@settings(max_examples=25)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=130))
def test_sha1_is_the_standard_one(db, text):
    assert db.query("select func_sha1(%s)", text) == [(hashlib.sha1(text.encode()).hexdigest(),)]
