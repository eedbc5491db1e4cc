"""The refusal of a file, when the warehouse cannot give a column the type that the file needs."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial

import pyarrow as pa
from redshift_connector import DatabaseError

from weirline.sources.column_profile import Extent
from weirline.sources.file import File, FileRefused
from weirline.sources.notations import Misfit
from weirline.sources.transaction import code
from weirline.sources.types import TEXT, Type, holding
from weirline.warehouse.connect import is_conflict, message, was_dropped

# These classes of error are about the connection, resources or a cancel, and not about the table.
_PASSING = ("08", "53", "57")


class CannotChange(Exception):
    def __init__(self, column: str, why: str) -> None:
        """`why` follows the word "but", and ends with the way out."""
        super().__init__(why)
        self.column = column


@contextmanager
def unless_rejected(column: str, what: str, way_out: str) -> Iterator[None]:
    """Turn the warehouse's rejection of a statement into CannotChange."""
    try:
        yield
    except DatabaseError as error:
        state = code(error)
        if not state or state.startswith(_PASSING) or is_conflict(error) or was_dropped(error):
            raise
        raise CannotChange(column, f"{what}: {message(error).rstrip('.')}. {way_out}") from None


@contextmanager
def blaming(
    files: Sequence[File], old: Mapping[str, Type], new: Mapping[str, Type]
) -> Iterator[None]:
    """Turn CannotChange into the refusal of the file that needs the change, and of no other."""
    try:
        yield
    except CannotChange as error:
        column = error.column
        why = f"needs the column to change from {old[column]} to {new[column]}, but {error}"
        having = [file for file in files if column in file.profiles] or files
        if found := _first_to_need(having, column, old[column], new[column]):
            raise found[0].refuse(column, found[1], why) from None
        raise FileRefused(having[0].name, f"column {column} {why}") from None


def _first_to_need(
    files: Sequence[File], column: str, old: Type, new: Type
) -> tuple[File, Misfit] | None:
    """The value that takes the column to `new`. There is none if an option asks for the change."""
    if old.kind != new.kind:
        return None

    def needs(extent: Extent) -> bool:
        if new == TEXT:
            return extent.length > old.size
        return holding(old.kind, [extent], old, floats=False) == new

    return first_value(files, column, new, needs)


def first_value(
    files: Sequence[File], column: str, type: Type, is_reached: Callable[[Extent], bool]
) -> tuple[File, Misfit] | None:
    """The value with which the extent of a column's values reaches some bound."""

    def reaches(before: Extent, values: pa.Array, row: int) -> bool:
        (extent := copy(before)).add(values[: row + 1], type.kind)
        return is_reached(extent)

    before = Extent()
    for file in files:
        for start, batch in file.chunks():
            values = file.values(batch, column, type)
            row = bisect_left(range(batch.size), True, key=partial(reaches, before, values))
            if row < batch.size:
                return file, Misfit(start + row, values[row].as_py() or "")
            before.add(values, type.kind)
    return None
