"""COPY's conversions of single fields: nulls, blanks, lengths, decimals and times."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import ROUND_DOWN, Context, Decimal, InvalidOperation
from functools import partial

from weirline.local.redshift.dialect.copy import Column, Transfer
from weirline.local.redshift.dialect.tokens import Refused

# Decoded UTF-8 never holds a lone surrogate, so these cannot be mistaken for data.
NULL, INVALID = "\ud800", "\ud803"

_CUT = Context(prec=1000, rounding=ROUND_DOWN)
_EPOCHS = {"epochsecs": 1_000_000, "epochmillisecs": 1000}
_DIRECTIVES = {"YYYY": "%Y", "YY": "%y", "MON": "%b", "MM": "%m", "DD": "%d", "HH24": "%H"}
_DIRECTIVES |= {"HH12": "%I", "HH": "%H", "MI": "%M", "SS": "%S", "AM": "%p", "PM": "%p"}
_DIRECTIVES |= {"OF": "%z", "%": "%%"}


def convert(
    rows: Iterator[list[str]], copy: Transfer, columns: Sequence[Column]
) -> Iterator[list[str]]:
    null = NULL if "json" in copy.options else copy.options.get("null", "\\N")
    # An empty field is an empty string in a column of text, and null in any other.
    empties = ["" if column.is_text and not copy.empty_is_null else NULL for column in columns]
    steps = [(i, step) for i, column in enumerate(columns) for step in _steps(copy, column)]
    for number, row in enumerate(rows, 1):
        if len(row) != len(columns):
            problem = "Extra column(s) found" if len(row) > len(columns) else "Delimiter not found"
            raise Refused(f"{problem}: row {number} has {len(row)} fields, not {len(columns)}")
        if "" in row or null in row:
            pairs = zip(row, empties, strict=True)
            row = [NULL if field == null else field or empty for field, empty in pairs]
        for index, step in steps:
            if row[index] != NULL:
                try:
                    row[index] = step(row[index])
                except (ValueError, InvalidOperation, OverflowError):
                    column = columns[index]
                    raise Refused(
                        f"Invalid value {row[index]!r} for {column.name} in row {number}"
                    ) from None
        yield row


def time_format(copy: Transfer, column: Column) -> str:
    """The format in which this column is written, unless PostgreSQL can read it unaided."""
    option = {"date": "dateformat", "timestamp": "timeformat", "timestamptz": "timeformat"}
    given = copy.options.get(option.get(column.type, ""), "")
    return "" if given in ("auto", "YYYY-MM-DD", "YYYY-MM-DD HH:MI:SS") else given


def _steps(copy: Transfer, column: Column) -> Iterator[Callable[[str], str]]:
    options = copy.options
    if "blanksasnull" in options:
        yield lambda field: NULL if field.isspace() else field
    if column.is_text:
        if "acceptinvchars" in options:
            yield lambda field: field.replace(INVALID, options["acceptinvchars"] or "?")
        if "trimblanks" in options:
            yield str.rstrip
        if "truncatecolumns" in options and column.size:
            yield lambda field: field.encode()[: column.size].decode(errors="ignore")
    elif column.type == "bytea":
        yield lambda field: f"\\x{bytes.fromhex(field).hex()}"
    elif column.type == "numeric" and column.size and "roundec" not in options:
        unit = Decimal(1).scaleb(-column.scale)
        yield lambda field: str(_CUT.quantize(Decimal(field), unit))
    elif (written := time_format(copy, column)) in _EPOCHS:
        yield partial(_from_epoch, _EPOCHS[written])
    elif written:
        twelve = re.sub(r"HH(?!\d)(?=.*[AP]M)", "HH12", written.upper())
        pattern = re.sub("|".join(_DIRECTIVES), lambda found: _DIRECTIVES[found[0]], twelve)
        yield partial(_from_pattern, pattern, "acceptanydate" in options)


def _from_epoch(microseconds: int, field: str) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(microseconds=int(Decimal(field) * microseconds))}+00"


def _from_pattern(pattern: str, lenient: bool, field: str) -> str:
    if re.search(r":\d\d\.\d", field):
        pattern = pattern.replace("%S", "%S.%f")
    try:
        return str(datetime.strptime(field.strip(), pattern))
    except ValueError:
        if lenient:
            return NULL
        raise
