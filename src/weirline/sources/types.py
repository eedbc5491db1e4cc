"""Redshift's types for loaded columns: the one that some values get, and how one widens."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from weirline.sources.column_profile import MAX_TEXT_BYTES, Extent
from weirline.sources.notations import NAIVE, UTC

MAX_DIGITS = 38
# More places than this are a float's noise, and products of such decimals overflow.
MAX_SCALE = 12
_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
_KINDS = {
    **dict.fromkeys((*_BITS, "numeric", "real", "double precision"), "number"),
    **dict.fromkeys(("date", "timestamp without time zone"), "time"),
    "timestamp with time zone": "zoned",
    "boolean": "boolean",
}


@dataclass(frozen=True)
class Type:
    name: str  # as information_schema spells it
    size: int = 0  # bytes of text, or a decimal's digits
    scale: int = 0

    @property
    def kind(self) -> str:
        """A type of any other kind, such as SUPER or TIME, is given the text to read."""
        return _KINDS.get(self.name, "text")

    @property
    def is_integer(self) -> bool:
        return self.name in _BITS

    @property
    def limit(self) -> int:
        """The first whole number that is too large for this type of integer."""
        return 1 << (_BITS[self.name] - 1)

    @property
    def is_character(self) -> bool:
        return self.name in ("character varying", "character", "text")

    def __str__(self) -> str:
        if self.name == "numeric":
            return f"numeric({self.size}, {self.scale})"
        return f"{self.name}({self.size})" if self.size else self.name

    def write(self, column: pa.Array) -> pa.Array:
        """Values in Redshift's form, as COPY takes them for this type."""
        if self.is_integer and b"." in (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
            return pc.replace_substring_regex(column, r"\.0+$", "")
        if self == DOUBLE:
            text = column.cast(pa.float64()).cast(pa.string())
            return pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
        if self == TIMESTAMP:
            return pc.replace_substring(column, "T", " ")
        if self == TIMESTAMPTZ:
            utc = column.cast(UTC).cast(NAIVE).cast(pa.string())
            return pc.binary_join_element_wise(utc, "+00", "")
        return column

    def as_text(self, column: pa.Array) -> pa.Array:
        """What `write` gave, as the warehouse spells it once the column is made text."""
        if self.name == "numeric":
            spelt = [one and f"{Decimal(one):z.{self.scale}f}" for one in column.to_pylist()]
            return pa.array(spelt, pa.string())
        if self == TIMESTAMP:
            column = column.cast(NAIVE).cast(pa.string())
        if self in (TIMESTAMP, TIMESTAMPTZ):
            return pc.replace_substring_regex(column, r"(?:(\.\d*[1-9])|\.)0*(\+00|)$", r"\1\2")
        return column

    def comparable(self, column: pa.Array) -> pa.Array:
        """What `write` gave, such that values are the same only if the warehouse takes them so."""
        if self.name == "numeric":
            return column.cast(pa.decimal128(MAX_DIGITS, self.scale))
        if self.kind == "time":
            return column.cast(NAIVE)
        if self.name == "character varying":  # Redshift compares text without its trailing spaces
            return pc.ascii_rtrim(column, " ")
        return column.cast(pa.int64()) if self.is_integer else column


# The widest, since a VARCHAR that a view reads cannot be altered. Storage does not depend on it.
TEXT = Type("character varying", MAX_TEXT_BYTES)
UNKNOWN = Type("character varying", 1)  # a column that has had no value yet
BIGINT, DOUBLE = Type("bigint"), Type("double precision")
DATE, TIMESTAMP = Type("date"), Type("timestamp without time zone")
TIMESTAMPTZ, BOOLEAN = Type("timestamp with time zone"), Type("boolean")


def holding(kind: str, extents: Sequence[Extent], old: Type | None, floats: bool) -> Type | None:
    """A type for these values, and for those of `old` if it is given. None if there is none."""
    if kind == "time":
        timed = any(extent.length > len("2000-01-01") for extent in extents)
        return TIMESTAMP if timed or old == TIMESTAMP else DATE
    if kind != "number":
        return BOOLEAN if kind == "boolean" else TIMESTAMPTZ
    digits, scale, needed, bits = (
        max(getattr(extent, measure) for extent in extents)
        for measure in ("digits", "scale", "needed", "bits")
    )
    finite = all(extent.finite for extent in extents)
    double = None if any(extent.inexact for extent in extents) else DOUBLE
    if old is None:
        if double and (floats or not finite or scale > MAX_SCALE or digits + scale > MAX_DIGITS):
            return double
        if finite and not scale and bits <= _BITS["bigint"]:
            return BIGINT
        return _decimal(digits, scale) if finite else None
    if old.name in ("real", "double precision"):
        return old if double and digits + needed <= 6 else double
    if not finite:
        return None
    if old.is_integer and not needed and bits <= _BITS["bigint"]:
        return old if bits <= _BITS[old.name] else BIGINT
    if old.name == "numeric" and needed <= old.scale and digits <= old.size - old.scale:
        return old
    # Zeros at the end may earn places, but only a few, since each costs one before the point.
    places = max(needed, min(scale, MAX_SCALE)) if needed > old.scale else old.scale
    return _decimal(digits, places)


def _decimal(digits: int, scale: int) -> Type | None:
    return Type("numeric", MAX_DIGITS, scale) if digits + scale <= MAX_DIGITS > scale else None
