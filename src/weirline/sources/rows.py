"""Rows as every format gives them: columns of text, under the names that the table will have."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa

MAX_COLUMNS = 1_600
MAX_NAME_BYTES = 63
FILE, LOADED_AT = "_file", "_loaded_at"
# Redshift keeps these names for hidden columns of its own.
_TAKEN = {"oid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "insertxid", "deletexid"}


class Unreadable(Exception):
    """The message goes on from the file's name: "is empty", or "line 3: …"."""


@dataclass(frozen=True)
class Chunk:
    size: int
    columns: dict[str, pa.Array]
    # Where a format has types: the kinds of value that a new column may be given.
    kinds: dict[str, set[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    chunks: Iterator[Chunk]
    place: Callable[[int], str]  # of a row, counted from 0: "line 7"
    separator: str = ""


@lru_cache(maxsize=4 * MAX_COLUMNS)
def column_name(header: str) -> str:
    """In lower case, with _ between runs of letters and digits. Empty if it has none."""
    text = unicodedata.normalize("NFKC", header).strip().lower()
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    name = re.sub(r"^(?=\d)", "_", "_".join("".join(kept).split()))
    name += "_" * (name in _TAKEN or name in (FILE, LOADED_AT))
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def column_names(headers: list[str]) -> list[str]:
    """A column with no name is column_N, and a name that repeats gets _2, _3 and so on."""
    if len(headers) > MAX_COLUMNS:
        raise Unreadable(f"has {len(headers):,} columns, and Redshift's limit is {MAX_COLUMNS:,}.")
    names: dict[str, None] = {}
    for number, header in enumerate(headers, 1):
        name = stem = column_name(header) or f"column_{number}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem.encode()[: MAX_NAME_BYTES - 5].decode(errors='ignore')}_{copy}"
        names[name] = None
    return list(names)
