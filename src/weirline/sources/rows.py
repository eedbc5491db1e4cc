"""Rows as every format gives them: columns of text, under the headers that the file has."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from weirline.config.sources import SEPARATORS
from weirline.sources.reading import Header, Reading

if TYPE_CHECKING:  # The command line imports this file, and has no pyarrow.
    import pyarrow as pa

MAX_COLUMNS = 1_600


class Unreadable(Exception):
    """The message goes on from the file's name: "is empty", or "line 3: …"."""


@dataclass(frozen=True)
class Chunk:
    size: int
    columns: dict[Header, "pa.Array"]
    # Where a format has types: the kinds of value that a new column may be given.
    kinds: dict[Header, set[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    reading: Reading
    chunks: Iterator[Chunk]
    place: Callable[[int], str]  # of a row, counted from 0: "line 7"
    hashed: frozenset[Header] = frozenset()  # the columns that hold only hashes of their values
    masked: frozenset[str] = frozenset()  # what was excluded or hashed already, as in "hash email"


def headers(texts: Sequence[str]) -> list[Header]:
    if len(texts) > MAX_COLUMNS:
        raise Unreadable(f"has {len(texts):,} columns, and Redshift's limit is {MAX_COLUMNS:,}.")
    return [Header(text, place) for place, text in enumerate(texts, 1)]


def option(name: str, *values: object) -> str:
    """The words that offer an option, to someone who types a command or writes a source."""
    words = {character: word for word, character in SEPARATORS.items() if character.isspace()}
    spelt = (shlex.quote(words.get(str(value), str(value))) for value in values)
    flags = " or ".join(f"--{name.replace('_', '-')} {value}" for value in spelt)
    return f"the option `{name}` ({flags})"
