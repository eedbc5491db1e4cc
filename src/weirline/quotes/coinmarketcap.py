"""Calls to CoinMarketCap: paced, bounded in size and time, and careful with the key."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self
from urllib.parse import urlencode

import requests
import urllib3
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from weirline.config import Quotes
from weirline.errors import WeirlineError
from weirline.progress import say
from weirline.quotes import response
from weirline.quotes.credits import Usage
from weirline.quotes.response import BadResponse, Response
from weirline.quotes.schedule import INTERVALS

HOST = "https://pro-api.coinmarketcap.com"
URL_VARIABLE = "WEIRLINE_CMC_URL"
KEY_HEADER = "X-CMC_PRO_API_KEY"
KEYLESS = "/public-api"
LATEST = "/v3/cryptocurrency/quotes/latest"
HISTORY = "/v3/cryptocurrency/quotes/historical"
MAP = "/v1/cryptocurrency/map"
KEY_INFO = "/v1/key/info"

# v3 refuses more ids. A credit buys a hundred, so full calls waste none.
IDS_PER_CALL = 400
POINTS_PER_CALL = 10_000
MAP_PAGE = 5_000
MAP_PAGES = 20
TRIES = 3

STORE_KEY = "Store a working key with `weirline secret API_KEY`."
_BILLING = "Activate or renew the plan at coinmarketcap.com/api."
_SPENT = (
    "The plan's credits are spent until its reset. "
    "`weirline doctor` gives a schedule that fits the plan."
)
_FIXES = {
    400: "Check `coins` and `currency` in weirline.toml.",
    **dict.fromkeys((401, 403, 1001, 1002, 1005, 1007), STORE_KEY),
    **dict.fromkeys((402, 1003, 1004), _BILLING),
    404: "Check `api_url` in weirline.toml.",
    1006: "The key's plan does not include this endpoint.",
    1009: _SPENT,
    1010: _SPENT,
}
_RATE_LIMITS = (429, 1008, 1011, 1022)
_UNKNOWN_IDS = re.compile(r"""Invalid values? for ["']id["']: ["']([0-9,]+)["',]""")


