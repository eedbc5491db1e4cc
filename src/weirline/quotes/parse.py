"""Quotes out of any shape that CoinMarketCap has used: v1, v2 and v3, latest and historical."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from weirline.quotes.quote_table import COUNTS, CURRENCY_BYTES, MEASURES, TEXT_BYTES, Quote, Source
from weirline.quotes.response import BadResponse, Response

YEARS = range(2000, 2200)
SAME_TIME = timedelta(minutes=2)
CURRENCIES = {"1": "BTC", "1027": "ETH", "2781": "USD", "2790": "EUR", "2791": "GBP"}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

Json = dict[str, Any]


@dataclass
class Parsed:
    quotes: list[Quote] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)  # why a coin's quote gave no row


def parse(response: Response) -> Parsed:
    """Every usable quote in a response. One bad coin does not stop the others."""
    parsed = Parsed()
    for coin in _coins(response.data):
        coin_id = _count(coin.get("id"))
        if coin_id is None:
            continue
        is_history = "quotes" in coin
        kind: Source = "history" if is_history else "live"
        source: Source = "simulated" if response.simulated else kind
        symbol, name = (_text(coin.get(part), TEXT_BYTES) for part in ("symbol", "name"))
        for point in _objects(coin["quotes"]) if is_history else [coin]:
            for currency, quote in _by_currency(point.get("quote")) or [("", {})]:
                price, at = _number(quote.get("price")), _priced_at(point, quote, currency)
                if price is None or price <= 0:
                    parsed.skipped[coin_id] = "no price"
                elif at is None or not currency:
                    parsed.skipped[coin_id] = "no time" if currency else "no currency"
                else:
                    values = point | quote
                    head = coin_id, symbol, name, currency, price, at, source, is_history
                    measures = map(_number, map(values.get, MEASURES))
                    counts = map(_count, map(values.get, COUNTS))
                    parsed.quotes.append(Quote._make((*head, *measures, *counts)))
    return parsed


def _coins(data: object) -> list[Json]:
    """Coins come as a list, a map of coins, a map of lists of coins, or one bare series."""
    if isinstance(data, dict):
        data = [data] if "id" in data else list(data.values())
    if not isinstance(data, list):
        raise BadResponse('its "data" is not a list or a map of coins')
    found = [one for entry in data for one in _objects(entry)]
    coins = [one for one in found if "quote" in one or "quotes" in one]
    if found and not coins:
        raise BadResponse('nothing in its "data" has a "quote": it is not from a quotes endpoint')
    if any("amount" in one for one in coins):
        raise BadResponse(
            "it is from /tools/price-conversion, which prices an amount and not one coin. "
            "Save /v3/cryptocurrency/quotes/latest instead"
        )
    return coins


def _objects(value: object) -> Iterator[Json]:
    return (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict))


def _by_currency(quote: object) -> list[tuple[str, Json]]:
    if isinstance(quote, dict):
        pairs = [(_symbol(name), one) for name, one in quote.items() if isinstance(one, dict)]
    else:
        pairs = [(one.get("symbol") or _symbol(one.get("id")), one) for one in _objects(quote)]
    return [(_text(str(name or "").strip().upper(), CURRENCY_BYTES) or "", q) for name, q in pairs]


def _symbol(name: object) -> object:
    """Asked by `convert_id`, the API names a currency by its id."""
    if (text := str(name).strip()).isdecimal() and text not in CURRENCIES:
        raise BadResponse(
            f"its currency is the id {text:.20}, which has no symbol here. "
            "Ask with `convert`, not `convert_id`"
        )
    return CURRENCIES.get(text, name)


def _priced_at(point: Json, quote: Json, currency: str) -> datetime | None:
    """When the price was made. It is never the time of asking, so a stale price stays old."""
    own = _time(quote.get("last_updated") or quote.get("timestamp"))
    if own and currency == "USD" and point.get("is_active") != 0:
        return own
    coins = _time(point.get("last_updated") or point.get("timestamp"))
    # A converted quote bears the time of the exchange rate, which is fresh even for a dead coin.
    # v3 can give all its quotes one time in USD too, so an inactive coin's is not trusted.
    if own and coins and abs(own - coins) > SAME_TIME:
        return coins
    return own or coins


def _time(value: object) -> datetime | None:
    try:
        at = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        return None
    if at.year not in YEARS:
        return None
    return at.astimezone(UTC).replace(tzinfo=None) if at.tzinfo else at


def _number(value: Any) -> float | None:
    """A double that Redshift can hold, or None for anything else."""
    if value is None or value is True or value is False:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == 0 or 2.3e-308 < abs(number) < 1.79e308 else None


def _count(value: object) -> int | None:
    number = _number(value)
    return (
        int(number) if number is not None and number.is_integer() and abs(number) < 2**53 else None
    )


def _text(value: object, size: int) -> str | None:
    """Text that fits a column of `size` bytes, cut between characters."""
    if value is None or isinstance(value, dict | list):
        return None
    return _UNSTORABLE.sub("\ufffd", str(value)).encode()[:size].decode(errors="ignore") or None
