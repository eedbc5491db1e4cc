"""The names and types of the columns into which an entry is loaded."""

from collections.abc import Collection
from itertools import product

from weirline.progress import say
from weirline.sources import migration, schema
from weirline.sources.column_names import FILE, LOADED_AT, ColumnNames
from weirline.sources.file import File
from weirline.sources.log import Entry, Log
from weirline.sources.table import State, Table
from weirline.sources.types import TEXT, TIMESTAMP, UNKNOWN, Type
from weirline.warehouse.sql import identifier


def names(log: Log, entry: Entry, state: State, excluded: Collection[str]) -> ColumnNames:
    """Which column each header of a new entry's files goes to."""
    known = log.summary.headers
    if known is None:
        known = migration.headers(log, state.columns.keys() - {FILE, LOADED_AT})
    # A dropped column keeps its header for as long as a rebuild could bring it back.
    kept = [one for one in known if one.column in state.columns or not entry.replace]
    return ColumnNames(kept, state.columns, excluded)


def types(
    log: Log, table: Table, entry: Entry, files: list[File], state: State, text: list[str]
) -> dict[str, Type]:
    old: dict[str, Type | None] = dict(state.columns)
    for name, type in state.columns.items():
        if type == UNKNOWN and not table.has(f"{identifier(name)} is not null"):
            old[name] = None
    # An entry that is loaded again gets the types that it had, however they came about.
    for name, spelt in entry.columns.items():
        if (type := Type(*spelt)) == TEXT or (type != UNKNOWN and not old.get(name)):
            old[name] = type
    planned = schema.plan(files, old, text, entry.replace, entry.key)
    # An entry that is loaded again may have made text of a column that its files lack.
    text = [*text, *(name for name, spelt in entry.columns.items() if Type(*spelt) == TEXT)]
    commas = log.summary.commas.union(*(file.reading.commas for file in files))
    for file, name in product(files, commas):
        file.check_point(name)
    for name in (name for name in text if name not in planned):
        if name not in state.columns and not entry.columns:
            say(f"The option `text` names {name}, and there is no such column.")
        elif state.columns.get(name, TEXT).kind != "text":
            planned[name] = TEXT
    if any(file.added for file in files):
        planned |= {FILE: TEXT, LOADED_AT: TIMESTAMP}
    return planned


def undropped(log: Log, number: int, entry: Entry) -> Entry:
    """An entry without the columns that were since dropped, and added anew by a later one."""
    gone = {name for name, last in log.summary.added.items() if last > number}
    gone = gone.intersection(entry.columns).difference(entry.key)
    return entry.but(
        files=[f.but(reading=f.reading and f.reading.without(gone)) for f in entry.files],
        columns={name: type for name, type in entry.columns.items() if name not in gone},
    )
