"""Sums that change with any value of a copy, by which a change by hand is noticed.

There is one for each column. Each value counts by its row's hash, so two cannot change places.
"""

from collections.abc import Mapping

from weirline.sources.copies.columns import ROW, SUPER, VARBYTE
from weirline.sources.types import Type
from weirline.warehouse.sql import as_text, identifier

_PRIME = 1_000_000_007  # It keeps the sum of billions of rows within a bigint.
_NULL = 982_451_653  # which a value is unlikely to be
_LONGEST = 30_000  # bytes, since Redshift's functions give text of no more than 65,535


def expressions(types: Mapping[str, Type]) -> list[str]:
    weight = f"({ROW} % 1000003 + 1000003)"
    numbers = (_number(identifier(name), type) for name, type in types.items())
    return [
        "count(*)",
        *(f"sum(coalesce({each}, {_NULL}) * {weight} % {_PRIME})" for each in numbers),
    ]


def _number(column: str, type: Type) -> str:
    if type.is_integer:
        return f"cast({column} as bigint) % {_PRIME}"
    text = as_text(column, type.name)
    if type == SUPER:
        size = f"json_size({column})"
        text = f"case when {size} > {_LONGEST} then cast({size} as varchar) else {text} end"
    elif type == VARBYTE:
        text = f"to_hex(substring({column}, 1, {_LONGEST})) || cast(len({column}) as varchar)"
    return f"checksum({text})"
