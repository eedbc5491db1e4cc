"""Which column of a table each header of a file goes to.

A column is known by the header that made it, and never by its place. Another letter case, or
spaces for underscores, is the same header. Another sign, as in Margin and Margin %, is not.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import TypeVar

from weirline.sources.landing import digest
from weirline.sources.reading import Header, KnownHeader
from weirline.sources.rows import MAX_COLUMNS, Unreadable

T = TypeVar("T")
MAX_NAME_BYTES = 63
FILE, LOADED_AT = "_file", "_loaded_at"
# Redshift keeps these names for hidden columns of its own.
_TAKEN = {"oid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "insertxid", "deletexid"}


@lru_cache(maxsize=4 * MAX_COLUMNS)
def column_name(header: str) -> str:
    """In lower case, with _ between runs of letters and digits. Empty if it has none."""
    text = unicodedata.normalize("NFKC", header).strip().lower()
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    name = re.sub(r"^(?=\d)", "_", "_".join("".join(kept).split()))
    name += "_" * (name in _TAKEN or name in (FILE, LOADED_AT))
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def numbered(stem: str) -> Iterable[str]:
    """A name, and those that follow it once it is taken."""
    short = stem.encode()[: MAX_NAME_BYTES - 5].decode(errors="ignore")
    return chain([stem], (f"{short}_{number}" for number in count(2)))


@lru_cache(maxsize=4 * MAX_COLUMNS)
def loosely(header: str) -> str:
    """What is left of a header without its case, and without the marks that only part words."""
    text = unicodedata.normalize("NFC", header).casefold()
    marks = r"""(?<=[^\s_])_+(?=[^\s_])|(?<=[^\W\d_])-(?=\w)|[.:,](?!\d)|[()\[\]"'\ufeff]"""
    return " ".join(re.sub(marks, " ", text).split())


def stamp(headers: Sequence[Header]) -> Callable[[Header], str]:
    """For a header that only its place tells apart, a digest of the whole row. Otherwise empty."""
    texts = [header.text for header in headers]
    row = digest([(loosely(one.text), one.place) for one in headers if one.text.strip()])
    repeated = {text for text, same in _by(str, texts).items() if len(same) > 1}

    def of(header: Header) -> str:
        if not header.text.strip():  # the first column is where pandas leaves its index unnamed
            return row if header.place > 1 else ""
        return row if header.text in repeated else ""

    return of


class ColumnNames:
    """The headers of one table's columns. It learns those of the new columns that it names."""

    def __init__(
        self, known: Iterable[KnownHeader], columns: Collection[str], reserved: Collection[str] = ()
    ) -> None:
        """`columns` are the table's. One that was made by hand has no header yet."""
        self.known, self._columns, self._reserved = list(known), columns, reserved

    def assign(
        self, headers: Sequence[Header], are_apart: Callable[[Sequence[Header]], bool]
    ) -> dict[Header, str]:
        """`are_apart` tells whether headers could be spellings of one, since no row has two."""
        row_of, found = stamp(headers), {}
        exact = {(one.text, one.row, one.row and one.place): one.column for one in self.known}
        for header in headers:
            row = row_of(header)
            if column := exact.get((header.text, row, row and header.place)):
                found[header] = column
        alike = _by(lambda one: loosely(one.text), self.known)
        new: list[list[Header]] = []
        for text, group in _by(lambda header: loosely(header.text), headers).items():
            if not (left := [header for header in group if header not in found]):
                continue
            owners = {found[header] for header in group if header in found}
            is_one = len(group) > 1 and len(owners) < 2 and are_apart(group)
            if is_one and owners:
                found |= dict.fromkeys(left, min(owners))
                continue
            free = [one for one in alike.get(text, ()) if one.column not in owners]
            claims = [left] if is_one else [[header] for header in left]
            for claim in claims:
                if column := _match(claim[0], row_of(claim[0]), free, len(claims)):
                    found |= dict.fromkeys(claim, column)
                else:
                    new.append(claim)
        new.sort(key=lambda claim: headers.index(claim[0]))
        names = self._new_names([claim[0] for claim in new], headers)
        for claim in new:
            first = claim[0]
            self.known.append(KnownHeader(names[first], first.text, first.place, row_of(first)))
            found |= dict.fromkeys(claim, names[first])
        return {header: found[header] for header in headers}

    def resolve(self, text: str) -> str:
        """The column that an option means, whether it gives the header or the column's name."""
        exact = [one.column for one in self.known if one.text.strip() == text]
        named = [one.column for one in self.known if one.column == text]
        alike = [one.column for one in self.known if loosely(one.text) == loosely(text)]
        return next(chain(exact, named, alike), column_name(text))

    def _new_names(self, new: Sequence[Header], headers: Sequence[Header]) -> dict[Header, str]:
        taken = {*(one.column for one in self.known), *self._reserved}
        by_stem = _by(
            lambda one: column_name(one.text) or f"column_{one.place or headers.index(one) + 1}",
            new,
        )
        names = {}
        for stem, rivals in by_stem.items():
            if stem not in taken:
                names[self._first(stem, rivals)] = stem
        taken |= set(names.values())
        for stem, rivals in by_stem.items():
            for header in (one for one in rivals if one not in names):
                names[header] = next(name for name in numbered(stem) if name not in taken)
                taken.add(names[header])
        return names

    def _first(self, stem: str, rivals: Sequence[Header]) -> Header:
        """Which of the headers that would have one name gets it."""
        if len(rivals) == 1 or stem not in self._columns:
            return rivals[0]
        if own := [one for one in rivals if loosely(one.text) == loosely(stem)]:
            return own[0]
        raise Unreadable(
            f"has the headers {rivals[0].text!r:.60} and {rivals[1].text!r:.60}, and either could "
            f"be the table's column {stem}. Give one of them that name."
        )


def _match(header: Header, row: str, free: Sequence[KnownHeader], claims: int) -> str | None:
    """The column that a header means, among those whose own is spelt a little otherwise."""
    if same := [one for one in free if row and (one.row, one.place) == (row, header.place)]:
        return same[0].column
    if not header.text.strip():
        return next((one.column for one in free if not row and not one.row), None)
    if not free:
        return None
    if len(free) == claims == 1 and not row and not free[0].row:
        return free[0].column
    raise Unreadable(
        f"has the header {header.text!r:.60}, which could be the table's column "
        f"{' or '.join(one.column for one in free):.200}{', or a new one' * (len(free) == 1)}. "
        "Give each column a header of its own, or keep the header row as it first was."
    )


def _by(key: Callable[[T], str], items: Iterable[T]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
