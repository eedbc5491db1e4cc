"""How a load ends. Every load, of any source, goes through `loading` and so through `finish`."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import redshift_connector
from botocore.exceptions import BotoCoreError, ClientError

from weirline.errors import WeirlineError
from weirline.history import loads
from weirline.history.change import Arrived, Change, Intent
from weirline.progress import say, several
from weirline.warehouse import advice
from weirline.warehouse.connect import message

COUNTS = ("rows_added", "rows_replaced", "rows_deleted")


class Rehearsed(Exception):
    """Rolls back a load that was only tried. Such a load is not reported."""


@dataclass
class Outcome:
    table: str
    rows_added: int = 0
    rows_replaced: int = 0
    rows_deleted: int = 0
    rows: int | None = None  # that the table holds afterwards
    load: int | None = None  # the number of its last entry in the table's log
    seconds: float = 0
    error: str | None = None
    # The rest is for the monitors.
    intent: Intent | None = None
    withdraws: int | None = None
    taken: Counter[str] | None = None  # the counts of new entries, without any that were caught up
    is_whole: bool = False
    is_of_files: bool = False
    definition: str = ""
    arrived: Arrived | None = None

    def take(
        self,
        rows: Mapping[str, int],
        arrivals: Iterable[Arrived],
        definition: str,
        is_whole: bool = False,
    ) -> None:
        """Note that something new from the source has been committed."""
        self.taken = self.taken or Counter()
        self.taken.update(rows)
        self.is_whole, self.definition = self.is_whole or is_whole, definition
        for each in arrivals:
            self.arrived = _together(self.arrived, each) if self.arrived else each

    @property
    def change(self) -> Change | None:
        """A load that failed has one only if it took some of its files and refused others."""
        rows, intent = self.taken, self.intent
        if rows is None:
            if self.error:
                return None
            rows = Counter(counts(self))
            if not (intent or self.load or rows.total()):
                return Change(self.table)  # It found nothing to take.
            intent = intent or "rebuild"
        added, replaced, deleted = (rows[name] for name in COUNTS)
        return Change(
            self.table,
            is_whole=self.is_whole,
            is_of_files=self.is_of_files,
            written=added + replaced,
            added=added,
            replaced=replaced,
            deleted=deleted,
            intent=intent,
            withdraws=self.withdraws,
            definition=self.definition,
            arrived=self.arrived,
        )


def _together(first: Arrived, then: Arrived) -> Arrived:
    """A column that one of them lacks is empty in all of its rows."""
    names = {**first.types, **then.types}
    types = {name: then.types.get(name) or first.types.get(name, "") for name in names}
    empty = {
        name: sum(
            each.empty.get(name, 0) if name in each.types else each.rows for each in (first, then)
        )
        for name in names
    }
    return Arrived(
        first.rows + then.rows,
        types,
        {name: count for name, count in empty.items() if count},
        first.is_declared and then.is_declared,
    )


@contextmanager
def loading(table: str) -> Iterator[Outcome]:
    """Add to the outcome's rows as each transaction commits."""
    outcome, start, is_real = Outcome(table), time.monotonic(), True
    try:
        with explained(table):
            yield outcome
    except Rehearsed:
        is_real = False
        raise
    except BaseException as error:
        # History keeps this, and what a team's own code raises may hold a secret.
        ours = isinstance(error, WeirlineError)
        outcome.error = str(error) if ours else f"{type(error).__name__}: see the task's log."
        outcome.taken = None  # A load that broke off is no measure of its source.
        raise
    finally:
        outcome.seconds = time.monotonic() - start
        if is_real:
            finish(outcome)


def counts(of: object) -> dict[str, int]:
    """What became of the rows of an outcome, of an entry, or of a followed prefix."""
    return {name: getattr(of, name) for name in COUNTS}


def in_words(rows: Mapping[str, int]) -> str:
    added, replaced, deleted = (rows[name] for name in COUNTS)
    if deleted:
        return f"{several(added, 'row')} added, {replaced:,} replaced and {deleted:,} deleted"
    return f"{several(added, 'row')} added and {replaced:,} replaced"


def finish(outcome: Outcome) -> None:
    rows = in_words(counts(outcome))
    if not outcome.error:
        say(f"{outcome.table}: {rows}, in {outcome.seconds:.1f} s.")
    said = outcome.error or rows
    loads.save(
        outcome.table,
        outcome.seconds,
        outcome.rows,
        said,
        failed=bool(outcome.error),
        load=outcome.load,
        change=outcome.change,
    )


@contextmanager
def explained(table: str = "") -> Iterator[None]:
    """Give the failures of AWS and of the warehouse as messages."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise WeirlineError(f"A call to AWS failed: {error}") from None
    except redshift_connector.Error as error:
        mend = advice.on_denial(message(error), writes=table.rsplit(".", 1))
        raise WeirlineError(f"The warehouse failed: {message(error)}{mend}") from None
