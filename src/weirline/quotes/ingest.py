"""From the landing into the warehouse: the one way by which quotes get there."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from weirline.deployment import Warehouse
from weirline.history.change import Intent
from weirline.progress import say, several
from weirline.quotes import appender, arrived, response
from weirline.quotes.lanes import LANES
from weirline.quotes.parse import parse
from weirline.quotes.quote_table import TABLE, Quote
from weirline.quotes.response import BadResponse
from weirline.sources.landing import Landing
from weirline.sources.outcome import loading
from weirline.warehouse.conflicts import retry_conflicts
from weirline.warehouse.connect import connect

# This bounds memory. A response is never split between transactions.
ROWS_PER_LOAD = 100_000
READ_AHEAD = 8


def load_landed(
    landing: Landing,
    warehouse: Warehouse,
    keys: Sequence[str],
    *,
    intent: Intent | None = "backfill",
    definition: str = "",
    is_repeat: bool = False,
) -> int:
    """Load these responses and return the rows added. Loading one again adds nothing.

    The other arguments are for the monitors. Only the live load has no `intent`, and it
    `is_repeat` if an earlier try has loaded all of its responses.
    """
    role = warehouse.copy_role_arn
    staging = appender.Staging(landing.bucket, role) if role else None
    done = 0
    with loading(TABLE) as outcome, connect(warehouse) as connection:
        outcome.intent = intent
        for some, quotes in _loads(landing, keys):
            added, replaced = retry_conflicts(appender.load)(connection, quotes, staging)
            outcome.rows_added += added
            outcome.rows_replaced += replaced
            if not is_repeat or added or replaced:
                rows = {"rows_added": added, "rows_replaced": replaced}
                outcome.take(rows, [arrived.of(quotes)], definition)
            landing.settle(some)
            done += len(some)
            say(f"Loaded {done:,} of {several(len(keys), 'response')}.")
            quotes.clear()
        (outcome.rows,) = connection.cursor().execute(f"select count(*) from {TABLE}").fetchone()
    return outcome.rows_added


def rebuild(landing: Landing, warehouse: Warehouse) -> int:
    """Load everything that ever landed. It spends no credit."""
    keys = [key for lane in LANES for key in landing.keys(lane)]
    return load_landed(landing, warehouse, keys, intent="rebuild")


def _loads(landing: Landing, keys: Sequence[str]) -> Iterator[tuple[list[str], list[Quote]]]:
    """At least one load, even of nothing, so that the table exists before dbt reads it."""
    some: list[str] = []
    quotes: list[Quote] = []
    for key, body in _bodies(landing, keys):
        if len(quotes) >= ROWS_PER_LOAD:
            yield some, quotes
            some, quotes = [], []
        if body is None and landing.is_expected(key):
            continue  # its marker stays, for a later load
        some.append(key)
        # Neither of these faults may hold up the responses that come after.
        if body is None:
            say(f"{key} never reached the landing, or was deleted, so it is not loaded.")
            continue
        try:
            quotes += parse(response.read(body)).quotes
        except BadResponse as error:
            say(f"{key} in the landing is not loaded: {error}.")
    yield some, quotes


def _bodies(landing: Landing, keys: Sequence[str]) -> Iterator[tuple[str, bytes | None]]:
    with ThreadPoolExecutor(READ_AHEAD) as pool:
        for start in range(0, len(keys), READ_AHEAD):
            some = keys[start : start + READ_AHEAD]
            yield from zip(some, pool.map(landing.read, some), strict=True)
