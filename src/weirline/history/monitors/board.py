"""What the monitors have to show. The command, `status`, the alerts and the page all lay it out.

Times are in seconds since 1970.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from weirline.history.monitors.tuning import Kind


@dataclass(frozen=True)
class Finding:
    table: str  # SCHEMA.NAME
    kind: Kind
    since: float
    sentence: str  # with the figure, and what was usual
    dag: str  # that last renewed the table, or is to
    behind: Sequence[str] = ()  # the tables that are built from it, or share its cause
    exposures: Sequence[str] = ()
    ended: float | None = None
    ending: str = ""  # a sentence that says how
    emptied: Sequence[str] = ()  # those behind it that it has left with no rows

    @property
    def message(self) -> str:
        parts = [self.sentence]
        parts += [f"Behind it: {_some(self.behind)}."] if self.behind else []
        parts += [f"Left with no rows: {_some(self.emptied)}."] if self.emptied else []
        parts += [f"Exposures: {_some(self.exposures)}."] if self.exposures else []
        return " ".join(parts)


class Point(NamedTuple):
    at: int
    rows: int
    # The usual band at that time. Both are None while there was too little of a past.
    low: int | None
    high: int | None
    is_odd: bool


@dataclass(frozen=True)
class TableView:
    table: str
    kind: str  # "load", or how dbt materializes it
    dag: str
    renewed: float | None  # None if it never has been
    usual_gap: float | None  # seconds between renewals, once that is known
    rows: int | None  # None for a view
    change: str  # what it last took, as in "120 added and 3 replaced"; it may be empty
    sizes: Sequence[Point]  # oldest first, and at most 40
    # For a table that grows, the rows of each load or increment. Its `sizes` then have no band.
    batches: Sequence[Point]
    tests: Mapping[str, str]  # the last state of each by its name, in dbt's words
    held_back: str | None  # what readers have meanwhile
    failed: bool  # its last load or build
    odd: Sequence[Kind]  # what is wrong with it, even if the finding is another table's
    silenced: Sequence[Kind]
    is_learning: bool  # It has too little of a past to be judged.


@dataclass(frozen=True)
class Board:
    at: float
    watched: float | None  # when the DAG last looked, and sent its alerts
    tables: Sequence[TableView]  # by name
    findings: Sequence[Finding]  # those that are open, oldest first
    over: Sequence[Finding]  # those that have ended within a week, newest first


def _some(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
