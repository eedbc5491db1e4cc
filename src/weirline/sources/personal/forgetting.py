"""Erase rows from a loaded table and from its landing, and keep them out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import pyarrow as pa
from redshift_connector import DatabaseError

from weirline.config.fields import nearest
from weirline.errors import BadInput
from weirline.sources.column_names import FILE, LOADED_AT, ColumnNames
from weirline.sources.copies import columns
from weirline.sources.copies.copy_loader import CopyLoader
from weirline.sources.loader import Loader, again_if_overtaken
from weirline.sources.log import Log
from weirline.sources.personal import cleaning, hash_key
from weirline.sources.personal.privacy import Privacy, spelt
from weirline.sources.table import Table
from weirline.sources.types import TEXT, Type
from weirline.warehouse.sql import as_text, identifier


@dataclass(frozen=True)
class Forgotten:
    rows: int
    files: int


def forget(
    load: Loader, where: Mapping[str, str], on_cleaned: Callable[[str], object]
) -> Forgotten:
    """With no `where`, only kept versions go. No message has a value."""
    log, privacy = load.log, Privacy.of(load.log)
    rows = _erase(load, privacy, where) if where else 0
    privacy.owe(log, cleaning.VERSIONS)
    files = cleaning.clean_landing(log, privacy)
    if isinstance(load, CopyLoader) and where:
        load.rebuild()  # which gives it a checksum without those rows
    load.outcome.rows_added, load.outcome.rows_deleted = 0, rows
    cleaning.finish(log, privacy, on_cleaned)
    return Forgotten(rows, files)


@again_if_overtaken
def _erase(load: Loader, privacy: Privacy, where: Mapping[str, str]) -> int:
    state, table = load.catch_up(), load.table
    key, hashed = _key_and_hashed(load.log, privacy)
    key = key if state.columns.keys() >= set(key) else []
    names, values = ColumnNames(load.log.summary.headers or (), state.columns), {}
    for given, value in where.items():
        name = names.resolve(given)
        if name not in state.columns or name in (FILE, LOADED_AT, *columns.OWN):
            hint = nearest(given, list(state.columns))
            raise BadInput(f"{table.name} has no column {given!r:.60} to forget by. {hint:.300}")
        if name in hashed:
            values[name] = hash_key.current().of(value)
        else:
            values[name] = _as_held(table, name, state.columns[name], value)
    types = {name: state.columns[name] for name in values}
    matches = " and ".join(f"{identifier(n)} = cast(%s as {_widest(t)})" for n, t in types.items())
    key_types = {name: state.columns[name] for name in key}
    listed = [as_text(identifier(name), type.name) for name, type in key_types.items()]
    with table.changing(state, {}, replace=False):
        # An earlier version of such a row may have other values, and must not take its place.
        keys = table.select(listed, matches, list(values.values())) if key else []

        def note(stored: Privacy) -> None:
            stored.add_rule(types, [list(values.values())], hashed, key)
            if keys:
                stored.add_rule(key_types, keys, hashed)
            stored.owed |= {cleaning.FILES, cleaning.VERSIONS}

        privacy.change(load.log, note)
        return table.delete(matches, list(values.values()))


def _key_and_hashed(log: Log, privacy: Privacy) -> tuple[list[str], set[str]]:
    for _, entry in log.backwards():
        if entry.copied:
            shape = entry.copied.shape
            return shape.key, {column.name for column in shape.columns if column.is_hashed}
        if entry.key or entry.options.key:
            names = ColumnNames(log.summary.headers or (), ())
            return entry.key or list(map(names.resolve, entry.options.key)), privacy.mask.hash
    return [], privacy.mask.hash


def _as_held(table: Table, name: str, type: Type, value: str) -> str:
    if type.is_character:
        return value
    if type.kind == "text" or type.name in ("real", "double precision"):
        raise BadInput(f"The column {name} is {type}, which cannot be matched. Forget by another.")
    try:
        if type.kind == "number" and not Decimal(value).is_finite():
            raise InvalidOperation
        held = table.evaluate(as_text(f"cast(%s as {type})", type.name), value)
        exact = (
            len(set(spelt(pa.array([held, value]), type))) == 1 if type.kind == "number" else True
        )
    except (InvalidOperation, DatabaseError):
        exact = False
    if not exact:
        raise BadInput(f"The column {name} is {type}, which cannot hold the value that was given.")
    return held


def _widest(type: Type) -> Type:
    """A cast to narrower text would cut the value, which might then match another's."""
    return TEXT if type.is_character else type
