"""A simulated market that answers in CoinMarketCap's shapes. No price here is real.

A price depends only on the coin and the time, so history agrees with what was quoted live.
Credits are counted and limited as on the free plan, and start afresh with each server.
"""

import json
import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from weirline.config import Quotes
from weirline.quotes import coinmarketcap, credits, lanes, schedule
from weirline.sources import landing
from weirline.sources.cron_times import utc_now

KEY = "key-of-the-simulated-market"
LISTED = 5_000
HIGHEST_ID = 99_999
DEMO_COINS = 10
DAY = 86_400

# CoinMarketCap's own ids, so that a project's coins mean the same here and on AWS.
FAMILIAR = {
    1: ("BTC", "Bitcoin", 85_000.0, 20e6),
    1027: ("ETH", "Ethereum", 3_000.0, 120e6),
    825: ("USDT", "Tether USDt", 1.0, 180e9),
    52: ("XRP", "XRP", 2.0, 60e9),
    1839: ("BNB", "BNB", 700.0, 140e6),
    5426: ("SOL", "Solana", 150.0, 550e6),
    3408: ("USDC", "USDC", 1.0, 70e9),
    74: ("DOGE", "Dogecoin", 0.15, 150e9),
    2010: ("ADA", "Cardano", 0.5, 36e9),
    2: ("LTC", "Litecoin", 90.0, 76e6),
}
PER_DOLLAR = {"USD": 1.0, "EUR": 0.9, "GBP": 0.78, "JPY": 150.0, "BTC": 1 / 85_000}
CHANGES = {"1h": 3_600, "24h": DAY, **{f"{days}d": days * DAY for days in (7, 30, 60, 90)}}

Json = dict[str, Any]


@dataclass(frozen=True)
class Coin:
    id: int
    symbol: str
    name: str
    level: float
    supply: float
    waves: tuple[tuple[float, float, float], ...]

    def price(self, at: float, currency: str) -> float:
        swing = sum(size * math.sin(speed * at + phase) for size, speed, phase in self.waves)
        return self.level * math.exp(swing) * PER_DOLLAR.get(currency, 1.0)

    def identity(self) -> Json:
        return {"id": self.id, "name": self.name, "symbol": self.symbol, "is_active": 1}

    def rank(self) -> int:
        return list(FAMILIAR).index(self.id) + 1 if self.id in FAMILIAR else len(FAMILIAR) + self.id

    def measures(self, at: float, currency: str) -> Json:
        price = self.price(at, currency)
        worth = price * self.supply
        volume = worth * (0.03 + 0.01 * math.sin(at / DAY + self.id))
        return {"price": price, "volume_24h": volume, "market_cap": worth}


@cache
def coin(coin_id: int) -> Coin:
    dice = random.Random(coin_id)
    level = 10 ** dice.uniform(-9, 2)
    made_up = f"SIM{coin_id}", f"Simulated coin {coin_id}", level, 10 ** dice.uniform(5, 9) / level
    symbol, name, level, supply = FAMILIAR.get(coin_id, made_up)
    # Swings that grow with the root of their period add up to something like a random walk.
    daily = 0.0001 if level == 1 else 0.012
    periods = [DAY * 2.3**octave * dice.uniform(0.8, 1.2) for octave in range(-6, 6)]
    waves = [(daily * (p / DAY) ** 0.5, math.tau / p, dice.uniform(0, math.tau)) for p in periods]
    return Coin(coin_id, symbol, name, level, supply, tuple(waves))


def latest(ids: list[int], currency: str, now: float) -> list[Json]:
    at = now // 60 * 60 - 1
    entries = []
    for one in map(coin, sorted(ids)):
        quote = {"symbol": currency, **one.measures(at, currency), "tvl": None}
        for name, seconds in CHANGES.items():
            before = one.price(at - seconds, currency)
            quote[f"percent_change_{name}"] = round(100 * (quote["price"] / before - 1), 8)
        entries.append(
            {
                **one.identity(),
                "cmc_rank": one.rank(),
                "circulating_supply": one.supply,
                "total_supply": one.supply,
                "max_supply": 21_000_000 if one.id == 1 else None,
                "last_updated": _iso(at + 1),
                "quote": [{**quote, "last_updated": _iso(at)}],
            }
        )
    return entries


def history(ids: list[int], currency: str, times: range) -> Json:
    stamps = {at: _iso(at) for at in times}
    series = {}
    for one in map(coin, ids):
        points = [
            {"timestamp": iso, "quote": {currency: one.measures(at, currency) | {"timestamp": iso}}}
            for at, iso in stamps.items()
        ]
        series[str(one.id)] = {**one.identity(), "quotes": points}
    return series


def body(data: object, cost: int = 0, code: int = 0, message: str = "") -> bytes:
    status = {
        "timestamp": _iso(time.time()),
        "error_code": str(code),
        "error_message": message,
        "credit_count": cost,
        "notice": "Simulated by weirline. These are not real prices.",
        "simulated": True,
    }
    return json.dumps({"data": data, "status": status}).encode()


