"""What a team may say of a table under `meta.monitors`."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["volume", "stale", "nulls", "schema"]


@dataclass(frozen=True)
class Tuning:
    off: tuple[Kind, ...] = ()
    # Each of these three takes the place of what would be learned.
    volume: float | None = None  # times as many rows as usual, or as few
    stale: float | None = None  # seconds without a renewal
    nulls: float | None = None  # the rise in a column's share of empty values, from 0 to 1
    ignore_columns: tuple[str, ...] = ()  # in lower case
