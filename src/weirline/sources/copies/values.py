"""The values that Redshift cannot hold. What becomes of each is noted in its row."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from weirline.sources.copies.columns import MAX_BINARY_BYTES, SUPER, VARBYTE
from weirline.sources.copies.server import MAX_JSON_BYTES
from weirline.sources.types import DATE, DOUBLE, MAX_DIGITS, TEXT, TIMESTAMP, Type

MAX_DEPTH = 400  # SUPER takes 1,000 levels, but Python's parser fewer
_MAX_NOTES = 90  # for a row, each of up to 700 bytes
Change = tuple[str | None, str | None]  # a value as it is stored, and why if that is another
Notes = dict[int, dict[str, str]]  # by row, and then by column
_LONG_NUMBER = r"[\d.]{39}|\d[eE]"
_UNHELD_CHARACTER = re.compile("[\0\ud800-\udfff]")


def held(
    name: str, values: pa.Array, type: Type, notes: Notes, is_checked: bool = False
) -> pa.Array:
    """`is_checked` says that the source holds only JSON that is valid and repeats no name."""
    if values.null_count == len(values):
        return values
    if type.is_character:
        is_plain = _longest(values) <= type.size and b"\0" not in _bytes(values)
        return values if is_plain else _each(name, values, lambda text: _text(text, type), notes)
    if type == SUPER:
        is_plain = is_checked and _longest(values) <= 2 * MAX_DEPTH
        is_plain = (
            is_plain and not pc.match_substring_regex(values, rf"{_LONG_NUMBER}|\\u").true_count
        )
        return values if is_plain else _each(name, values, _document, notes)
    if type == VARBYTE:
        return _each(name, values, _binary, notes)
    if type.kind in ("time", "zoned") and not _are_dates(values):
        return _each(name, values, _date, notes)
    if type.name == "numeric" and b"N" in _bytes(values):
        return _each(
            name, values, lambda text: (None, text) if text == "NaN" else (text, None), notes
        )
    return values


def carried(name: str, values: pa.Array, old: Type, new: Type, notes: Notes) -> pa.Array:
    """The values of rows that the source has deleted, in a column whose type has since changed."""
    if old == new or (old, new) == (DATE, TIMESTAMP) or (old.name, new) == ("real", DOUBLE):
        return values
    if new.is_character or (new == SUPER and old.is_character):
        return held(name, values, new, notes)

    def number(text: str) -> Change:
        if old.kind != "number" or not (value := Decimal(text)).is_finite():
            return None, text
        if new == DOUBLE and Decimal(repr(float(value))) == value:
            return text, None
        text = f"{value:f}"
        places = len(text.partition(".")[2].rstrip("0"))
        if (
            new.name == "numeric"
            and places <= new.scale
            and value.adjusted() < new.size - new.scale
        ):
            return text, None
        if new.is_integer and not places and -new.limit <= value < new.limit:
            return str(int(value)), None
        return None, text

    return _each(name, values, number, notes)


def as_column(notes: Notes, size: int) -> pa.Array:
    if not notes:
        return pa.nulls(size, pa.string())
    return pa.array([_noted(notes.get(row)) for row in range(size)], pa.string())


def _noted(columns: Mapping[str, str] | None) -> str | None:
    """If there are too many to tell of, the first stand for all."""
    told = dict(islice(columns.items(), _MAX_NOTES)) if columns else None
    return (
        json.dumps({name: why[:100] for name, why in told.items()}, ensure_ascii=False)
        if told
        else None
    )


def _each(name: str, values: pa.Array, change: Callable[[str], Change], notes: Notes) -> pa.Array:
    stored = values.to_pylist()
    for row, text in enumerate(stored):
        if text is not None:
            stored[row], why = change(text)
            if why:
                notes.setdefault(row, {})[name] = why
    return pa.array(stored, pa.string())


def _longest(values: pa.Array) -> int:
    return int(pc.max(pc.binary_length(values)).as_py())


def _bytes(values: pa.Array) -> bytes:
    return bytes(values.buffers()[2] or b"")


def _text(text: str, type: Type) -> Change:
    data = text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode()
    whys = ["NUL or half a character replaced"] * ("\0" in text) + [f"cut to {type.size} bytes"] * (
        len(data) > type.size
    )
    return data[: type.size].decode(errors="ignore"), " and ".join(whys)


def _binary(hexadecimal: str) -> Change:
    fits = len(hexadecimal) <= 2 * MAX_BINARY_BYTES
    return (hexadecimal, None) if fits else (None, f"over {MAX_BINARY_BYTES} bytes")


def _are_dates(values: pa.Array) -> bool:
    try:
        first = pc.min(pc.utf8_slice_codeunits(values, 0, 10).cast(pa.date32()).cast(pa.int32()))
    except pa.ArrowInvalid:
        return False
    return first.as_py() >= (date.min - date(1970, 1, 1)).days and b"BC" not in _bytes(values)


def _date(text: str) -> Change:
    try:
        date.fromisoformat(text.partition(" ")[0])
    except ValueError:
        return None, text
    return (None, text) if text.endswith("BC") else (text, None)


def _document(text: str) -> Change:
    """One that SUPER would refuse or round is kept as a string, if that fits."""
    size = len(text.encode())
    try:
        if size > MAX_JSON_BYTES:
            raise ValueError(f"JSON of over {MAX_JSON_BYTES} bytes")
        _check(_DECODER.decode(text), 0)
    except (json.JSONDecodeError, RecursionError, ArithmeticError):
        why = "JSON that cannot be read"
    except ValueError as error:
        why = str(error)
    else:
        return text, None
    if size <= TEXT.size and "\0" not in text:
        return json.dumps(text, ensure_ascii=False), f"{why}, kept as a string"
    return None, why


def _check(value: Any, depth: int) -> None:
    if isinstance(value, list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for each in value:
            _check(each, depth + 1)
    elif isinstance(value, str) and (
        _UNHELD_CHARACTER.search(value) or len(value.encode()) > TEXT.size
    ):
        raise ValueError("JSON with a NUL, half a character or a long string")


def _members(pairs: list[tuple[str, Any]]) -> list[Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("JSON that repeats a name")
    return [each for pair in pairs for each in pair]


def _number(text: str) -> None:
    """SUPER has decimals of 38 digits, and doubles."""
    is_decimal = len(text.lstrip("-").replace(".", "")) <= MAX_DIGITS and "e" not in text.lower()
    if not is_decimal and Decimal(text) != Decimal(repr(float(text))):
        raise ValueError("JSON with a number that would be rounded")


def _constant(text: str) -> None:
    raise json.JSONDecodeError(text, "", 0)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_members, parse_float=_number, parse_int=_number, parse_constant=_constant
)
