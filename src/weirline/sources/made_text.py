"""Columns that held numbers, dates or booleans, and were later made text.

The warehouse then spelt their values in its own way: 13/02/2024 became 2024-02-13. A rebuild must
give that text again, and a key that files spell otherwise would no longer find its row.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

import pyarrow.compute as pc

from weirline.sources import entry_files, migration
from weirline.sources.file import File, FileRefused
from weirline.sources.log import Entry, Log
from weirline.sources.types import TEXT, Type


def respell(
    log: Log,
    number: int,
    entry: Entry,
    files: Sequence[File],
    types: Mapping[str, Type],
    last_types: dict[str, tuple[int, Type]],
) -> None:
    """Have the files of an entry that is loaded again give what the table held for them.

    `last_types` keeps what was looked up, from one entry to the next.
    """
    for name, spelt in entry.columns.items():
        if Type(*spelt).kind != "text" and name in types and types[name].kind == "text":
            if last_types.get(name, (0,))[0] < number:
                last_types[name] = _last_type(log, name, number)
            for file in files:
                if name in file.profiles:
                    file.respell(name, last_types[name][1])


def _last_type(log: Log, name: str, first: int) -> tuple[int, Type]:
    """The last entry from `first` on before the column became text, and the type that it gave."""
    typed = ((n, Type(*one.columns[name])) for n, one in log.since(first) if name in one.columns)
    return list(takewhile(lambda pair: pair[1].kind != "text", typed))[-1]


def check_keys(
    log: Log,
    files: Sequence[File],
    key: Collection[str],
    old: Mapping[str, Type],
    new: Mapping[str, Type],
) -> None:
    """Refuse to make a key text, unless the table spells its values as the files did."""
    for name in key:
        becomes_text = name in old and name in new and old[name].kind != "text" == new[name].kind
        if becomes_text and (found := first_respelt(log, name, old[name])):
            raise FileRefused(
                files[0].name,
                f"would make the key {name} text, but the table holds {found[0]!r:.60} as "
                f"{found[1]!r:.60}, so they would be two keys. Load all the files into another "
                "table, or with --replace.",
            )


def first_respelt(log: Log, name: str, type: Type) -> tuple[str, str] | None:
    for number, entry in log.backwards():
        if name not in entry.columns:
            continue
        with entry_files.scratch_folder() as scratch:
            for file in entry_files.read(log, migration.current(log, number, entry), scratch):
                if name not in file.profiles:
                    continue
                file.respell(name, type)
                for _, batch in file.chunks():
                    held = file.values(batch, name, TEXT)
                    written = batch.columns.get(name, held)
                    if (row := pc.not_equal(written, held).index(True).as_py()) >= 0:
                        return written[row].as_py(), held[row].as_py()
    return None
