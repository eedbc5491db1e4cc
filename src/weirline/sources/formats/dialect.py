"""The separator, the quotes and the header of a delimited file: one reading, or none."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from weirline.config import LoadOptions
from weirline.progress import several
from weirline.sources.formats import delimited, header_row, quoting
from weirline.sources.formats.grid import NUMBER, Row, is_value, shape
from weirline.sources.reading import Reading
from weirline.sources.rows import Unreadable, option

USUAL = ",;\t|"
_UNUSUAL = " :^~\x01\x1f"
_BY_ENDING = {"tsv": "\t", "tab": "\t", "psv": "|"}
SAMPLE_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Trial:
    """The top of a file, as one separator splits it."""

    reading: Reading
    header: header_row.Found
    is_plain: bool  # its quotes are only around whole cells

    @property
    def separator(self) -> str:
        return self.reading.separator

    @property
    def width(self) -> int:
        return len(self.header.row.cells)

    @property
    def widths(self) -> list[int]:
        return [len(row.cells) for row in self.header.beneath]

    @property
    def is_regular(self) -> bool:
        return set(self.widths) <= {self.width}

    @property
    def splits_most(self) -> bool:
        return 2 * sum(width > 1 for width in self.widths) > len(self.widths) or not self.widths


def reading(path: Path, ending: str, options: LoadOptions) -> Reading:
    with path.open(encoding="utf-8") as file:
        told = re.fullmatch(r'"?sep=([\t -!#-~])"?\n', file.readline(10))  # as Excel takes it
    start = delimited.start_of(path, options.header_line or (2 if told else 1))

    def attempt(separator: str, **how: object) -> Trial:
        settled = {"quotes": options.quotes or "double", **how}
        reading = Reading(format="delimited", separator=separator).but(**settled)
        trial = _trial(path, reading, start, options)
        # Spaces may line the columns up, or each part two cells, of which one is empty.
        if separator == " " and not (trial.is_regular and all(trial.header.row.cells)):
            return _trial(path, reading.but(spaced=True), start, options)
        return trial

    if separator := options.separator or (told and told[1]):
        trial = attempt(separator)
    else:
        trials = [attempt(one) for one in USUAL]
        trial = _choose(trials, _BY_ENDING.get(ending)) or _one_column(trials, ending)
        if trial.width == 1 and options.header_line is None:
            _check_one_column(trial, trials, map(attempt, _UNUSUAL))
    if _is_spaced(trial):
        trial = attempt(trial.separator, spaced=True)
    elif not options.quotes:
        quotes = quoting.find(path, trial.separator, trial.header.row.start)
        trial = attempt(trial.separator, quotes=quotes) if quotes != "double" else trial
    if trial.header.doubt:
        raise Unreadable(trial.header.doubt)
    line = 0 if options.header_line == 0 else trial.header.row.line
    return trial.reading.but(header_line=line, footer_rows=options.footer_rows or 0)


def _trial(path: Path, reading: Reading, start: tuple[int, int], options: LoadOptions) -> Trial:
    top: list[Row] = []
    try:
        for row in islice(delimited.rows(path, reading, *start, strict=False), header_row.SAMPLE):
            top.append(row)
            if row.end - start[0] > SAMPLE_BYTES:
                break
    except Unreadable:  # With another separator the row may be good. If not, it is met again.
        if not top:
            raise
    if options.footer_rows and len(top) < header_row.SAMPLE:
        top = top[: -options.footer_rows]
    if options.header_line is not None:
        found = header_row.given(top, options.header_line)
    elif not top:
        raise Unreadable("has no header: none of its cells is filled.")
    elif reading.separator == " ":  # which splits every title too
        found = header_row.given(top, top[0].line)
    else:
        found = header_row.find(top)
    with path.open("rb") as file:
        file.seek(found.row.start)
        text = file.read((found.beneath or [found.row])[-1].end - found.row.start)
    return Trial(reading, found, quoting.is_plain(text, reading.separator))


def _choose(trials: Sequence[Trial], named: str | None) -> Trial | None:
    """None if no separator splits the header. `named` is the one that the file's name promises."""
    splitting = [trial for trial in trials if trial.width > 1]
    fitting = [trial for trial in splitting if trial.splits_most] or [
        trial for trial in splitting if not trial.header.is_weak
    ]
    if by_name := next((trial for trial in trials if trial.separator == named), None):
        if by_name in fitting:
            return by_name
        if not any(trial.is_regular for trial in fitting):
            return None
    fitting = [trial for trial in fitting if trial.is_plain] or fitting
    fitting = [trial for trial in fitting if not trial.header.is_weak] or fitting
    best = [one for one in fitting if all(one is other or _beats(one, other) for other in fitting)]
    if not fitting:
        return None
    if not best:
        raise _undecided(fitting)
    if (trial := best[0]).header.is_weak and not _is_titled(trial):
        first = trial.header.above[0].line
        raise Unreadable(
            f"could be one column, with its header on line {first}, or a table separated by "
            f"{trial.separator!r} beneath a title. Say which with "
            f"{option('header_line', first, trial.header.row.line)}."
        )
    return trial