class CallRefused(WeirlineError):
    """A call that would be refused again: a wrong key or argument, or no credits left."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class _Busy(WeirlineError):
    """A call that failed without being billed, so that trying again soon costs nothing."""

    def __init__(self, message: str, wait: float = 2) -> None:
        super().__init__(message)
        self.wait = wait


@dataclass
class Client:
    """With no key, it uses the keyless route, which serves latest quotes and the map."""

    url: str
    key: str | None = field(default=None, repr=False)
    set_aside: Callable[[bytes], object] = lambda body: None  # gets each body that is unusable
    per_minute: int = 50
    timeout: float = 30
    sleep: Callable[[float], None] = time.sleep
    _calls: deque[float] = field(default_factory=deque, repr=False)

    @classmethod
    def of(cls, quotes: Quotes, key: str | None, **options: Any) -> Self:
        url = quotes.api_url or os.environ.get(URL_VARIABLE) or HOST
        return cls(url.rstrip("/"), (key or "").strip(" \t\r\n\ufeff") or None, **options)

    def latest(self, ids: Sequence[int], currency: str) -> Response | None:
        """None if the API knows none of the ids."""
        return self._for_coins(LATEST, ids, {"convert": currency})

    def history(
        self, ids: Sequence[int], currency: str, first: datetime, count: int, interval: str
    ) -> Response | None:
        """Up to `count` points for each coin, one for each interval from `first`."""
        end = first + count * INTERVALS[interval] - timedelta(seconds=1)
        span = {"time_start": f"{first.isoformat()}Z", "time_end": f"{end.isoformat()}Z"}
        return self._for_coins(
            HISTORY, ids, {"convert": currency, **span, "interval": interval, "count": count}
        )

    def listed(self) -> Iterator[Response]:
        """The pages of the map of active coins. They cost no credit."""
        for page in range(MAP_PAGES):
            reply = self._get(MAP, {"start": page * MAP_PAGE + 1, "limit": MAP_PAGE})
            yield reply
            if not isinstance(reply.data, list) or len(reply.data) < MAP_PAGE:
                return

    def usage(self) -> Usage:
        """What the key's plan allows and has left. It costs no credit."""
        if not self.key:
            raise CallRefused(f"No CoinMarketCap key is stored. {STORE_KEY}")
        return Usage.of(self._get(KEY_INFO, {}))

    def _for_coins(self, path: str, ids: Sequence[int], query: dict[str, Any]) -> Response | None:
        while ids:
            try:
                coins = {"id": ",".join(map(str, ids)), "skip_invalid": "true"}
                return self._get(path, coins | query)
            except CallRefused as refusal:
                # A refusal over unknown ids is free, and names them. It must not stop the rest.
                named = _UNKNOWN_IDS.search(str(refusal))
                unknown = set(named[1].split(",")) if named else set()
                known = [one for one in ids if str(one) not in unknown]
                if len(known) == len(ids):
                    raise
                ids = known
        return None

    def _get(self, path: str, query: Mapping[str, object]) -> Response:
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise CallRefused(f"The stored API_KEY has characters that no key has. {STORE_KEY}")
        url = f"{self.url}{'' if self.key else KEYLESS}{path}?{urlencode(query, safe=',:')}"
        retrying = Retrying(
            retry=retry_if_exception_type(_Busy),
            stop=stop_after_attempt(TRIES),
            wait=_announce_wait,
            sleep=self.sleep,
            reraise=True,
        )
        return retrying(self._try, url.rstrip("?"))

    def _try(self, url: str) -> Response:
        self._pace()
        reply, body = self._download(url)
        if reply.is_redirect:
            raise CallRefused(
                f"{self.url} answered with a redirect, which is not followed, since the key would "
                "go with it. Set `api_url` in weirline.toml to the final address."
            )
        try:
            opened = response.read(body)
            if not reply.ok:
                raise BadResponse("it gives no reason")
        except BadResponse as error:
            self.set_aside(body)
            raise _failure(reply, error) from None
        return opened

    def _pace(self) -> None:
        if len(self._calls) >= self.per_minute:
            self.sleep(max(0, self._calls.popleft() + 61 - time.monotonic()))
        self._calls.append(time.monotonic())

    def _download(self, url: str) -> tuple[requests.Response, bytes]:
        headers = {"Accept": "application/json"} | ({KEY_HEADER: self.key} if self.key else {})
        deadline, body = time.monotonic() + self.timeout, bytearray()
        try:
            with requests.get(
                url, headers=headers, timeout=self.timeout, stream=True, allow_redirects=False
            ) as reply:
                # read1 returns what has come, so a trickle cannot outlast the deadline.
                while len(body) <= response.MAX_BYTES and (
                    part := reply.raw.read1(2**16, decode_content=True)
                ):
                    body += part
                    if time.monotonic() > deadline:
                        raise requests.Timeout
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            raise WeirlineError(f"{self.url} timed out after {self.timeout:g} s.") from None
        except requests.RequestException as error:
            cause = getattr(error.args[0], "reason", error) if error.args else error
            raise _Busy(f"{self.url} could not be reached: {cause}") from None
        except urllib3.exceptions.HTTPError as error:
            raise WeirlineError(f"The response of {self.url} was cut off: {error}") from None
        if len(body) > response.MAX_BYTES:
            raise CallRefused(f"The response of {self.url} cannot be used: {response.TOO_LARGE}.")
        # A body that echoes the key must not carry it into a log or the bucket. Text too short to
        # be a key could be part of a price.
        if self.key and len(self.key) >= 8:
            return reply, bytes(body).replace(self.key.encode(), b"***")
        return reply, bytes(body)


def _failure(reply: requests.Response, error: BadResponse) -> WeirlineError:
    message = f"CoinMarketCap's response (HTTP {reply.status_code}) cannot be used: {error}."
    if reply.status_code == 403 and error.code is None:
        return WeirlineError(message)  # a proxy's or a firewall's page, which no new key would cure
    for code in (error.code or 0, reply.status_code):
        if code in _FIXES:
            return CallRefused(f"{message} {_FIXES[code]}", code)
        if code in _RATE_LIMITS:
            asked = reply.headers.get("Retry-After", "")[:9]
            next_minute = 61 - time.time() % 60  # the API counts calls by the clock's minute
            return _Busy(message, min(int(asked), 61) if asked.isdecimal() else next_minute)
        if 500 <= code < 600:
            return _Busy(message)
    return WeirlineError(message)


def _announce_wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, _Busy)
    if state.attempt_number < TRIES:
        say(f"{error} Trying again in {error.wait:.0f} s.")
    return error.wait
