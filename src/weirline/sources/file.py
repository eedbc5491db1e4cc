"""One file of a load: read once into a scratch folder, with a profile of each column."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from weirline import threads
from weirline.config import LoadOptions
from weirline.errors import BadInput
from weirline.sources import formats
from weirline.sources.column_profile import MAX_TEXT_BYTES, ColumnProfile, Extent
from weirline.sources.notations import (
    BOOLEAN,
    COMMA,
    DAY_FIRST,
    FLOAT,
    MONTH_FIRST,
    POINT,
    YES_NO,
    ZONED,
    Misfit,
    Notation,
)
from weirline.sources.rows import Chunk, Unreadable
from weirline.sources.types import Type

_SETTLED_BY = {
    "number": ("decimal", "point", "comma"),
    "time": ("dates", "day-first", "month-first"),
}


class FileRefused(BadInput):
    def __init__(self, file: str, why: str) -> None:
        super().__init__(f"{file} {why}")
        self.file = file


class File:
    def __init__(
        self, path: Path, name: str, options: LoadOptions, added: Mapping[str, str]
    ) -> None:
        """`added` are columns with one value for the whole file."""
        self.name, self.added, self.size = name, added, 0
        self.profiles: dict[str, ColumnProfile] = {}
        self._options, self._spool = options, path.with_suffix(".spool")
        self._chosen: dict[str, Notation] = {}
        try:
            self._rows = formats.read(path, name)
            with self._spool.open("wb") as spool:
                for chunk in self._rows.chunks:
                    self._profile(chunk)
                    pickle.dump(chunk, spool, pickle.HIGHEST_PROTOCOL)
                    self.size += chunk.size
        except Unreadable as error:
            raise FileRefused(name, str(error)) from None

    def chunks(self) -> Iterator[tuple[int, Chunk]]:
        """Each with the number of its first row."""
        start = 0
        with self._spool.open("rb") as spool:
            while start < self.size:
                if (chunk := pickle.load(spool)).size:
                    yield start, chunk
                    start += chunk.size

    def values(self, chunk: Chunk, column: str, type: Type) -> pa.Array:
        """In Redshift's form."""
        if column in self.added:
            return pa.repeat(self.added[column], chunk.size)
        values = chunk.columns.get(column, pa.nulls(chunk.size, pa.string()))
        if type.kind == "text" or values.null_count == chunk.size:
            return values
        notation = self._chosen[column]
        return notation.convert(values) if self.profiles[column].fits[notation].parsed else values

    def suggests(self, column: str, kind: str) -> list[Extent]:
        """What speaks for giving a new column this kind."""
        profile = self.profiles[column]
        fits = profile.notations(kind) if kind in profile.kinds else []
        return [profile.fits[one] for one in fits if self._is_likely(one)]

    def choose(self, column: str, kind: str) -> Extent:
        """Settle how the column is written. One of `kind`'s notations must fit it."""
        profile = self.profiles[column]
        fits = profile.notations(kind)
        if len(fits) > 1 and (disputed := profile.disputed.get(kind)):
            # The file's other columns may show which way it is written.
            others = (other.notations(kind) for other in self.profiles.values())
            shown = {found[0] for found in others if len(found) == 1 and self._is_likely(found[0])}
            if kind == "number" and "," not in disputed.value and self._rows.separator != ";":
                shown = shown or {POINT}
            if len(shown) != 1:
                option, one, other = _SETTLED_BY[kind]
                raise self.refuse(
                    column,
                    disputed,
                    f"can be read in two ways. Say which with the option `{option}` "
                    f"(--{option} {one} or --{option} {other}).",
                )
            fits = list(shown)
        self._chosen[column] = fits[0]
        return profile.fits[fits[0]]

    def refuse(self, column: str, misfit: Misfit, why: str) -> FileRefused:
        return FileRefused(self.name, f"{self.place(column, misfit)} {why}")

    def place(self, column: str, misfit: Misfit) -> str:
        return f"{self._rows.place(misfit.row)}, column {column}: {misfit.value[:60]!r}"

    def _is_likely(self, notation: Notation) -> bool:
        """Where commas separate the cells, "1,2" is more likely a list than a number."""
        if notation is COMMA:
            return self._rows.separator != "," or self._options.decimal == "comma"
        return notation is not YES_NO

    def _profile(self, chunk: Chunk) -> None:
        for name in chunk.columns:
            kinds = chunk.kinds.get(name)
            if name not in self.profiles:
                self.profiles[name] = ColumnProfile(
                    {one: Extent() for one in self._notations(kinds)}
                )
            profile = self.profiles[name]
            if kinds is not None:
                profile.kinds, profile.declared = profile.kinds & kinds, True

        def add(name: str) -> None:
            try:
                self.profiles[name].add(chunk.columns[name], self.size)
            except Misfit as misfit:
                why = f"has a NUL, or over {MAX_TEXT_BYTES:,} bytes. Redshift's text holds neither."
                raise self.refuse(name, misfit, why) from None

        threads.each(add, chunk.columns, at_once=2)  # pyarrow lets go of the interpreter

    def _notations(self, kinds: set[str] | None) -> list[Notation]:
        numbers = [FLOAT if kinds and "float" in kinds else POINT]
        if self._rows.separator:
            numbers = [one for one in (POINT, COMMA) if self._options.decimal in (None, one.name)]
        times = [one for one in (DAY_FIRST, MONTH_FIRST) if self._options.dates in (None, one.name)]
        return [BOOLEAN, YES_NO, *numbers, *times, ZONED]