def _beats(one: Trial, other: Trial) -> bool:
    """A file that is broken under its own separator can be regular under another by chance."""
    if not one.is_regular:
        return False
    if other.separator == ",":  # which numbers and sentences hold too
        takes_header_for_note = other.header.row.line > one.header.row.line
        return not other.is_regular or (takes_header_for_note and not one.header.doubt)
    if other.is_regular:
        return False
    cells = (cell for row in other.header.beneath for cell in row.cells if "," in cell)
    has_decimal_commas = one.separator == "," and any(shape(cell) == NUMBER for cell in cells)
    return min(other.widths) == 1 and not has_decimal_commas


def _is_titled(trial: Trial) -> bool:
    """Whether lines of text are surely a title and a table, and not one column of lists."""
    header = trial.header
    if any(
        len(row.cells) == trial.width for row in header.above
    ):  # a spreadsheet has padded the title
        return True
    is_phrase = " " in header.above[0].first
    is_ample = trial.separator in ",\t" or trial.width > 2 or len(header.beneath) > 2
    return is_phrase and is_ample and trial.is_regular and not _is_spaced(trial)


def _one_column(trials: Sequence[Trial], ending: str) -> Trial:
    """The reading with a separator that splits no row."""
    whole = [trial for trial in trials if trial.width == 1 and trial.is_regular]
    if not whole:
        raise _undecided(trials[:2])
    return next((one for one in whole if one.separator == _BY_ENDING.get(ending)), whole[0])


def _check_one_column(whole: Trial, usual: Sequence[Trial], unusual: Iterable[Trial]) -> None:
    """Any text can be read as one column, so that is taken only if no table shows in it."""
    if all(is_value(row.cells[0]) for row in whole.header.beneath):
        return
    for trial in (trial for trial in usual if trial.widths and not trial.is_regular):
        if trial.splits_most or any(one == other > 1 for one, other in pairwise(trial.widths)):
            raise _undecided([trial, whole])
    for trial in unusual:
        if trial.width > 1 and trial.is_regular and _has_values(trial):
            raise _undecided([trial, whole])


def _has_values(trial: Trial) -> bool:
    """Whether an unusual separator parts columns, and not the words of a name."""
    columns = zip(*(row.cells for row in trial.header.beneath), strict=True)
    return not trial.separator.isprintable() or any(all(map(is_value, one)) for one in columns)


def _undecided(trials: Sequence[Trial]) -> Unreadable:
    readings = ", or ".join(
        f"{several(trial.width, 'column')} under line {trial.header.row.line} "
        f"with {trial.separator!r}"
        for trial in trials
    )
    return Unreadable(
        f"could be {readings}. Say which with "
        f"{option('separator', *(trial.separator for trial in trials))}, and if need be "
        f"{option('header_line', 'N')}."
    )


def _is_spaced(trial: Trial) -> bool:
    """Whether a space follows each separator, as in a file that was typed."""
    header = trial.header
    if trial.separator == " " or trial.width == 1:
        return False
    seconds = [row.cells[1] for row in header.beneath if len(row.cells) > 1]
    return header.row.cells[1].startswith(" ") and all(
        cell.startswith(" ") or not cell for cell in (*header.row.cells[1:], *seconds)
    )
