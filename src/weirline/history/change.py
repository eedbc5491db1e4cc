"""What a load or a build did to its table. The monitors learn from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

# What a person set out to do, so that its figures are no measure of the source.
Intent = Literal["backfill", "full refresh", "rebuild", "restore", "undo", "forget"]


@dataclass(frozen=True)
class Arrived:
    """The columns of the rows that a load brought. It has no value of theirs."""

    rows: int
    types: Mapping[str, str]  # of each column that they had; "" if no value has shown it yet
    empty: Mapping[str, int] = field(default_factory=dict)  # nulls and empty texts, where any
    is_declared: bool = True  # A header or a catalog names the columns, as JSON's keys do not.
    # All that a database's table holds. Its copy may keep deleted rows too.
    source_rows: int | None = None


@dataclass(frozen=True)
class Change:
    table: str  # SCHEMA.NAME, in lower case
    is_whole: bool = False  # It replaced all of the table's rows.
    is_of_files: bool = False  # Those hold what they hold, however soon after the last they come.
    # The rows that it added or replaced. None if that is not known, or if it had nothing to take,
    # as when a prefix has no new file.
    written: int | None = None
    # Only a load knows these three.
    added: int | None = None
    replaced: int | None = None
    deleted: int | None = None
    intent: Intent | None = None
    withdraws: int | None = None  # the load that an undo has taken back
    definition: str = ""  # a digest that changes when the team edits how the table is made
    own_definition: str = ""  # the same for a model, without those that it is built from
    arrived: Arrived | None = None

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        arrived = saved.get("arrived")
        return cls(**{**saved, "arrived": arrived and Arrived(**arrived)})
