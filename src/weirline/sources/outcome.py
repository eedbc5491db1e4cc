"""How a load ends. Every load, of any source, goes through `loading` and so through `finish`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import redshift_connector
from botocore.exceptions import BotoCoreError, ClientError

from weirline.errors import WeirlineError
from weirline.history import loads
from weirline.progress import say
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
        return f"{added:,} rows added, {replaced:,} replaced and {deleted:,} deleted"
    return f"{added:,} rows added and {replaced:,} replaced"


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
