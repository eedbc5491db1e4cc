"""Check that the rows beneath a header are all rows of its table, and that none is cut off."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from weirline.config import LoadOptions
from weirline.progress import several
from weirline.sources.formats import footer
from weirline.sources.formats.good_rows import AMOUNTS, GoodRows
from weirline.sources.formats.grid import Row, is_value, shape
from weirline.sources.notations import MISSING
from weirline.sources.rows import Unreadable, option

LONGEST_FOOTER = 500
_MISSING = pa.array(sorted(MISSING))


class BodyCheck:
    """Give it the rows in order, and then call `end`. Each raises Unreadable for a fault."""

    def __init__(self, header: Row, options: LoadOptions, separator: str = "") -> None:
        """In a file with no header, `header` is the first row."""
        self._header, self._options, self._separator = header, options, separator
        named = header.filled if options.header_line != 0 else []
        self._names = {header.cells[index].strip().lower() for index in named}
        self._good = GoodRows(range(named[0], named[-1] + 1) if named else range(len(header.cells)))
        self._width = 0  # of the first row
        self._has_full_row = False
        self._first: Row | None = None
        self._last: Row | None = None
        self._date_lengths: set[int] = set()  # of the dates that rows end with
        self._is_last_cut = False
        self._usual_signs: set[str] = set()  # those of a footer, that good rows have shown too
        # The rows since the first that may be a footer's, and why one of them can be no row.
        self._suspects: list[Row] = []
        self._fault = ""

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._first, self._last = self._first or row, row
            self._width = len(self._first.cells)
            self._fault = self._fault or self._fault_in(row)
            if not (self._fault or self._may_be_footer(row)):
                self._clear_suspects()
                self._learn(row)
            elif len(self._suspects) < LONGEST_FOOTER:
                self._suspects.append(row)
            else:
                self._clear_suspects()

    def may_hold_header(self, table: pa.Table) -> bool:
        """Whether rows that were read in bulk need a closer look, one by one."""
        names = [name for name in self._header.cells if name] if self._names else []
        spelt = [how(name) for name in names for how in (str, str.lower, str.upper, str.title)]
        spellings = pa.array([*spelt, *(f"\ufeff{name}" for name in names)], pa.string())
        first = table.column(min(self._good.named.start, table.num_columns - 1))
        if pc.any(pc.is_in(first, spellings)).as_py():
            return True
        # Another table's header has words where this one has had only numbers or dates.
        rows = table
        typed = [n for n, held in self._good.shapes.items() if held <= {*AMOUNTS, "date"}]
        for index in (index for index in typed[:2] if index < table.num_columns):
            rows = rows.filter(pc.greater_equal(rows.column(index), "A"))
            rows = rows.filter(pc.invert(pc.is_in(pc.utf8_lower(rows.column(index)), _MISSING)))
        return rows is not table and len(rows) > 0

    def pass_over(self, count: int) -> None:
        """Rows that were read in bulk, and that each have as many cells as the first."""
        self._clear_suspects()
        self._good.count += count
        self._has_full_row |= self._width >= self._good.named.stop

    def end(self, is_ended: bool) -> None:
        """`is_ended`: a line end follows the last row."""
        last = self._last
        if self._suspects:
            first, count = self._suspects[0], len(self._suspects)
            leave_out = option("footer_rows", count + (self._options.footer_rows or 0))
            if self._fault and not self._good.count:
                lacks_name = self._width > len(self._header.cells)
                raise Unreadable(self._fault + " If the header lacks a name, add it." * lacks_name)
            if self._fault:
                raise Unreadable(
                    f"{self._fault} If a footer starts on line {first.line}, remove it, or leave "
                    f"it out with {leave_out}."
                )
            is_total = footer.is_total(first, self._good)
            what = "total would count every row twice" if is_total else "is a footer"
            raise Unreadable(
                f"line {first.line}: this {what}. Remove it, or leave it out with {leave_out}. "
                "0 says that it is a row."
            )
        if (top := self._first) and self._is_leading_total(top):
            raise Unreadable(
                f"line {top.line}: this total would count every row twice. Remove it, or say that "
                f"it is a row with {option('footer_rows', 0)}."
            )
        if last and not is_ended and self._may_guess and self._is_last_cut:
            raise Unreadable(
                f"line {last.line}: the file is cut off here. If the row is whole, end its line, "
                f"or say so with {option('footer_rows', 0)}."
            )
        if last and not self._has_full_row and self._options.header_line is None:
            raise Unreadable(
                f"line {self._header.line}: no row has as many cells as this header. If it is "
                f"right, say so with {option('header_line', self._header.line)}."
            )

    def _fault_in(self, row: Row) -> str:
        """Why a row cannot belong to the table."""
        size, width = len(row.cells), len(self._header.cells)
        if self._may_guess and self._is_header(row):
            return f"line {row.line}: the header comes again. Give each table its own file."
        if self._may_guess and row is self._first and all(map(_is_rule, row.cells)):
            return f"line {row.line}: these dashes are no row. Remove them."
        # Some programs end every row with a separator, but not the header.
        is_too_long = max(size, self._width) > width and (
            size != self._width or row.filled[-1] >= width
        )
        # Where spaces line the columns up, nothing shows which cell a row lacks.
        is_short = self._may_guess and self._good.is_short(row)
        is_shifted = is_short and (self._separator == " " or self._good.misfits(row))
        if is_too_long or is_shifted:
            first = f" and the first row {self._width}" if self._width > width >= size else ""
            cells = several(size, "cell")
            fault = f"line {row.line}: it has {cells}, and the header has {width}{first}."
            if is_shifted:
                fault += f" If it only lacks its last, say so with {option('footer_rows', 0)}."
            if self._separator:
                return f"{fault} Put a cell that holds {self._separator!r} or a line end in quotes."
            return f"{fault} Give each column a name."
        if self._may_guess and self._is_another_header(row):
            return f"line {row.line}: another table or a note starts here."
        return ""

    @property
    def _may_guess(self) -> bool:
        return self._options.footer_rows is None

    def _is_leading_total(self, row: Row) -> bool:
        is_usual = footer.signs(row, self._good) & self._usual_signs - footer.wording(row)
        return self._may_guess and not is_usual and footer.is_total_of_the_rest(row, self._good)

    def _is_header(self, row: Row) -> bool:
        """Files that are joined may differ in their columns' order, and in a byte order mark."""
        if row.first.strip('\ufeff"').lower() not in self._names or len(self._names) < 2:
            return False
        return {row.cells[n].strip('\ufeff" ').lower() for n in row.filled} == self._names

    def _is_another_header(self, row: Row) -> bool:
        if any(map(is_value, row.cells)) or len(row.filled) < 2:
            return False
        misfits = len(self._good.misfits(row))
        after_gap = any(one.after_gap for one in (*self._suspects, row))  # and perhaps a title
        return bool(misfits and after_gap) or (misfits > 1 and self._good.count > 2)

    def _may_be_footer(self, row: Row) -> bool:
        if not self._may_guess or not self._good.count:
            return False
        goes_on = self._suspects and self._good.is_sparse(row)
        return bool(goes_on or footer.signs(row, self._good) - self._usual_signs)

    def _clear_suspects(self) -> None:
        """Good rows follow, so what went before them was no footer."""
        if self._fault:
            raise Unreadable(self._fault)
        for row in self._suspects:
            self._usual_signs |= footer.signs(row, self._good)
            self._learn(row)
        self._suspects.clear()

    def _learn(self, row: Row) -> None:
        self._has_full_row |= not self._good.is_short(row)
        self._is_last_cut = self._ends_oddly(row) or self._good.is_short(row)
        self._good.learn(row)
        if row.after_gap:
            self._usual_signs.add(footer.GAP)
        if self._good.are_all_studied:
            self._usual_signs |= footer.wording(row)

    def _ends_oddly(self, row: Row) -> bool:
        """Part of a date or of "true" is unlike the rest of its column, as is 2024-01-1."""
        held, cell = self._good.shapes.get(len(row.cells) - 1), row.cells[-1]
        is_shorter = False
        if cell[4:5] == "-" and shape(cell) == "date":
            is_shorter = len(self._date_lengths) == 1 and len(cell) < min(self._date_lengths)
            self._date_lengths.add(len(cell))
        return is_shorter or (held in ({"date"}, {"boolean"}) and shape(cell) not in (None, *held))


def _is_rule(cell: str) -> bool:
    return len(cell.strip()) > 1 and not cell.strip("-= ")
