"""A row as one text, by whose hash tables are compared."""

from collections.abc import Iterable, Sequence

from weirline.warehouse.sql import as_text, identifier

_GROUP = 100  # columns whose text is joined: Redshift's longest text has 65,535 bytes
_FLOATS = ("real", "double precision")
_SHORT = ("smallint", "integer", "bigint", "numeric", "boolean", "date", "time")


def row_text(columns: Sequence[tuple[str, str]]) -> str:
    """A text that no other row has. Each of the `columns` is a name and a type."""
    cells = [f"coalesce({_cell(identifier(name), kind)}, '')" for name, kind in columns]
    while len(cells) > _GROUP:
        cells = [f"md5({_joined(cells[at : at + _GROUP])})" for at in range(0, len(cells), _GROUP)]
    return _joined(cells)


def _joined(cells: Iterable[str]) -> str:
    return " || '|' || ".join(cells)


def _cell(column: str, kind: str) -> str:
    text = as_text(column, kind)
    if kind in _FLOATS:  # its text may have fewer digits than it has
        return f"{text} || ' ' || cast({column} - cast({text} as {kind}) as varchar)"
    if kind.startswith(_SHORT):
        return text
    length = kind.removeprefix("character varying(").removesuffix(")")
    short = length.isdigit() and int(length) <= 512
    return f"cast(octet_length({text}) as varchar) || ':' || {text}" if short else f"md5({text})"
