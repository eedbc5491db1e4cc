"""Take the excluded columns out of a file's rows as they are read, and hash the others named."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from weirline.sources.column_names import ColumnNames, column_name, loosely
from weirline.sources.log import Landed
from weirline.sources.personal import hash_key
from weirline.sources.personal.privacy import Mask
from weirline.sources.reading import Header, KnownHeader
from weirline.sources.rows import Chunk, Rows, Unreadable

_SLIP = "Correct that name, or hide this column too."


def alike(name: str, others: Collection[str]) -> str | None:
    """The column that was likely meant by a name which none has."""
    return next(iter(difflib.get_close_matches(name, sorted(others), n=1, cutoff=0.85)), None)


class Masking:
    """Of one file."""

    def __init__(self, mask: Mask, known: Sequence[KnownHeader], landed: Landed) -> None:
        self._mask, self._known, self._landed = mask, known, landed
        self.hashed: set[Header] = set()
        self.masked = {f"exclude {n}" for n in mask.exclude} | {f"hash {n}" for n in mask.hash}
        self.is_changed = False

    def __call__(self, rows: Rows) -> Rows:
        self.hashed |= rows.hashed
        self._exclude = {
            name for name in self._mask.exclude if f"exclude {name}" not in rows.masked
        }
        self._hash = {name for name in self._mask.hash if f"hash {name}" not in rows.masked}
        self.masked |= rows.masked
        return replace(rows, chunks=self._chunks(rows.chunks))

    def _chunks(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        hidden, seen = self._exclude | self._hash, set()
        is_new = not self._landed.reading
        if is_new and (in_path := hidden.intersection(map(column_name, self._landed.folders))):
            raise Unreadable(f"has {min(in_path)} in its path, where it cannot be hidden. Move it.")
        for chunk in chunks:
            names = self._names(list(chunk.columns), hidden)
            seen |= set(names.values())
            columns, kinds = dict(chunk.columns), dict(chunk.kinds)
            for header, name in names.items():
                if name in self._exclude:
                    del columns[header]
                    kinds.pop(header, None)
                    self.is_changed = True
                elif name in self._hash:
                    columns[header], kinds[header] = _hashed(chunk, header), set()
                    self.hashed.add(header)
                    self.is_changed = True
                elif is_new:
                    _check_not_nested(chunk, header, name, hidden - seen)
            yield Chunk(chunk.size, columns, kinds)
        come = seen - self._mask.exclude - self._mask.hash - {each.column for each in self._known}
        for name in sorted(hidden - seen) if is_new else ():
            if meant := alike(name, come):
                raise Unreadable(
                    f"has no column {name} to exclude or hash, but has {meant}. {_SLIP}"
                )

    def _names(self, headers: list[Header], hidden: Collection[str]) -> Mapping[Header, str]:
        """Each header's column. New ones that could each be a hidden one are all taken for it."""
        if reading := self._landed.reading:
            given = dict(reading.columns)
        else:
            known = {each.column for each in self._known}
            assigned = ColumnNames(self._known, known).assign(headers, lambda _: True)
            given = {header: name for header, name in assigned.items() if name in known}
        stems = {h: column_name(h.text) or f"column_{h.place}" for h in headers if h not in given}
        exact = {h for h, stem in stems.items() if loosely(h.text) == loosely(stem)}
        claimed = {given[h] for h in headers if h in given} | {stems[h] for h in exact}
        for header, stem in stems.items():
            is_another = stem in hidden and stem in claimed and header not in exact
            given[header] = "" if is_another else stem
        return {header: given[header] for header in headers}


def _hashed(chunk: Chunk, header: Header) -> pa.Array:
    """One missing value makes floats of a data frame's whole numbers, which are still the same."""
    values = chunk.columns[header]
    if "number" in chunk.kinds.get(header, ()):
        values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
    return hash_key.current().hashed(values)


def _check_not_nested(chunk: Chunk, header: Header, name: str, missing: Collection[str]) -> None:
    for hidden in (each for each in missing if name and each.startswith(f"{name}_")):
        member = '"' + hidden.removeprefix(name).lstrip("_") + '":'
        if pc.match_substring(chunk.columns[header], member, ignore_case=True).true_count:
            raise Unreadable(f"has {hidden} inside {name}, and only whole columns can be hidden.")
