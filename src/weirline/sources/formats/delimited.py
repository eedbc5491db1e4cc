"""CSV and TSV. DuckDB finds the separator, and pyarrow reads the cells, all as text."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from weirline.progress import say
from weirline.sources.rows import Chunk, Rows, Unreadable, column_name, column_names

MAX_ROW_BYTES = 2 * 2**20
HEADER_WITHIN = 20  # rows
_NUMBER = re.compile(r"\s*-?\d[\d.,:/ -]*")
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum)\s*:?\s*", re.IGNORECASE)

csv.field_size_limit(MAX_ROW_BYTES)


@dataclass(frozen=True)
class CsvRow:
    line: int
    end: int  # in bytes
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    path: Path
    separator: str
    quoted: bool = True
    spaced: bool = False  # a space follows each separator

    def cells(self, lines: Iterator[str]) -> Any:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def records(self) -> Iterator[CsvRow]:
        """Slow, but it knows the lines: for the top of a file, and to place a fault."""
        line, end = 1, 0

        def lines() -> Iterator[str]:
            nonlocal end
            with self.path.open(encoding="utf-8", newline="") as file:
                while text := file.readline(MAX_ROW_BYTES):
                    end += len(text.encode())
                    yield text

        reader = self.cells(lines())
        try:
            for cells in reader:
                yield CsvRow(line, end, cells)
                line = reader.line_num + 1
        except csv.Error:
            raise Unreadable(
                f"line {line}: a cell's quotes are not closed, or text follows them. "
                'Inside quotes, write " as "".'
            ) from None

    def after(self, header: CsvRow) -> Iterator[CsvRow]:
        return (one for one in self.records() if one.line > header.line and one.filled)


def read(path: Path, name: str) -> Rows:
    layout = _layout(path)
    header = _header(list(islice(layout.records(), HEADER_WITHIN)))
    if header.line > 1:
        say(f"{name}: the header is on line {header.line}, and what is above it is left out.")
    return Rows(
        _chunks(layout, header),
        lambda row: f"line {next(islice(layout.after(header), row, None)).line}",
        layout.separator,
    )


def _layout(path: Path) -> Layout:
    with path.open(encoding="utf-8") as file:
        sample = file.read(2**16)
    told = re.match(r'"?sep=([\t -!#-~])"?\n', sample)  # as Excel takes it
    layout = Layout(path, told[1] if told else _sniff(path, sample))
    layout = replace(layout, spaced=_is_spaced(sample, layout.separator))
    # pyarrow forgives a stray quote by dropping it, or by taking the rest of the file as a cell.
    if not _quotes_pair(layout):
        if layout.separator == "\t":  # which many programs write with no quoting
            return replace(layout, quoted=False)
        deque(layout.records(), 0)
    return layout


def _sniff(path: Path, sample: str) -> str:
    lines = sample.split("\n")
    (head := path.with_suffix(".head")).write_text("\n".join(lines[:-1] or lines), "utf-8")
    try:
        ((separator,),) = (
            _sniffer()
            .cursor()
            .execute(
                "select delimiter from sniff_csv(?, all_varchar = true, null_padding = true, "
                "strict_mode = false, ignore_errors = true, quote = '\"', escape = '\"', "
                "comment = '')",
                [str(head)],
            )
            .fetchall()
        )
    except duckdb.Error:
        separator = "\0"
    if separator in sample:
        return str(separator)
    # DuckDB takes a broken file for one column. With the header's separator its fault is found.
    return next((one for one in ",;\t|" if one in lines[0]), ",")


@cache
def _sniffer() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})


def _is_spaced(sample: str, separator: str) -> bool:
    first = next((line for line in sample.split("\n") if separator in line), "")
    return separator != " " and 0 < first.count(separator) == first.count(f"{separator} ")


def _quotes_pair(layout: Layout) -> bool:
    if _is_plainly_quoted(layout):
        return True
    try:
        with layout.path.open(encoding="utf-8", newline="") as text:
            deque(layout.cells(iter(lambda: text.readline(MAX_ROW_BYTES), "")), 0)
    except csv.Error:
        return False
    return True


def _is_plainly_quoted(layout: Layout) -> bool:
    """Whether quotes are only around whole cells. It is six times as quick as the csv module."""
    ends = rf"\x{ord(layout.separator):02x}\r\n"
    pattern = rf'^(("([^"]|"")*"|[^"{ends}]*)[{ends}])*$'
    with layout.path.open("rb") as file:
        while block := file.read(2**20) + file.readline(MAX_ROW_BYTES):
            if b'"' in block and not pc.match_substring_regex(block + b"\n", pattern).as_py():
                return False
    return True


def _header(top: list[CsvRow]) -> CsvRow:
    """The first row that is not empty, a title, a label with its value, or a block of notes."""
    widest = max(one.filled for one in top)

    def is_title(one: CsvRow) -> bool:
        first = one.cells[0].strip()
        return one.filled < widest and bool(first) and (one.filled == 1 or first[-1] == ":")

    rest = [one for one in top if one.filled and not is_title(one)]
    if not rest:
        raise Unreadable(f"has no header in its first {HEADER_WITHIN} rows.")
    header = rest[0]
    for index, one in enumerate(top[1:], 1):
        if not top[index - 1].filled and one.filled > max(above.filled for above in top[:index]):
            worded = not any(map(_NUMBER.fullmatch, one.cells))
            header = one if worded and one.line > header.line else header
    if all(_NUMBER.fullmatch(cell) for cell in header.cells if cell.strip()):
        raise Unreadable(
            f"line {header.line}: these are values. Put the columns' names above them."
        )
    return header


def _chunks(layout: Layout, header: CsvRow) -> Iterator[Chunk]:
    headers = header.cells
    # Some programs end each row with a separator, but not the header, or the other way round.
    if first := next(layout.after(header), None):
        longer, shorter = sorted((headers, first.cells), key=len, reverse=True)
        if not "".join(longer[len(shorter) :]).strip():
            headers = (headers + [""] * len(first.cells))[: len(first.cells)]
    names = column_names(headers)
    named = [name for name, text in zip(names, headers, strict=True) if column_name(text)]
    yield Chunk(0, dict.fromkeys(named, pa.array([], pa.string())))
    last: list[str | None] = []
    try:
        for batch in _batches(layout, header, names) if first else ():
            if batch := _without_empty_rows(batch):
                last = [column[-1].as_py() for column in batch.columns]
                yield Chunk(
                    len(batch),
                    {
                        name: column
                        for name, column in zip(names, batch.columns, strict=True)
                        if name in named or column.null_count < len(column)
                    },
                )
    except pa.ArrowInvalid:
        for one in layout.after(header):
            if len(one.cells) != len(names):
                raise Unreadable(
                    f"line {one.line}: it has {len(one.cells)} cell(s), and the header has "
                    f"{len(names)}. Put a cell that holds {layout.separator!r} in quotes, and "
                    "remove notes below the table."
                ) from None
        raise Unreadable(f"has a row over the limit of {MAX_ROW_BYTES >> 20} MB.") from None
    if last and _TOTAL.fullmatch(last[0] or "") and (None in last or len(last) == 2):
        (one,) = deque(layout.after(header), 1)
        raise Unreadable(f"line {one.line}: this total would count every row twice. Remove it.")


def _batches(layout: Layout, header: CsvRow, names: list[str]) -> Iterator[pa.RecordBatch]:
    path, start = layout.path, header.end
    if layout.spaced:
        path, start = path.with_suffix(".tight"), 0
        with path.open("w", encoding="utf-8", newline="") as tight:
            writer = csv.writer(tight, delimiter=layout.separator)
            writer.writerows(one.cells for one in layout.after(header))
    with pa.OSFile(str(path)) as file:
        file.seek(start)
        yield from pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=MAX_ROW_BYTES, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                quote_char='"' if layout.quoted or layout.spaced else False,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(layout.separator, "").strip() else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    def is_blank(column: pa.Array) -> pa.Array:
        return pc.utf8_is_space(column).fill_null(True)

    if not is_blank(batch.column(0)).true_count:
        return batch
    return batch.filter(pc.invert(reduce(pc.and_, map(is_blank, batch.columns))))
