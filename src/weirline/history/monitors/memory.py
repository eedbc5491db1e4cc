"""All that the monitors keep from one look to the next. Times are in seconds since 1970."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from weirline.history.monitors.cadence import Cadence
from weirline.history.monitors.columns import Columns
from weirline.history.monitors.tuning import Kind, Tuning
from weirline.history.monitors.volume import Volume

VERSION = 1
LOAD = "load."  # begins the id of a loaded table
ACCEPTED = "A person has accepted it."
LASTED = "It has lasted, and so is now taken as normal."

Trigger = Literal["schedule", "asset", "hand"]
Told = Literal["nothing", "start", "end"]


class Cause(NamedTuple):
    table: str  # its id
    kind: Kind


@dataclass
class Symptom:
    """What is wrong with one table. It is a finding, unless another table's explains it."""

    kind: Kind
    since: int
    sentence: str
    dag: str
    cause: Cause | None = None
    origin: str = ""  # the DAG, run and task that first showed it
    loads: list[int] = field(default_factory=list)  # those that have shown it, and still stand
    rows_before: int | None = None  # the table's size when it was last as usual
    is_empty: bool = False  # Its count is zero.
    worst: float = 0  # the logarithm of its count over the usual, at its furthest
    awaits_rows: bool = False  # Loads go on, and bring none.
    told: Told = "nothing"
    ended: int | None = None
    ending: str = ""


@dataclass
class Writer:
    """One task's loads or increments. Another task may bring the same table quite other rows."""

    batches: Volume = field(default_factory=Volume)
    columns: Columns = field(default_factory=Columns)
    first: int = 0
    last: int = 0
    definition: str = ""
    own_definition: str = ""
    # An edit of this alone changes the definition of a model, and none of its rows.
    tuning: Tuning = field(default_factory=Tuning)
    edited: bool = False  # since the last batch that was judged
    was_uneven: bool = False  # Its last batch was odd, and was let pass.
    by_others: int = 0  # the rows that other tasks have written since its last batch


@dataclass
class Table:
    name: str  # SCHEMA.NAME
    # Of the last load or build that passed.
    dag: str = ""
    run: str = ""
    task: str = ""
    trigger: Trigger = "hand"
    rows: int | None = None
    change: str = ""
    is_whole: bool = False
    was_refreshed: bool = False
    is_gone: bool = False  # from the project
    # Of the last, whatever became of it.
    tried: float = 0
    release: str = ""
    failed: bool = False
    held_back: str | None = None

    checks: Cadence = field(default_factory=Cadence)  # each load or build that passed
    # The loads that brought rows.
    arrivals: Cadence = field(default_factory=lambda: Cadence(is_by_chance=True))
    sizes: Volume = field(default_factory=lambda: Volume(is_size=True))
    writers: dict[str, Writer] = field(default_factory=dict)  # by DAG and task

    # When something last happened that may change the tables which are built from this one:
    reshaped: int = 0  # an edit, or new columns, which last
    risen: int = 0  # a new level, which lasts
    fallen: int = 0
    refilled: int = 0  # a backfill or the like, which passes
    grown: int = 0  # rows that were meant, or that no past could judge
    shrunk: int = 0  # much of it was meant to go

    symptoms: list[Symptom] = field(default_factory=list)  # those that are open
    over: list[Symptom] = field(default_factory=list)  # and those that have lately ended
    ended: dict[Kind, int] = field(default_factory=dict)  # when each kind of symptom last did
    accepted: list[Kind] = field(default_factory=list)  # those that did so by becoming normal
    excused: int = 0  # A person has accepted that it has not been renewed since this time.

    @property
    def renewed(self) -> int:
        """A model that was checked and left unchanged counts, but not a load of nothing."""
        return self.arrivals.last or self.checks.last

    @property
    def volumes(self) -> list[Volume]:
        return [self.sizes, *(writer.batches for writer in self.writers.values())]

    def symptom(self, kind: Kind) -> Symptom | None:
        return next((each for each in self.symptoms if each.kind == kind), None)

    def end(self, kind: Kind, at: int, ending: str) -> None:
        if symptom := self.symptom(kind):
            symptom.ended, symptom.ending, self.ended[kind] = at, ending, at
            self.symptoms.remove(symptom)
            self.over.append(symptom)
            self.accepted = [each for each in self.accepted if each != kind]
            self.accepted += [kind] if ending in (ACCEPTED, LASTED) else []

    def take_as_normal(self, kind: Kind, at: int) -> None:
        """Let the tables that read it follow, as far as the symptom could make them."""
        symptom = self.symptom(kind)
        if kind != "volume":
            self.reshaped = at
        elif symptom and symptom.worst > 0:
            self.risen = at
        else:
            self.fallen = at

    def accept(self, kind: Kind, now: int) -> None:
        """What a person has seen, and found right, is now the usual."""
        if kind == "stale":
            self.excused = now
        else:
            for volume in self.volumes if kind == "volume" else ():
                volume.accept()
            for writer in self.writers.values():
                writer.columns.accept(kind)
            self.take_as_normal(kind, now)
        self.end(kind, now, ACCEPTED)


@dataclass
class Memory:
    version: int
    read_to: int = 0  # milliseconds; the tries that ended before this have been taken in
    read: list[str] = field(default_factory=list)  # and these keys of later ones
    watched: int | None = None  # when the DAG last looked
    # Since when each DAG has had its schedule, and that schedule, as the DAG that watches saw it.
    scheduled: dict[str, tuple[int, str]] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)  # by dbt's id, or LOAD and its name
    tests: dict[str, str] = field(default_factory=dict)  # the last state of each, by its id

    def findings(self) -> Iterator[tuple[str, Symptom]]:
        """Open or over, each with the id of its table."""
        for id, table in self.tables.items():
            yield from ((id, each) for each in (*table.over, *table.symptoms) if not each.cause)
