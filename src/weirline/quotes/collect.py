"""One run of the pipeline: ask for the latest quotes, land them, and say what is due to load."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from weirline.config import Quotes
from weirline.errors import WeirlineError
from weirline.progress import say, several
from weirline.quotes.coinmarketcap import IDS_PER_CALL, CallRefused, Client
from weirline.quotes.lanes import live_key, run_prefix
from weirline.quotes.parse import Parsed, parse
from weirline.quotes.response import BadResponse, Response, read
from weirline.sources import cron_times
from weirline.sources.cron_times import utc_now
from weirline.sources.landing import Landing, date_of

STALE = timedelta(hours=1)


@dataclass(frozen=True)
class QuoteRun:
    """What stays the same on each try of a DAG run."""

    id: str
    at: datetime
    scheduled: bool = True


def collect(run: QuoteRun, quotes: Quotes, client: Client, landing: Landing) -> dict[str, datetime]:
    """Land this run's responses. Return their keys, each with the time of its newest quote."""
    landed = set(landing.keys(run_prefix(run.at, run.id)))
    if not client.key:
        say("No API_KEY is stored, so this uses the keyless route, which is meant for trials.")
    newest = {}
    for start in range(0, len(quotes.coins), IDS_PER_CALL):
        ids = quotes.coins[start : start + IDS_PER_CALL]
        key = live_key(run.at, run.id, (ids, quotes.currency))
        if key in landed and (body := landing.read(key)):
            say(f"An earlier try landed {key}, so it is not bought again.")
            parsed = parse(read(body))
        else:
            parsed = _land(client.latest(ids, quotes.currency), landing, key)
        _report(ids, parsed)
        if parsed.quotes:
            newest[key] = max(quote.last_updated for quote in parsed.quotes)
    if not newest:
        raise CallRefused(
            "None of the coins has a price. Check `coins` in weirline.toml: "
            "`weirline coins TEXT` finds ids."
        )
    return newest


def due(run: QuoteRun, quotes: Quotes, pending: set[str], own: set[str]) -> list[str]:
    """The keys to load now, with any that earlier runs left; none while `load_every` waits."""
    # If its own are no longer pending, an earlier try loaded them, and dbt has yet to follow.
    if quotes.load_interval and run.scheduled and own <= pending:
        wake = cron_times.load_due(date_of(min(pending)), quotes.load_interval)
        if run.at < wake:
            say(f"By load_every, the warehouse sleeps until {wake:%H:%M} UTC.")
            return []
    return sorted(pending | own)


def checked(response: Response, landing: Landing) -> Parsed:
    """Parse a fresh response. One that holds something other than quotes is set aside."""
    try:
        return parse(response)
    except BadResponse as error:
        landing.set_aside(response.body)
        raise WeirlineError(f"CoinMarketCap's response cannot be used: {error}.") from None


def name_skipped(parsed: Parsed) -> None:
    for why in sorted(set(parsed.skipped.values())):
        _name(f"No row, since it has {why}", (c for c, w in parsed.skipped.items() if w == why))


def _land(response: Response | None, landing: Landing, key: str) -> Parsed:
    parsed = checked(response, landing) if response else Parsed()
    if response and parsed.quotes:
        landing.land(key, response.body)
        label = "simulated " * response.simulated
        cost = "" if response.credits is None else f", for {several(response.credits, 'credit')}"
        say(f"Landed {several(len(parsed.quotes), label + 'quote')}{cost}: {key}")
    elif response:
        landing.set_aside(response.body)
    return parsed


def _report(ids: Sequence[int], parsed: Parsed) -> None:
    seen = {quote.coin_id for quote in parsed.quotes} | parsed.skipped.keys()
    _name("No row, since the API did not return it", set(ids) - seen)
    name_skipped(parsed)
    long_ago = utc_now() - STALE
    stale = {quote.coin_id for quote in parsed.quotes if quote.last_updated < long_ago}
    _name("Kept at its own time, since its price is over an hour old", stale)


def _name(what: str, coins: Iterable[int]) -> None:
    if ids := ", ".join(map(str, sorted(coins))):
        say(f"{what}: coin {ids}.")
