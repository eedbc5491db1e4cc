"""The columns of a copy: its source's, and a few of its own."""

from weirline.sources.column_names import LOADED_AT
from weirline.sources.copies.records import Shape
from weirline.sources.types import BIGINT, TEXT, TIMESTAMP, Type

ROW = "_row"  # the hash of the source's row
ALTERED = "_altered"  # as JSON: each column whose value Redshift could not hold, and why
DELETED_AT = "_deleted_at"
OWN = (ROW, ALTERED, LOADED_AT, DELETED_AT)

MAX_BINARY_BYTES = 1_000_000
SUPER, VARBYTE = Type("super"), Type("binary varying", MAX_BINARY_BYTES)
SMALLINT, INTEGER, REAL = Type("smallint"), Type("integer"), Type("real")
TIME = Type("time without time zone")
HASH = Type("character varying", 64)


def types(shape: Shape) -> dict[str, Type]:
    """In the order of the landed files."""
    own = {ROW: BIGINT, ALTERED: TEXT, LOADED_AT: TIMESTAMP}
    own |= {DELETED_AT: TIMESTAMP} if shape.keeps_deleted else {}
    return {column.name: Type(*column.type) for column in shape.columns} | own


def characters(most: int) -> Type:
    """Redshift counts bytes, of which a character has up to four."""
    return Type(TEXT.name, min(4 * max(most, 1), TEXT.size))


def decimal(digits: int, scale: int) -> Type:
    """Text, if no decimal of Redshift's would keep every digit."""
    digits, scale = max(digits - min(scale, 0), scale), max(scale, 0)
    return Type("numeric", digits, scale) if digits <= 38 and scale <= 37 else TEXT
