from datetime import UTC, datetime

import pytest

from weirline.quotes.coinmarketcap import CallRefused, Client
from weirline.quotes.market import KEY, Market
from weirline.quotes.parse import parse

NOW = datetime(2026, 3, 1, 12)


@pytest.fixture
def market():
    with Market(limit=5, clock=NOW.replace(tzinfo=UTC).timestamp) as running:
        yield running


def test_prices_are_labelled_plausible_and_the_same_live_and_in_history(market):
    client = Client(market.url, KEY)
    live = parse(client.latest([1, 825, 4_999], "USD")).quotes
    assert {quote.source for quote in live} == {"simulated"}
    bitcoin, tether, _ = live
    assert 40_000 < bitcoin.price < 200_000 and tether.price == pytest.approx(1, abs=0.01)
    (past,) = parse(client.history([1], "USD", bitcoin.last_updated, 1, "5m")).quotes
    assert (past.price, past.source, past.is_history) == (bitcoin.price, "simulated", True)


def test_keyed_calls_cost_credits_until_the_plan_is_spent(market):
    client = Client(market.url, KEY)
    assert client.latest(range(1, 102), "USD").credits == 2
    assert client.history([1, 2], "USD", datetime(2026, 2, 28), 101, "5m").credits == 3
    usage = client.usage()
    assert (usage.used, usage.left, usage.resets_at) == (5, 0, datetime(2026, 4, 1))
    with pytest.raises(CallRefused, match="1010"):
        client.latest([1], "USD")
    assert parse(Client(market.url).latest([1], "USD")).quotes


def test_it_refuses_what_the_real_api_refuses(market):
    with pytest.raises(CallRefused, match="1005"):
        Client(market.url).history([1], "USD", NOW, 1, "5m")
    with pytest.raises(CallRefused, match="400 ids"):
        Client(market.url).latest(range(1, 402), "USD")
    with pytest.raises(CallRefused, match="1 months of historical access"):
        Client(market.url, KEY).history([1], "USD", datetime(2026, 1, 1), 1, "5m")
