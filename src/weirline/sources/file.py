"""One file of a load: read once into a scratch folder, with a profile of each column."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from weirline import threads
from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.progress import say
from weirline.sources import formats, styles
from weirline.sources.column_names import ColumnNames, loosely
from weirline.sources.column_profile import MAX_TEXT_BYTES, ColumnProfile, Extent
from weirline.sources.log import Landed
from weirline.sources.notations import POINT, Misfit, Notation
from weirline.sources.reading import Header, Reading
from weirline.sources.rows import MAX_COLUMNS, Chunk, Rows, Unreadable
from weirline.sources.types import Type


class FileRefused(BadInput):
    def __init__(self, file: str, why: str) -> None:
        super().__init__(f"{file} {why}")
        self.file = file


class Batch:
    """Some of a file's rows, under the names of the table's columns."""

    def __init__(self, chunk: Chunk, columns: Mapping[Header, str]) -> None:
        self.size = chunk.size
        self.columns: dict[str, pa.Array] = {}
        self.kinds: dict[str, set[str]] = {}
        for header, values in chunk.columns.items():
            if name := columns.get(header):
                other = self.columns.get(name)
                self.columns[name] = values if other is None else pc.coalesce(other, values)
                if (kinds := chunk.kinds.get(header)) is not None:
                    self.kinds[name] = self.kinds.get(name, kinds) & kinds


class File:
    """Once it is read, `name_columns` must be called, unless the log has its reading."""

    def __init__(
        self,
        path: Path,
        landed: Landed,
        options: LoadOptions,
        added: Mapping[str, str],
        mask: Callable[[Rows], Rows] = lambda rows: rows,
    ) -> None:
        """`added` are columns with one value for the whole file. `mask` comes before all checks."""
        self.name, self.added, self.size = landed.name, added, 0
        self.is_new = landed.reading is None
        self.profiles: dict[str, ColumnProfile] = {}
        self._options, self._spool = options, path.with_suffix(".spool")
        self._chosen: dict[str, Notation] = {}
        self._respelt: dict[str, Type] = {}
        self._folders: dict[Header, str | None] = {}
        self._by_header: dict[Header, ColumnProfile] = {}
        self.columns = dict(landed.reading.columns) if landed.reading else {}
        with self._refusing():
            if landed.reading:
                self._rows = mask(formats.read_again(path, landed.reading))
            else:
                self._rows = mask(formats.read(path, self.name, options))
            self._read()
        if self.is_new and (note := _left_out(self._rows.reading)):
            say(f"{self.name}: {note}")
        own = {loosely(header.text) for header in self._by_header}
        for name, value in landed.folders.items():
            if loosely(name) not in own:
                self._folders[header := Header(name)] = value
                self._profile(Chunk(1, {header: pa.array([value], pa.string())}), 0)
        if self.columns:
            self.take_columns(self.columns)

    @property
    def headers(self) -> list[Header]:
        return sorted(self._by_header, key=lambda one: (one in self._folders, one.place))

    @property
    def reading(self) -> Reading:
        """All that was decided, for the log."""
        notations = {column: notation.name for column, notation in self._chosen.items()}
        return self._rows.reading.but(columns=tuple(self.columns.items()), notations=notations)

    def name_columns(self, names: ColumnNames) -> None:
        with self._refusing():
            self.take_columns(names.assign(self.headers, self._are_apart))

    def take_columns(self, columns: Mapping[Header, str]) -> None:
        self.columns = {header: columns[header] for header in self.headers if header in columns}
        self.profiles = {name: self._by_header[header] for header, name in self.columns.items()}
        spellings = Counter(self.columns.values())
        for name, header in {name: header for header, name in self.columns.items()}.items():
            if spellings[name] > 1:
                self.profiles[name] = self._joint_profile(name, header)

    def chunks(self) -> Iterator[tuple[int, Batch]]:
        """Each with the number of its first row."""
        return ((start, Batch(chunk, self.columns)) for start, chunk in self._spooled())

    def as_read(self) -> Iterator[tuple[Chunk, Batch]]:
        """Each chunk as the file has it, and as the table would."""
        for _, chunk in self._spooled():
            own = {h: values for h, values in chunk.columns.items() if h not in self._folders}
            yield Chunk(chunk.size, own, chunk.kinds), Batch(chunk, self.columns)

    def no_rows(self) -> Chunk:
        """A chunk with all of the file's columns."""
        own = {h: profile for h, profile in self._by_header.items() if h not in self._folders}
        kinds = {header: profile.kinds for header, profile in own.items() if profile.declared}
        return Chunk(0, dict.fromkeys(own, pa.array([], pa.string())), kinds)

    def values(self, batch: Batch, column: str, type: Type) -> pa.Array:
        """In Redshift's form."""
        if column in self.added:
            return pa.repeat(self.added[column], batch.size)
        values = batch.columns.get(column, pa.nulls(batch.size, pa.string()))
        if type.kind == "text" and (held := self._respelt.get(column)):
            return held.as_text(held.write(self.values(batch, column, held)))
        if type.kind == "text" or values.null_count == batch.size:
            return values
        notation = self._chosen[column]
        return notation.convert(values) if self.profiles[column].fits[notation].parsed else values

    def filled(self, column: str, type: Type) -> int:
        """How many rows give a column of this type a value, other than an empty text."""
        profile = self.profiles[column]
        count = profile.count - profile.empty_texts
        if type.kind != "text" and column in self._chosen:
            count = profile.fits[self._chosen[column]].count  # without "NA" and its like
        # A value in the file's path is profiled once, and stands for every row.
        is_in_path = any(profile is self._by_header[header] for header in self._folders)
        return count * self.size if is_in_path else count

    def respell(self, column: str, type: Type) -> None:
        """Where the column is asked for as text, give what a column of this type would become."""
        if self.profiles[column].count and self.profiles[column].notations(type.kind):
            self.choose(column, type.kind)
            self._respelt[column] = type

    def suggests(self, column: str, kind: str) -> list[Extent]:
        """What speaks for giving a new column this kind."""
        profile = self.profiles[column]
        fits = profile.notations(kind) if kind in profile.kinds else []
        if profile.are_codes:
            return []
        return [profile.fits[one] for one in fits if self._styles.is_likely(one, profile)]

    def choose(self, column: str, kind: str, is_new_column: bool = False) -> Extent:
        """Settle how the column is written. One of `kind`'s notations must fit it."""
        profile = self.profiles[column]
        try:
            self._chosen[column] = self._styles.choose(profile, kind, is_new_column and self.is_new)
        except styles.Undecided as doubt:
            raise self.refuse(column, doubt.example, doubt.advice) from None
        return profile.fits[self._chosen[column]]

    def check_point(self, column: str) -> None:
        """Other files have decimal commas in this column, so a point here needs proof."""
        is_contrary = self.is_new and self._chosen.get(column) is POINT
        if is_contrary and (doubt := self._styles.doubt_of_point(self.profiles[column])):
            raise self.refuse(column, doubt.example, doubt.advice)

    def refuse(self, column: str, misfit: Misfit, why: str) -> FileRefused:
        return FileRefused(self.name, f"{self.place(column, misfit)} {why}")

    def place(self, column: str, misfit: Misfit) -> str:
        place = self._rows.place(misfit.row) if self.size or not self._folders else "in its path"
        return f"{place}, column {column}: {misfit.value[:60]!r}"

    @property
    def _styles(self) -> styles.Styles:
        return styles.Styles(self._rows.reading, self._options, self.profiles.values())

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            raise FileRefused(self.name, str(error)) from None

    def _read(self) -> None:
        with self._spool.open("wb") as spool:
            for chunk in self._rows.chunks:
                self._profile(chunk, self.size)
                pickle.dump(chunk, spool, pickle.HIGHEST_PROTOCOL)
                self.size += chunk.size
                if self.is_new and len(self._by_header) > MAX_COLUMNS:
                    raise Unreadable(f"has more columns than Redshift's {MAX_COLUMNS:,}.")

    def _spooled(self) -> Iterator[tuple[int, Chunk]]:
        start = 0
        with self._spool.open("rb") as spool:
            while start < self.size:
                if (chunk := pickle.load(spool)).size:
                    for header, value in self._folders.items():
                        chunk.columns[header] = pa.repeat(pa.scalar(value, pa.string()), chunk.size)
                    yield start, chunk
                    start += chunk.size

    def _are_apart(self, headers: Sequence[Header]) -> bool:
        """Whether these are names of JSON objects, of which no object has two."""
        if any(header.place for header in headers):
            return False
        for _, chunk in self._spooled():
            given = [chunk.columns[one].is_valid() for one in headers if one in chunk.columns]
            if given and reduce(pc.or_, given).true_count < sum(one.true_count for one in given):
                return False
        return True

    def _new_profile(self, header: Header, kinds: set[str] | None) -> ColumnProfile:
        stored = self._rows.reading.notations.get(self.columns.get(header, ""))
        notations = styles.notations(self._rows.reading, self._options, kinds, stored)
        return ColumnProfile({one: Extent() for one in notations})

    def _joint_profile(self, name: str, header: Header) -> ColumnProfile:
        profile = self._new_profile(header, None)
        for start, batch in self.chunks():
            if name in batch.columns:
                profile.declare(batch.kinds.get(name))
                profile.add(batch.columns[name], start)
        return profile

    def _profile(self, chunk: Chunk, first_row: int) -> None:
        for header in chunk.columns:
            if header not in self._by_header:
                self._by_header[header] = self._new_profile(header, chunk.kinds.get(header))
            self._by_header[header].declare(chunk.kinds.get(header))

        def add(header: Header) -> None:
            try:
                self._by_header[header].add(chunk.columns[header], first_row)
            except Misfit as misfit:
                why = f"has a NUL, or over {MAX_TEXT_BYTES:,} bytes. Redshift's text holds neither."
                raise self.refuse(header.text[:60], misfit, why) from None

        if chunk.size:
            threads.each(add, chunk.columns, at_once=2)  # pyarrow lets go of the interpreter


def _left_out(reading: Reading) -> str:
    if reading.records:
        return f"the rows are those under {'.'.join(reading.records)!r:.60}."
    if reading.header_line > 1:
        return f"the header is on line {reading.header_line}, and what is above it is left out."
    return ""
