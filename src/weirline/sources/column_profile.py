"""What one file's column holds: which notations fit all of its values, and how large those are."""

from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from weirline.sources.notations import COMMA, Misfit, Notation

KINDS = ("boolean", "number", "time", "zoned")
MAX_TEXT_BYTES = 65_535
# An IP address, a version such as 2024.1.4, and a slot such as 2024-03-01 09:00-10:00.
_CODES = r"^(\d{1,3}(\.[12]\d\d){3}|\d{4}\.[1-9]\d?\.[1-9]?\d|[\d-]{10} \d\d:\d\d-\d\d:\d\d)$"


@dataclass
class Extent:
    """Of values in Redshift's form."""

    count: int = 0
    length: int = 0
    digits: int = 0  # before the point
    scale: int = 0  # digits after it, as written
    needed: int = 0  # the same, without the zeros at the end
    bits: int = 16  # of the smallest integer that holds them
    finite: bool = True
    inexact: bool = False  # a double would round one
    parsed: bool = False  # one was written otherwise

    def add(self, column: pa.Array, kind: str) -> None:
        values = column.drop_null()
        if not values:
            return
        self.count += len(values)
        longest = _most(pc.binary_length(values))
        self.length = max(self.length, longest)
        if kind != "number":
            return
        self.inexact = self.inexact or (longest > 15 and _rounded(values))
        unsigned = pc.ascii_ltrim(values, "-")
        if pc.ascii_is_decimal(unsigned).false_count == 0:
            with suppress(pa.ArrowInvalid):
                low, high = pc.min_max(values.cast(pa.int64())).as_py().values()
                self.digits = max(self.digits, len(str(max(-low, high))))
                self.bits = max(self.bits, max(~low, high).bit_length() + 1)
                return
        self._add_decimals(unsigned)

    def _add_decimals(self, values: pa.Array) -> None:
        self.finite &= not pc.is_in(values, pa.array(["NaN", "Infinity"])).true_count
        rest = pc.ascii_ltrim(values, "0123456789")  # the point and what follows it
        after = pc.binary_length(rest)
        digits = _most(pc.subtract(pc.binary_length(pc.ascii_ltrim(values, "0")), after))
        self.digits = max(self.digits, digits)
        self.bits = max(self.bits, (10**digits).bit_length() + 1 if digits < 39 else 128)
        self.scale = max(self.scale, _most(after) - 1)
        self.needed = max(self.needed, _most(pc.binary_length(pc.ascii_rtrim(rest, "0"))) - 1)


@dataclass
class ColumnProfile:
    fits: dict[Notation, Extent]
    kinds: set[str] = field(default_factory=lambda: {*KINDS, "float"})  # that the format allows
    declared: bool = False  # the format has types
    count: int = 0
    longest: int = 0  # bytes
    has_empty: bool = False
    empty_texts: int = 0  # among its `count`
    are_codes: bool = False  # its first values only look like numbers or times
    has_sure_comma: bool = False  # as 1.234,5 and 0,05 have, which are no lists
    misfits: dict[str, Misfit] = field(default_factory=dict)  # by kind: the last to rule it out
    disputed: dict[str, Misfit] = field(default_factory=dict)  # what two notations read differently

    def declare(self, kinds: set[str] | None) -> None:
        if kinds is not None:
            self.kinds, self.declared = self.kinds & kinds, True

    def add(self, column: pa.Array, first_row: int) -> None:
        """Raise Misfit for a value that no column can hold."""
        if column.null_count == len(column):
            return
        if not self.count:
            first = column.drop_null()[:100]
            self.are_codes = not pc.match_substring_regex(first, _CODES).false_count
        self.count += len(column) - column.null_count
        lengths = pc.binary_length(column)
        shortest, longest = pc.min_max(lengths).as_py().values()
        self.longest, self.has_empty = max(self.longest, longest), self.has_empty or not shortest
        if not shortest:
            self.empty_texts += pc.equal(lengths, 0).true_count
        if longest > MAX_TEXT_BYTES or b"\0" in column.buffers()[2].to_pybytes():
            bad = pc.or_(pc.greater(lengths, MAX_TEXT_BYTES), pc.match_substring(column, "\0"))
            if (row := bad.index(True).as_py()) >= 0:
                raise Misfit(first_row + row, column[row].as_py())
        read: dict[str, pa.Array] = {}
        plain: set[str] = set()  # the patterns that all of these values match
        for notation, extent in list(self.fits.items()):
            try:
                converted = column if notation.plain in plain else notation.convert(column)
            except Misfit as misfit:
                del self.fits[notation]
                first, last = (column.drop_null()[index].as_py()[:400] for index in (0, -1))
                misfit.is_lone = bool(extent.count or notation.parse(first) or notation.parse(last))
                misfit.row += first_row
                earlier = self.misfits.get(notation.kind, misfit)
                self.misfits[notation.kind] = max(earlier, misfit, key=lambda one: one.row)
                continue
            extent.add(converted, notation.kind)
            if converted is column:
                plain.add(notation.plain)
            else:
                extent.parsed = True
                if notation is COMMA and not self.has_sure_comma:
                    found = pc.match_substring_regex(column, r"\d[^\d,]\d{3},\d|,0\d")
                    self.has_sure_comma = bool(found.true_count)
            other = read.setdefault(notation.kind, converted)
            if other is not converted and not other.equals(converted):
                row = pc.not_equal(other, converted).index(True).as_py()
                value = Misfit(first_row + row, column[row].as_py())
                self.disputed.setdefault(notation.kind, value)

    def notations(self, kind: str) -> list[Notation]:
        return [notation for notation in self.fits if notation.kind == kind]


def _most(numbers: pa.Array) -> int:
    return int(pc.max(numbers).as_py())


def _rounded(values: pa.Array) -> bool:
    """Whether a double does not give one back, when printed to as many digits."""
    values = values.filter(pc.greater(pc.binary_length(values), 15))
    if len(values) > 1 and _rounded(values[:1]):
        return True
    again = values.cast(pa.float64()).cast(pa.string())
    for text in values.filter(pc.not_equal(values, again)).to_pylist():
        digits = len(text.replace(".", "").strip("-0")) or 1
        if Decimal(f"{float(text):.{digits}g}") != Decimal(text):
            return True
    return False
