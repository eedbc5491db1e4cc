"""What the monitors need to know of the live release. A sync works it out, and publishes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from weirline.history.monitors.tuning import Tuning


@dataclass(frozen=True)
class Node:
    """A model, seed, snapshot or source."""

    table: str  # SCHEMA.NAME, in lower case
    materialized: str = ""  # empty for a source
    parents: Sequence[str] = ()
    tests: Sequence[str] = ()  # the ids of the data tests on it
    exposures: Sequence[str] = ()  # the names of those that read it
    tuning: Tuning = field(default_factory=Tuning)


@dataclass(frozen=True)
class Schedule:
    """When a DAG is to run, and what it is to build and load."""

    # Each with its time zone. A DAG that waits for an asset has those of the DAG that emits it.
    crons: Sequence[tuple[str, str]] = ()
    every: float | None = None  # seconds
    waits_for: Sequence[str] = ()  # the names of assets
    # Its `start_date`, if that was still to come at the sync, and its `end_date`.
    starts: float | None = None  # seconds since 1970
    ends: float | None = None
    # The ids of its models and snapshots, and "load.SCHEMA.NAME" for each table that it loads. It
    # lacks what only a run can select, and is empty for a DAG with no schedule.
    makes: Sequence[str] = ()

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        return cls(
            crons=tuple((cron, zone) for cron, zone in saved["crons"]),
            every=saved["every"],
            waits_for=tuple(saved["waits_for"]),
            starts=saved["starts"],
            ends=saved["ends"],
            makes=tuple(saved["makes"]),
        )


@dataclass(frozen=True)
class Layout:
    release: str = ""
    nodes: Mapping[str, Node] = field(default_factory=dict)  # by dbt's id
    dags: Mapping[str, Schedule] = field(default_factory=dict)  # every DAG, by its id
