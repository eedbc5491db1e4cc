"""How a load ends. Every load, of any source, goes through `loading` and so through `finish`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import redshift_connector
from botocore.exceptions import BotoCoreError, ClientError

from weirline.errors import WeirlineError
from weirline.progress import say
from weirline.warehouse import advice
from weirline.warehouse.connect import message


@dataclass
class Outcome:
    table: str
    rows_added: int = 0
    rows_replaced: int = 0
    seconds: float = 0
    error: str | None = None


@contextmanager
def loading(table: str) -> Iterator[Outcome]:
    """Add to the outcome's rows as each transaction commits."""
    outcome, start = Outcome(table), time.monotonic()
    try:
        with explained(table):
            yield outcome
    except BaseException as error:
        outcome.error = str(error) or type(error).__name__
        raise
    finally:
        outcome.seconds = time.monotonic() - start
        finish(outcome)


def finish(outcome: Outcome) -> None:
    if not outcome.error:
        say(
            f"{outcome.table}: {outcome.rows_added:,} rows added and {outcome.rows_replaced:,} "
            f"replaced, in {outcome.seconds:.1f} s."
        )


@contextmanager
def explained(table: str = "") -> Iterator[None]:
    """Give the failures of AWS and of the warehouse as messages."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise WeirlineError(f"A call to AWS failed: {error}") from None
    except redshift_connector.Error as error:
        mend = advice.on_denial(message(error), writes=table.split("."))
        raise WeirlineError(f"The warehouse failed: {message(error)}{mend}") from None
