"""An entry's files, fetched from the landing and read."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from weirline import threads
from weirline.sources import keys, migration
from weirline.sources.column_names import FILE, LOADED_AT
from weirline.sources.file import File
from weirline.sources.log import Entry, Log
from weirline.sources.types import Type

DOWNLOADS = 8


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="weirline-load-") as folder:
        yield Path(folder)


def read(log: Log, entry: Entry, scratch: Path) -> list[File]:
    paths = [scratch / str(index) for index in range(len(entry.files))]
    wanted = zip((file.key for file in entry.files), paths, strict=True)
    threads.each(lambda pair: log.landing.download(*pair), wanted, DOWNLOADS)
    added = {LOADED_AT: str(entry.at)}
    return [
        File(path, file, entry.options, added | {FILE: file.name} if file.version else {})
        for file, path in zip(entry.files, paths, strict=True)
    ]


def later_entries(log: Log, entry: Entry, before: int | None = None) -> list[int]:
    """The entries in the table that hold a file which arrived after one of this entry's."""
    first, numbers = entry.files[0].place, []
    for number, other in log.backwards(before):
        if (other.newest or other.at) < first.stored:
            break
        places = [file.arrival or migration.arrival(other, n) for n, file in enumerate(other.files)]
        if any(place > first for place in places):
            numbers.append(number)
    return numbers[::-1]


def not_superseded(
    log: Log, entry: Entry, files: Sequence[File], key: Mapping[str, Type]
) -> np.ndarray:
    """For each row, whether none of `entry.later` has its key in a file that arrived later."""
    kept = np.ones(sum(file.size for file in files), bool)
    mine = dict(zip(files, entry.files, strict=True))
    for number in entry.later:
        other = migration.current(log, *next(log.since(number)))
        other = other.but(files=[one for one in other.files if one.place > entry.files[0].place])
        with scratch_folder() as scratch:
            theirs = dict(zip(read(log, other, scratch), other.files, strict=True))
            both = mine | {file: one for file, one in theirs.items() if _takes_key(file, key)}
            in_order = sorted(both, key=lambda file: both[file].place)
            is_mine = np.repeat([file in mine for file in in_order], [f.size for f in in_order])
            kept &= keys.latest(in_order, key, scratch, is_checked=False)[is_mine]
    return kept


def _takes_key(file: File, key: Mapping[str, Type]) -> bool:
    """Make ready to give the file's keys. False if it was loaded by another key, and has none."""
    for column, type in key.items():
        if column not in file.profiles:
            return False
        if type.kind != "text":
            if not file.profiles[column].notations(type.kind):
                return False
            file.choose(column, type.kind)
    return True
