"""Each type of a source, with values as they are written there and as the copy must have them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf


@dataclass(frozen=True)
class Value:
    sql: str
    held: object
    is_altered: bool = False


@dataclass(frozen=True)
class Json:
    value: object


NULL = Value("null", None)


def numbers(*texts, held=Decimal):
    return [Value(f"'{text}'", held(text)) for text in texts]


def texts(*each):
    return [Value("'" + text.replace("'", "''") + "'", text) for text in each]


def lost(*sql):
    return [Value(each, None, True) for each in sql]


WORDS = texts(
    "", " ", "a ", "A", 'say "hi", twice', "it's", "two\nlines\r\n", "\\.", "\\N", "NULL", "é😀"
)
LONG = [Value("repeat('é', 40000)", "é" * 32767, True), Value("repeat('x', 65535)", "x" * 65535)]
DOCUMENTS = [
    Value(
        """'{"a": [1, 2.50, null], "B": {"c": "d,\\"e"}}'""",
        Json({"a": [1, 2.5, None], "B": {"c": 'd,"e'}}),
    ),
    Value("""'""'""", Json("")),
    Value("'[]'", Json([])),
    Value(f"'[{'7' * 40}]'", Json(f"[{'7' * 40}]"), True),
    *lost(f"""'"{"x" * 70_000}"'"""),
]
SLOPPY = [
    Value(f"'[1e{'9' * 22}]'", Json(f"[1e{'9' * 22}]"), True),
    Value("""'{"a":1,"a":2}'""", Json('{"a":1,"a":2}'), True),
    Value(r"""'["\u0000"]'""", Json(r'["\u0000"]'), True),
]
DAYS = [Value("'2024-02-29'", date(2024, 2, 29)), Value("'9999-12-31'", date.max)]
MOMENTS = [
    Value("'2024-03-31 02:30:00.000001'", datetime(2024, 3, 31, 2, 30, 0, 1)),
    Value("'1000-01-01 00:00:00'", datetime(1000, 1, 1)),
]
ZONED = [Value("'2024-01-01 05:45:00.5'", datetime(2024, 1, 1, 0, 0, 0, 500_000, UTC))]
DOUBLES = numbers("0.1", "0.30000000000000004", "-1.7976931348623157e308", "5e-300", held=float)
WIDE = "9" * 30 + "." + "1" * 20

BOTH = {
    "smallint": numbers("-32768", "0", "32767", held=int),
    "int": numbers("-2147483648", "1", "-1", "7", "2147483647", held=int),
    "bigint": numbers("-9223372036854775808", "1", "4294967296", "9223372036854775807", held=int),
    "numeric(38, 18)": numbers("1.5", "-1.5", "9" * 20 + "." + "9" * 18, "0." + "0" * 17 + "1"),
    "numeric(50, 20)": [Value(WIDE, WIDE)],
    "varchar(20)": [*WORDS, *texts("😀" * 20)],
    "char(5)": texts("ab", "abcde"),
}
POSTGRES = BOTH | {
    "numeric": numbers("1.10", "1.1", "-1.1", "NaN", "1" + "0" * 60, held=str),
    "numeric(5, 2)": [*numbers("999.99"), *lost("'NaN'")],
    "numeric(3, -2)": numbers("12300"),
    "money": numbers("12.34", "-92233720368547758.08"),
    "real": numbers("0.1", "1.2345679", "-inf", held=float),
    "double precision": [*DOUBLES, Value("'Infinity'", inf)],
    "boolean": [Value("true", True), Value("false", False)],
    "text": [*WORDS, *LONG],
    "bytea": [
        Value(r"'\x00ff0a'", b"\0\xff\n"),
        Value("''", b""),
        *lost("repeat('x', 1000001)::bytea"),
    ],
    "date": [
        *DAYS,
        Value("'0001-01-01'", date.min),
        *lost("'infinity'", "'0044-03-15 BC'", "'12345-01-01'"),
    ],
    "timestamp": [*MOMENTS, *lost("'-infinity'")],
    "timestamptz": [*ZONED, *lost("'infinity'")],
    "time": [Value("'23:59:59.999999'", time.max)],
    "timetz": [Value("'12:00+02'", "12:00:00+02")],
    "interval": [Value("'1 month 2 days 3 s'", "P1M2DT3S")],
    "uuid": texts("0a1b2c3d-0000-4000-8000-00000000abcd"),
    "jsonb": DOCUMENTS,
    "json": DOCUMENTS + SLOPPY,
    "int[]": [Value("'{{1,2},{3,null}}'", Json([[1, 2], [3, None]]))],
    "inet": texts("10.0.0.1", "10.0.0.0/8"),
    "bit(3)": texts("101"),
    "int4range": texts("[1,5)"),
    "mood": texts("sad", "ok"),
    "positive": numbers("1.25"),
    "pair": [Value("row(1, 'b')", Json({"a": 1, "b": "b"}))],
}
MYSQL = BOTH | {
    "tinyint(1)": numbers("0", "1", "2", held=int),
    "int(6) unsigned zerofill": numbers("42", "4294967295", held=int),
    "bigint unsigned": numbers("18446744073709551615"),
    "bit(64)": [Value("b'101'", Decimal(5)), Value("~0", Decimal(2**64 - 1))],
    "year": numbers("2024", held=int),
    "float": numbers("0.1", "1.2345679", "1.234568", held=float),
    "double": DOUBLES,
    "longtext": [*WORDS, *LONG, Value("concat('a', char(0))", "a\N{REPLACEMENT CHARACTER}", True)],
    "varchar(300)": [
        Value("convert(x'41eda0bd' using utf8mb4)", "A\N{REPLACEMENT CHARACTER}", True)
    ],
    "varchar(9) character set latin1": texts("café €"),
    "longblob": [Value("x'00ff0a'", b"\0\xff\n"), Value("''", b""), *lost("repeat('x', 1000001)")],
    "date": [*DAYS, *lost("'0000-00-00'", "'2024-00-10'", "'2023-02-30'")],
    "datetime(6)": [*MOMENTS, *lost("'0000-00-00 00:00:00'")],
    "timestamp(3) null": [*ZONED, *lost("'0000-00-00 00:00:00'")],
    "time": texts("-838:59:59", "12:00:00"),
    "json": DOCUMENTS + SLOPPY,
    "enum('sad', 'ok')": texts("sad", "ok"),
    "set('a', 'b')": texts("", "a,b"),
    "point": [
        Value("point(1.5, 2)", "POINT(1.5 2)"),
        Value("st_geomfromtext('POINT(1 2)', 4326)", "SRID=4326;POINT(1 2)"),
    ],
}
KINDS = {"postgres": POSTGRES, "mysql": MYSQL}
OWN_TYPES = {
    "postgres": [
        "create type mood as enum ('sad', 'ok')",
        "create domain positive as numeric(6, 2) check (value > 0)",
        "create type pair as (a int, b text)",
    ],
    "mysql": ["do 0"],
}
