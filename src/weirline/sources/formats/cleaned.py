"""A landed file from which personal data was taken. Its own format could not be written again.

It is gzipped JSON Lines. The first line has the file's reading, and each other a chunk of its rows
as that reading gave them, so it loads as the file would have.
"""

import gzip
import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from weirline.sources.reading import Header, Reading
from weirline.sources.rows import Chunk, Rows

START = b'{"weirline cleaned": 1'


def write(
    path: Path,
    reading: Reading,
    hashed: Collection[Header],
    masked: Collection[str],
    chunks: Iterable[Chunk],
) -> None:
    about = {"weirline cleaned": 1, "reading": reading.model_dump(), "hashed": sorted(hashed)}
    about["masked"] = sorted(masked)
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
        print(json.dumps(about), file=file)
        for chunk in chunks:
            kinds = {header: sorted(each) for header, each in chunk.kinds.items()}
            columns = [(h, kinds.get(h), values.to_pylist()) for h, values in chunk.columns.items()]
            print(json.dumps([chunk.size, columns], ensure_ascii=False), file=file)


def read(path: Path, reading: Reading | None) -> Rows:
    """`path` has been unzipped. `reading` is the log's, if it has one."""
    with path.open("rb") as file:
        about = json.loads(file.readline())
    reading = reading or Reading.model_validate(about["reading"])
    hashed = frozenset(Header(*header) for header in about["hashed"])
    return Rows(
        reading, _chunks(path), lambda row: f"row {row + 1}", hashed, frozenset(about["masked"])
    )


def _chunks(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        file.readline()
        for size, columns in map(json.loads, file):
            texts = {
                Header(*header): pa.array(values, pa.string()) for header, _, values in columns
            }
            kinds = {
                Header(*header): set(kinds) for header, kinds, _ in columns if kinds is not None
            }
            yield Chunk(size, texts, kinds)
