import contextlib
import json
import math
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.quotes.bodies import AT, coin, envelope, error, latest
from weirline.quotes import response
from weirline.quotes.parse import parse
from weirline.quotes.quote_table import MEASURES
from weirline.quotes.response import BadResponse

NOON = datetime(2026, 3, 1, 12)
OLD_COIN = {"id": 1, "symbol": "C1", "quote": {"USD": {"price": 100.5, "last_updated": AT}}}
SERIES = {
    "id": 1,
    "symbol": "C1",
    "quotes": [{"timestamp": AT, "quote": {"USD": {"price": 100.5, "timestamp": AT}}}],
}


def parsed(body):
    return parse(response.read(body))


@pytest.mark.parametrize(
    ("data", "source"),
    [
        ([coin()], "live"),
        ({"1": OLD_COIN}, "live"),
        ({"C1": [OLD_COIN]}, "live"),
        (SERIES, "history"),
        ({"1": SERIES}, "history"),
        ({"C1": [SERIES]}, "history"),
    ],
    ids=["v3", "v1", "v2 by symbol", "v1 history", "v3 history", "v2 history by symbol"],
)
def test_every_shape_gives_the_same_quote(data, source):
    (quote,) = parsed(envelope(data, code=0)).quotes
    assert (quote.key, quote.symbol, quote.price) == ((1, "USD", NOON), "C1", 100.5)
    assert (quote.source, quote.is_history) == (source, source == "history")


def test_fields_are_matched_by_name_whatever_their_order_and_number():
    entry = coin(quote={"market_cap": 7, "brand_new": 3}, total_supply=9, cmc_rank=2.0)
    (quote,) = parsed(latest(dict(reversed(entry.items())))).quotes
    assert (quote.market_cap, quote.total_supply, quote.cmc_rank) == (7, 9, 2)
    assert quote.volume_24h is None


@pytest.mark.parametrize("value", [None, math.nan, math.inf, "n/a", True, [], 10**400, 1e-320])
def test_what_is_not_a_number_is_null(value):
    (quote,) = parsed(latest(coin(max_supply=value, cmc_rank=value))).quotes
    assert (quote.max_supply, quote.cmc_rank) == (None, None)


def test_a_coin_without_a_price_or_a_time_gives_no_row_and_stops_no_other():
    coins = coin(1, None), coin(2, 0), coin(3, at=None), coin(4) | {"quote": None}, coin(5)
    result = parsed(latest(*coins))
    assert [quote.coin_id for quote in result.quotes] == [5]
    assert result.skipped == {1: "no price", 2: "no price", 3: "no time", 4: "no price"}


@pytest.mark.parametrize("at", [AT, "2026-03-01T21:00:00+09:00", "2026-03-01 12:00:00"])
def test_the_quotes_own_time_in_utc_is_the_key(at):
    (quote,) = parsed(latest(coin(at=at, last_updated="2026-03-01T12:00:01Z"))).quotes
    assert quote.last_updated == NOON


def test_a_fresh_exchange_rate_does_not_make_a_dead_coins_price_new():
    dead = coin(quote={"symbol": "EUR"}, last_updated="2019-05-01T00:00:00Z")
    alive = coin(2, quote={"symbol": "EUR"}, last_updated="2026-03-01T11:59:01Z")
    times = [quote.last_updated for quote in parsed(latest(dead, alive)).quotes]
    assert times == [datetime(2019, 5, 1), NOON]


def test_an_inactive_coin_keeps_its_own_time_in_dollars_too():
    dead = coin(is_active=0, last_updated="2019-05-01T00:00:00Z")
    assert parsed(latest(dead)).quotes[0].last_updated == datetime(2019, 5, 1)


def test_text_is_cut_between_characters_to_the_columns_bytes():
    body = json.dumps({"data": [coin(name="币" * 100, symbol="a\0b\ud800")]}).encode()
    (quote,) = parsed(body).quotes
    assert (quote.name, quote.symbol) == ("币" * 85, "a\ufffdb\ufffd")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_an_editor_saved_it(encoding):
    body = latest(coin(name="比特币"))
    text = json.dumps(json.loads(body), indent="\t", ensure_ascii=False).replace("\n", " \r\n")
    assert parsed(f"\r\n{text}\r\n".encode(encoding)).quotes == parsed(body).quotes


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" \n", "empty"),
        (b"<html>Bad gateway</html>", "HTML page"),
        (latest()[:-20], "cut off"),
        (latest() + latest(), "more text after"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + latest(), "HTTP headers"),
        (latest(coin(name="é")).decode().encode("cp1252"), "encoding"),
        (latest().upper(), "lower case"),
        (b"// saved today\n" + latest(), 'line 1, column 1, near "// saved'),
        (b"[]", "not a JSON object"),
        (error("500", "Busy\n\x1b[2J"), r"error 500: Busy  \[2J$"),
        (envelope([{"id": 1, "rank": 1}]), "not from a quotes endpoint"),
        (envelope(7), "not a list or a map"),
        (b'{"data": ' + b"9" * 5000 + b"}", "thousands of digits"),
        (b'{"data": ' + b"[" * 32 + b"]" * 32 + b"}", "32 levels"),
        (b"[" * 1_000_000, "32 levels"),
        (b" " * response.MAX_BYTES + latest(), "32 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_body_is_refused_with_its_cause(body, cause):
    with pytest.raises(BadResponse, match=cause):
        parsed(body)


def test_nesting_up_to_the_limit_is_read():
    assert parsed(b'{"data": ' + b"[" * 31 + b"]" * 31 + b"}").quotes == []


NAMES = st.sampled_from(["id", "quote", "quotes", "USD", "price", "symbol", "last_updated", "tvl"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(AT),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
DAMAGE = st.dictionaries(NAMES, ANYTHING, max_size=2)


@settings(max_examples=150)
@given(ANYTHING | st.builds(lambda a, b: [coin(quote=a) | b], DAMAGE, DAMAGE), ANYTHING)
def test_any_json_gives_storable_quotes_or_a_refusal(data, status):
    with contextlib.suppress(BadResponse):
        for quote in parsed(json.dumps({"data": data, "status": status}).encode()).quotes:
            assert quote.price > 0 and quote.currency and quote.last_updated.tzinfo is None
            assert all(math.isfinite(getattr(quote, name) or 0) for name in MEASURES)


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one]], ids=["by id", "by symbol"])
def test_a_price_conversion_is_refused_by_its_endpoint(wrap):
    fifty = {"id": 1, "amount": 50, "quote": {"USD": {"price": 3_000_000, "last_updated": AT}}}
    with pytest.raises(BadResponse, match="price-conversion"):
        parse(response.read(envelope(wrap(fifty))))


def test_a_currency_that_is_named_by_its_id_gets_its_symbol_or_is_refused():
    def currency(quote):
        return parse(response.read(envelope([{"id": 1, "quote": quote}]))).quotes[0].currency

    priced = {"price": 1, "last_updated": AT}
    assert currency({"2781": priced}) == currency([priced | {"id": 2781}]) == "USD"
    with pytest.raises(BadResponse, match="convert_id"):
        currency({"9999": priced})
