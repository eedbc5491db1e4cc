"""When a project's DAGs keep the warehouse awake, and for how long."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from statistics import median
from typing import Any

from weirline.config import Config, Quotes
from weirline.history import monitors
from weirline.history.reader import Reader
from weirline.operate import prices
from weirline.sources import cron_times

# A DAG with no recorded run is taken to need this long. Neither was measured on Redshift.
ASSUMED_SECONDS, ASSUMED_FOR_A_TASK = 90, 6
LEAST_BILLED_SECONDS = 60
MEASURED_RUNS = 5
DAILY = "0 0 * * *"

# Four weeks hold each day of the week equally often.
_START, _SPAN = datetime(2027, 2, 1), timedelta(days=28)
_TO_A_MONTH = timedelta(hours=prices.HOURS) / _SPAN


@dataclass(frozen=True)
class Dag:
    id: str
    crons: tuple[str, ...] = ()
    every: float | None = None  # seconds
    after: tuple[str, ...] = ()  # the DAGs whose assets start it
    seconds: float = ASSUMED_SECONDS
    measured: bool = False
    load_every: timedelta | None = None  # the runs in between leave the warehouse asleep
    copies: int = 0  # of each table, at most, that `test_first` keeps


Dags = tuple[Dag, ...]


def scheduled(described: Sequence[Mapping[str, Any]], config: Config) -> Dags:
    """From what `airflow.dag_check` says of each DAG. One that only people start is left out."""
    found = []
    for dag in described:
        if dag["id"] == monitors.DAG:  # It reads only the bucket, so the warehouse sleeps on.
            continue
        after = [
            other["id"]
            for other in described
            if {*other["emits"], other["id"].replace("load-", "sources/", 1)} & {*dag["waits_for"]}
        ]
        # What emits a model's asset is known only in a run.
        crons = dag["crons"] or ([DAILY] if dag["waits_for"] and not after else [])
        if crons or dag["every"] or after:
            seconds = max(ASSUMED_SECONDS, ASSUMED_FOR_A_TASK * dag["tasks"])
            timing = tuple(crons), dag["every"], tuple(after), seconds
            copies = 1 + config.dbt.keep_versions + config.dbt.keep_days
            found.append(Dag(dag["id"], *timing, copies=copies * dag["test_first"]))
    return _loading(tuple(found), config.quotes) if config.quotes else tuple(found)


def of_settings(config: Config, env: str) -> Dags:
    """For a project whose DAG files cannot be read: its feeds, and dbt once a day."""
    dags = (*(Dag(feed.dag, (feed.schedule,)) for feed in config.feeds(env)), Dag("dbt", (DAILY,)))
    return _loading(dags, config.quotes) if config.quotes else dags


def with_quotes(dags: Dags, quotes: Quotes) -> Dags:
    """The starter's DAGs as they would be under other settings."""
    cron = quotes.marts_cron
    marts: dict[str, Any] = (
        {"crons": (cron,), "after": ()} if cron else {"crons": (), "after": (quotes.feed.dag,)}
    )
    return _loading(
        tuple(replace(d, **marts) if d.id == "quote-marts" else d for d in dags), quotes
    )


def measured(dags: Dags, reader: Reader) -> Dags:
    def timed(dag: Dag) -> Dag:
        runs = (run for run in reader.recent(MEASURED_RUNS, dag.id) if run.state == "success")
        seconds = [run.seconds_in_warehouse for run in runs if run.records]
        return replace(dag, seconds=median(seconds), measured=True) if seconds else dag

    return tuple(map(timed, dags))


def runs_a_month(dags: Dags, dag: Dag) -> float:
    return len(_starts(dags, dag)) * _TO_A_MONTH


@cache
def busy_hours(dags: Dags, slowness: float = 1) -> float:
    """The hours a month that Serverless bills. Runs that overlap are billed once."""
    seconds, busy_until = 0.0, _START
    dags = tuple(replace(dag, seconds=dag.seconds * slowness) for dag in dags)
    for start, length in sorted((at, d.seconds) for d in dags for at in _wakes(dags, d)):
        end = start + timedelta(seconds=max(length, LEAST_BILLED_SECONDS))
        seconds += max(0, (end - max(start, busy_until)).total_seconds())
        busy_until = max(busy_until, end)
    return min(prices.HOURS, seconds / 3600 * _TO_A_MONTH)


def _loading(dags: Dags, quotes: Quotes) -> Dags:
    every = quotes.load_interval
    return tuple(replace(d, load_every=every) if d.id == quotes.feed.dag else d for d in dags)


def _wakes(dags: Dags, dag: Dag) -> Iterator[datetime]:
    return cron_times.loads(_starts(dags, dag), dag.load_every)


@cache
def _starts(dags: Dags, dag: Dag) -> list[datetime]:
    found = [at for cron in dag.crons for at in _times(cron)]
    if dag.every:
        step = timedelta(seconds=max(dag.every, LEAST_BILLED_SECONDS))
        found += [_START + step * number for number in range(-(-_SPAN // step))]
    others = tuple(other for other in dags if other.id != dag.id)  # so that a ring ends
    for before in (other for other in others if other.id in dag.after):
        found += [at + timedelta(seconds=before.seconds) for at in _wakes(others, before)]
    return sorted(found)


@cache
def _times(cron: str) -> list[datetime]:
    return cron_times.times(cron, _START, _START + _SPAN)
