"""What becomes of a column's stored values under another type. None of them may change."""

from weirline.progress import several
from weirline.sources.cannot_change import CannotChange
from weirline.sources.relation import Relation
from weirline.sources.types import DOUBLE, TEXT, Type
from weirline.warehouse.sql import as_text, identifier

_BY_HAND = "Change the column by hand, or load with --replace."


def converted(table: Relation, name: str, old: Type, new: Type) -> str | None:
    """SQL for the column's values as `new`, once they are proved to fit. None if it has none."""
    column = identifier(name)
    if not _any(table, f"{column} is not null"):
        return None
    if new == TEXT and (old.is_character or old.kind == "boolean"):
        return as_text(column, old.name)
    if old.kind == "text" or (new != TEXT and new.kind != old.kind):
        raise CannotChange(name, f"the table's values would not stay as they are. {_BY_HAND}")
    if new.name == "numeric":
        _check_digits(table, name, new)
    values = f"cast({column} as {new})"
    if old.name == "real" and new == DOUBLE:
        # A cast makes 0.10000000149 of 0.1. By way of its text, a real stays what it was shown as.
        shown = f"cast({column} as varchar)"
        values = (
            f"case when cast({shown} as real) = {column} then cast({shown} as {new}) "
            f"else {values} end"
        )
    # Redshift may hold that NaN differs from itself.
    differs = f"cast({values} as {old}) <> {column} and cast({column} as varchar) <> 'NaN'"
    if _any(table, differs):
        raise CannotChange(name, f"that would round a value that the table holds. {_BY_HAND}")
    return values


def _check_digits(table: Relation, name: str, new: Type) -> None:
    """Each place that a decimal gains after its point is one that it loses before it."""
    column, room = identifier(name), new.size - new.scale
    for value in table.run(f"select min({column}), max({column}) from {table}").fetchone():
        if abs(int(value)) >= 10**room:
            raise CannotChange(
                name,
                f"that has {several(room, 'digit')} before the point, "
                f"and the table holds {value}. "
                f"Round it, or make the column text with the option `text` (--text {name}).",
            )


def _any(table: Relation, condition: str) -> bool:
    return bool(table.run(f"select 1 from {table} where {condition} limit 1").fetchall())
