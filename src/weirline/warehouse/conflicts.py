"""Retrying a transaction that Redshift has aborted for another's sake."""

import tenacity

from weirline.warehouse.connect import is_conflict

# A decorator for a function that runs one whole transaction, since all of it is rolled back.
retry_conflicts = tenacity.retry(
    retry=tenacity.retry_if_exception(is_conflict),
    wait=tenacity.wait_random_exponential(multiplier=0.2, max=10),
    stop=tenacity.stop_after_attempt(8),
    reraise=True,
)