def land_a_day(bucket: str, quotes: Quotes) -> None:
    """Land the past day of the first few coins, for the pipeline's next run to load."""
    end = int(time.time()) // 300 * 300
    day = history(list(quotes.coins[:DEMO_COINS]), quotes.currency, range(end - DAY, end, 300))
    landing.Landing(bucket).land(lanes.live_key(utc_now(), "demo", quotes.currency), body(day))


class Refusal(Exception):
    """Its arguments are the HTTP status, CoinMarketCap's code and the message."""


class Market:
    """The server, on loopback, in a thread. `used` counts the credits that keyed calls spent."""

    def __init__(
        self,
        port: int = 0,
        *,
        limit: int = credits.FREE_PLAN,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.limit, self.used, self.clock = limit, 0, clock
        self._counting = threading.Lock()
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, reply = answer(self.path, self.headers[coinmarketcap.KEY_HEADER])
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, format: str, *args: Any) -> None:
                """Stay quiet: the task's log tells of each call."""

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def start(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def stop(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    __enter__ = start
    __exit__ = stop

    def answer(self, target: str, key: str | None) -> tuple[int, bytes]:
        url = urlsplit(target)
        path = url.path.removeprefix(coinmarketcap.KEYLESS)
        keyless = path != url.path
        try:
            if keyless and path not in (coinmarketcap.LATEST, coinmarketcap.MAP):
                raise Refusal(403, 1005, "An API key is required for this call.")
            if not keyless and not key:
                raise Refusal(401, 1002, "API key missing.")
            data, cost = self._route(path, dict(parse_qsl(url.query)))
            with self._counting:
                if cost and not keyless:
                    if self.used >= self.limit:
                        raise Refusal(429, 1010, "The month's credits are spent.")
                    self.used += cost
        except Refusal as refusal:
            status, code, message = refusal.args
            return status, body(None, 0, code, message)
        except (KeyError, ValueError) as error:
            return 400, body(None, 0, 400, f"A missing or invalid argument: {error}")
        return 200, body(data, cost)

    def _route(self, path: str, query: dict[str, str]) -> tuple[object, int]:
        currency = query.get("convert", "USD").upper()
        if path == coinmarketcap.LATEST:
            entries = latest(_ids(query), currency, self.clock())
            return entries, credits.price(len(entries))
        if path == coinmarketcap.HISTORY:
            ids, times = _ids(query), self._times(query)
            if len(ids) * len(times) > coinmarketcap.POINTS_PER_CALL:
                raise Refusal(
                    400, 400, f"A call gives at most {coinmarketcap.POINTS_PER_CALL} points."
                )
            return history(ids, currency, times), credits.price(len(ids) * len(times))
        if path == coinmarketcap.MAP:
            start = int(query.get("start", 1)) - 1
            page = sorted({*FAMILIAR, *range(1, LISTED + 1)})[start:][
                : int(query.get("limit", LISTED))
            ]
            return [coin(one).identity() | {"rank": coin(one).rank()} for one in page], 0
        if path == coinmarketcap.KEY_INFO:
            return self._key_info(), 0
        raise Refusal(404, 404, "No such endpoint.")

    def _times(self, query: dict[str, str]) -> range:
        start, end = (
            datetime.fromisoformat(query[f"time_{e}"]).timestamp() for e in ("start", "end")
        )
        step = int(schedule.INTERVALS[query.get("interval", "5m")].total_seconds())
        months = 1 if step < DAY else 12
        if start < self.clock() - months * 30.5 * DAY:
            raise Refusal(400, 400, f"Your plan allows {months} months of historical access.")
        count = int(query.get("count", 10))
        return range(int(start), int(min(end, self.clock())) + 1, step)[:count]

    def _key_info(self) -> Json:
        today = datetime.fromtimestamp(self.clock(), UTC)
        reset = datetime(today.year + today.month // 12, today.month % 12 + 1, 1, tzinfo=UTC)
        plan = {
            "credit_limit_monthly": self.limit,
            "credit_limit_monthly_reset_timestamp": _iso(reset.timestamp()),
            "rate_limit_minute": 600,
        }
        month = {"credits_used": self.used, "credits_left": max(0, self.limit - self.used)}
        return {"plan": plan, "usage": {"current_month": month}}


def _ids(query: dict[str, str]) -> list[int]:
    asked = {int(one) for one in query["id"].split(",")}
    if len(asked) > coinmarketcap.IDS_PER_CALL:
        raise Refusal(
            400, 400, f"At most {coinmarketcap.IDS_PER_CALL} ids can be asked for at once."
        )
    return [one for one in sorted(asked) if 0 < one <= HIGHEST_ID]


def _iso(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(at))
