"""Find coins' ids. Thousands of symbols are shared, so a symbol alone cannot name a coin."""

from dataclasses import dataclass
from typing import Any

from weirline.errors import BadInput, WeirlineError
from weirline.quotes.coinmarketcap import Client

MOST = 50


@dataclass(frozen=True)
class Matches:
    coins: list[dict[str, Any]]  # exact matches first, then by rank
    total: int
    simulated: bool


def search(client: Client, text: str) -> Matches:
    wanted = text.strip().casefold()
    if not wanted:
        raise BadInput("Give a symbol or part of a name, such as BTC or bitcoin.")
    matches, simulated = {}, False
    for page in client.listed():
        if not isinstance(page.data, list) or not all(isinstance(c, dict) for c in page.data):
            raise WeirlineError(f"{client.url} did not answer with CoinMarketCap's map of coins.")
        simulated = page.simulated
        for coin in page.data:
            names = [str(coin.get(part) or "").casefold() for part in ("symbol", "name", "slug")]
            exact = wanted in (*names, str(coin.get("id")))
            if exact or any(wanted in name for name in names):
                rank = coin.get("rank")
                order = not exact, rank if isinstance(rank, int | float) and rank else float("inf")
                shown = {part: coin.get(part) for part in ("id", "symbol", "name", "rank")}
                matches[str(coin.get("id"))] = order, shown
    best = sorted(matches.values(), key=lambda match: match[0])[:MOST]
    return Matches([shown for _, shown in best], len(matches), simulated)
