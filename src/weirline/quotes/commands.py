"""Loading quotes from the command line, which has no route to the warehouse and no grant in it.

It lands responses, and the DAG `quote-load` loads them, so that there is one loader.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from weirline.config import Quotes
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.operate import runs
from weirline.quotes import saved, stored_key
from weirline.quotes.coinmarketcap import STORE_KEY, Client
from weirline.quotes.gaps import Span
from weirline.quotes.lanes import LANES
from weirline.quotes.repair import Repair, Repaired
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import Landing
from weirline.warehouse import data_api


def load(files: dict[str, Path], *, rebuild: bool = False) -> int:
    """Land files that `saved.check` has passed, load them, and return the rows added."""
    saved.land(Landing(Deployment.current().bucket), files)
    run = runs.run("quote-load", conf={"rebuild": rebuild}).check()
    return int(run.result("load")["rows_added"])


def backfill(quotes: Quotes, span: Span, confirm: Callable[[int], bool]) -> Repaired:
    deployment = Deployment.current()
    landing = Landing(deployment.bucket)
    key = stored_key.stored_key(deployment.secrets_prefix)
    client = Client.of(quotes, key, set_aside=landing.set_aside)

    def load_keys(keys: Sequence[str]) -> int:
        if not keys:
            return 0
        landing.mark(set(keys) - set(landing.pending(*LANES)))
        return load({})

    query = partial(data_api.query, deployment.warehouse)
    outcome = Repair(quotes, client, landing, query, load_keys, utc_now(), confirm).backfill(span)
    if outcome.unreachable and not client.key:
        raise WeirlineError(f"No history was fetched, since no key is stored. {STORE_KEY}")
    return outcome
