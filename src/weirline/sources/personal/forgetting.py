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
from weirline.sources.copies.generation import Generation
from weirline.sources.copies.records import Shape
from weirline.sources.loader import Loader, again_if_overtaken
from weirline.sources.log import Log
from weirline.sources.personal import cleaning, hash_key
from weirline.sources.personal.privacy import Keys, Privacy, spelt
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
    load.outcome.intent = "forget"
    rows = _erase(load, privacy, where) if where else 0
    privacy.owe(log, cleaning.VERSIONS)
    if log.summary.is_copy:  # Its earlier loads may have had other columns.
        Generation(log).prune(earlier_too=True)
    erased: list[Keys] = []
    files = cleaning.clean_landing(log, privacy, erased)
    if _forget_keys(load, privacy, erased):
        files |= cleaning.clean_landing(log, privacy)
    if isinstance(load, CopyLoader) and where:
        load.rebuild()  # which gives it a checksum without those rows
    load.outcome.rows_added, load.outcome.rows_deleted = 0, rows
    cleaning.finish(log, privacy, on_cleaned)
    return Forgotten(rows, len(files))


@again_if_overtaken
def _erase(load: Loader, privacy: Privacy, where: Mapping[str, str]) -> int:
    state, table = load.catch_up(), load.table
    shape = _shape(load.log)
    key, hashed = _key_and_hashed(load.log, shape, privacy)
    key = key if state.columns.keys() >= set(key) else []
    known = dict(state.columns)
    if not load.log.summary.is_copy:  # A load that was undone may have had other columns.
        known = {
            n: Type(*t) for _, each in load.log.whole() for n, t in each.columns.items()
        } | known
    names, values = ColumnNames(load.log.summary.headers or (), known), {}
    for given, value in where.items():
        name = names.resolve(given)
        if name not in known or name in (FILE, LOADED_AT, *columns.OWN):
            hint = nearest(given, list(known))
            raise BadInput(f"{table.name} has no column {given!r:.60} to forget by. {hint:.300}")
        if name in hashed:
            values[name] = hash_key.current().of(value.rstrip(" "))
        else:
            values[name] = _as_held(table, name, known[name], value)
    types = {name: known[name] for name in values}
    is_in_table = state.columns.keys() >= values.keys()
    matches = _condition(types)
    key_types = {name: state.columns[name] for name in key}
    listed = [as_text(identifier(name), type.name) for name, type in key_types.items()]
    with table.changing(state, {}, replace=False):
        # An earlier version of such a row may have other values, and must not take its place.
        keys = table.select(listed, matches, list(values.values())) if key and is_in_table else []

        def note(stored: Privacy) -> None:
            stored.add_rule(types, [list(values.values())], hashed, key, shape=shape)
            if key:
                stored.add_rule(key_types, keys, hashed, None, shape=shape)
            stored.owed |= {cleaning.FILES, cleaning.VERSIONS}

        privacy.change(load.log, note)
        return table.delete(matches, list(values.values())) if is_in_table else 0


def _forget_keys(load: Loader, privacy: Privacy, erased: list[Keys]) -> bool:
    """A row that matched only in the landing loses its other versions, unless one is live."""
    columns, more = load.table.state().columns, []
    for keys in (each for each in erased if each.types and each.types.keys() <= columns.keys()):
        known = [r for r in privacy.rules if r.is_of_keys and r.holds_for((), keys.types)]
        condition = _condition({name: columns[name] for name in keys.types})
        for row in {row for row in keys.rows if None not in row}:
            values = {
                name: pa.array([v], pa.string()) for name, v in zip(keys.types, row, strict=True)
            }
            is_known = any(rule.matches(values, keys.types, keys.hashed)[0] for rule in known)
            if not (is_known or _may_have(load.table, condition, list(map(str, row)))):
                more.append((keys, row))

    def note(stored: Privacy) -> None:
        shape = _shape(load.log)
        for keys, row in more:
            stored.add_rule(keys.types, [row], keys.hashed, None, keys.load, shape)
        stored.owed.add(cleaning.FILES)

    if more:
        privacy.change(load.log, note)
    return bool(more)


def _may_have(table: Table, condition: str, values: list[str]) -> bool:
    try:
        return bool(table.select(["count(*)"], condition, values)[0][0])
    except DatabaseError:  # The key has another type now.
        return True


def _condition(types: Mapping[str, Type]) -> str:
    return " and ".join(f"{identifier(n)} = cast(%s as {_widest(t)})" for n, t in types.items())


def _shape(log: Log) -> Shape | None:
    last = Generation(log).last
    return last.shape if last else None


def _key_and_hashed(log: Log, shape: Shape | None, privacy: Privacy) -> tuple[list[str], set[str]]:
    """The key must be that of every load, since otherwise two people may share it."""
    if shape:
        return shape.key, {column.name for column in shape.columns if column.is_hashed}
    keys, names = set(), ColumnNames(log.summary.headers or (), ())
    for _, entry in log.backwards():
        keys.add(tuple(entry.key or map(names.resolve, entry.options.key)))
    return list(min(keys)) if len(keys) == 1 else [], privacy.mask.hash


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
