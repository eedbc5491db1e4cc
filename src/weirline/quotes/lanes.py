"""Where CoinMarketCap's responses lie in the landing.

live/DAY/TIME-RUN-COINS.json       what a run of the pipeline fetched
saved/DAY/TIME-CONTENT.json        what `weirline load` was given
history/LAST-FIRST-REQUEST.json    what repairs and backfills bought
"""

from datetime import datetime

from weirline.sources.landing import dated, digest

LIVE, SAVED, HISTORY = LANES = ("live/", "saved/", "history/")


def run_prefix(at: datetime, run_id: str) -> str:
    return f"{dated(LIVE, at)}-{digest(run_id)}-"


def live_key(at: datetime, run_id: str, request: object) -> str:
    """The same on each try of a run, which is how a retry finds what it has paid for."""
    return f"{run_prefix(at, run_id)}{digest(request)}.json"
