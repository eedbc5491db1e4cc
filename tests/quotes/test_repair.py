import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import pytest

from tests.quotes.bodies import envelope, error
from weirline.config import Quotes
from weirline.quotes import appender, coinmarketcap, gaps, ingest
from weirline.quotes import market as simulated
from weirline.quotes.coinmarketcap import CallRefused, Client
from weirline.quotes.gaps import Span
from weirline.quotes.lanes import live_key
from weirline.quotes.quote_table import Quote
from weirline.quotes.repair import Repair, Repaired
from weirline.sources.landing import Landing
from weirline.warehouse import data_api
from weirline.warehouse.connect import connect

NOW = datetime(2026, 3, 31)  # a day before the credits are renewed
LIVE_NEEDS = 294
STEP, HOUR, DAY = timedelta(minutes=5), timedelta(hours=1), timedelta(days=1)


def seconds(moment):
    return moment.replace(tzinfo=UTC).timestamp()


@pytest.fixture
def repair(warehouse, market):
    market.clock = lambda: seconds(NOW)
    landing, database = Landing(warehouse.bucket), warehouse.deployment.warehouse
    return Repair(
        Quotes(coins=(1, 2, 3)),
        Client(market.url, simulated.KEY),
        landing,
        query=partial(data_api.query, database),
        load=partial(ingest.load_landed, landing, database),
        now=NOW,
    )


@pytest.fixture
def collected(warehouse):
    """Store live quotes, which drift by up to a minute, between each pair of hours ago."""

    def store(*stretches, coins=(1, 2, 3)):
        quotes = [
            Quote(coin, "C", "C", "USD", 1.0, NOW - run * STEP - timedelta(seconds=run * 37 % 59))
            for oldest, newest in stretches
            for run in range(newest * 12, oldest * 12 + 1)
            for coin in coins
        ]
        with connect(warehouse.deployment.warehouse) as connection:
            appender.load(connection, quotes)

    return store


def test_a_six_hour_outage_is_closed_at_the_predicted_cost(warehouse, market, repair, collected):
    collected((10, 8), (2, 0))
    live = warehouse.query("select * from public.quote order by coin_id, last_updated")
    assert repair.recent() == Repaired(rows_added=3 * 71, predicted=3, credits=3)
    assert market.used == 3
    assert repair.recent() == Repaired() and market.used == 3
    kept = "select * from public.quote where not is_history order by coin_id, last_updated"
    assert warehouse.query(kept) == live
    times = [row[0] for row in warehouse.query("select last_updated from public.quote order by 1")]
    assert max(b - a for a, b in pairwise(times)) < STEP * 1.5


def test_with_the_budget_gone_it_says_so_and_spends_nothing(market, repair, collected, capsys):
    collected((10, 8), (2, 0))
    market.used = before = market.limit - LIVE_NEEDS
    assert repair.recent() == Repaired(unaffordable=213) and market.used == before
    assert "213 quotes stay missing: the credit budget is spent" in capsys.readouterr().err
    market.used -= 1
    assert repair.recent() == Repaired(rows_added=99, predicted=1, credits=1, unaffordable=114)
    assert market.limit - market.used == LIVE_NEEDS


def test_credits_that_others_spend_meanwhile_are_noticed(market, repair, monkeypatch):
    monkeypatch.setattr(gaps, "POINTS_PER_CALL", 300)
    monkeypatch.setattr("weirline.quotes.repair.RECOUNT_AFTER", 1)
    history = repair.client.history

    def while_another_spends(*arguments):
        reply = history(*arguments)
        market.used = market.limit - LIVE_NEEDS
        return reply

    monkeypatch.setattr(repair.client, "history", while_another_spends)
    outcome = repair.backfill(Span(NOW - 2 * DAY, NOW - DAY))
    assert (outcome.predicted, outcome.credits, outcome.unaffordable) == (9, 3, 600)


def test_the_landing_is_used_before_any_credit(warehouse, market, repair, collected):
    collected((2, 1))
    for run in range(12):
        at = NOW - run * STEP
        key = live_key(at, "run", None)
        repair.landing.land(key, simulated.body(simulated.latest([1, 2, 3], "USD", seconds(at))))
        if run % 2:  # as if its rows had been loaded, and then lost with a restored snapshot
            repair.landing.settle([key])
    for stray in ("live/2026-03-30/23 notes.txt", "history/notes.txt"):
        repair.landing.land(stray, b"put here by hand")
    outcome = repair.recent()
    assert outcome.rows_added >= 3 * 10 and market.used == 0
    assert (
        gaps.find(repair.query, repair.quotes, Span(NOW - DAY, NOW - 3 * STEP), extend=False) == {}
    )


def test_a_series_runs_from_its_first_quote_and_dead_coins_are_left_alone(repair, collected):
    collected((3, 2), coins=[1])
    collected((1_000, 1_000), (1, 0), coins=[2])
    collected((1_000, 1_000), coins=[3])
    assert gaps.find(repair.query, repair.quotes, Span(NOW - DAY, NOW), extend=False) == {
        1: [Span(NOW - 2 * HOUR + STEP, NOW)],
        2: [Span(NOW - DAY, NOW - HOUR)],
    }


def test_an_interrupted_backfill_resumes_without_paying_twice(
    warehouse, market, repair, monkeypatch, capsys
):
    monkeypatch.setattr(gaps, "POINTS_PER_CALL", 300)
    day, shown = Span(NOW - 2 * DAY, NOW - DAY), []
    assert replace(repair, confirm=shown.append).backfill(day).credits == market.used == 0
    assert shown == [9] and "costs 9 credits" in capsys.readouterr().err
    history = repair.client.history

    def until_interrupted(*arguments):
        if market.used:
            raise KeyboardInterrupt
        return history(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(repair.client, "history", until_interrupted)
        repair.backfill(day)
    assert repair.backfill(day) == Repaired(rows_added=3 * 288, predicted=6, credits=6)
    warehouse.query("delete from public.quote")
    assert repair.backfill(day) == Repaired(rows_added=3 * 288) and market.used == 9


def test_two_backfills_at_once_buy_each_quote_once(warehouse, market, repair):
    both_have_planned = threading.Barrier(2, timeout=120)
    repair = replace(repair, confirm=lambda price: both_have_planned.wait() >= 0)
    spans = Span(NOW - 300 * STEP, NOW - 100 * STEP), Span(NOW - 400 * STEP, NOW - 200 * STEP)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(repair.backfill, spans))
    assert sorted(one.credits for one in outcomes) == [3, 6] and market.used == 9
    assert warehouse.query("select count(*) from public.quote") == [(900,)]


def test_what_another_task_loads_meanwhile_is_not_bought(market, repair, collected):
    collected((4, 3))

    def after_the_pipelines_own_load(keys):
        collected((3, 0))
        return 0

    assert replace(repair, load=after_the_pipelines_own_load).recent() == Repaired()
    assert market.used == 0


def test_what_the_api_has_no_data_for_is_not_bought_again(market, repair, capsys):
    repair = replace(repair, quotes=Quotes(coins=(1, simulated.HIGHEST_ID + 1)))
    hour = Span(NOW - 2 * HOUR, NOW - HOUR)
    assert repair.backfill(hour) == Repaired(rows_added=12, predicted=1, credits=1, no_data=12)
    assert repair.backfill(hour) == Repaired(no_data=12) and market.used == 1
    assert "12 quotes stay missing: the API has no data" in capsys.readouterr().err
    in_euros = replace(repair, quotes=Quotes(currency="EUR"))
    assert in_euros.backfill(hour).rows_added == 12


def test_what_the_plan_cannot_reach_is_left_out_of_the_price(market, repair, capsys):
    oldest = datetime(2026, 3, 1)  # a month and a day's margin before the end of March
    outcome = repair.backfill(Span(oldest - 10 * DAY, oldest + HOUR))
    assert outcome == Repaired(rows_added=36, predicted=1, credits=1, unreachable=3 * 2_880)
    assert "reaches back to 2026-03-01 00:00" in capsys.readouterr().err and market.used == 1


def test_without_a_key_or_a_plan_that_has_history_it_says_so(api, market, repair, capsys):
    hour = Span(NOW - 2 * HOUR, NOW - HOUR)
    assert replace(repair, client=Client(market.url)).backfill(hour) == Repaired(unreachable=36)
    assert "weirline secret API_KEY" in capsys.readouterr().err
    api.replies = [*2 * [market.answer(coinmarketcap.KEY_INFO, "key")], (403, error(1006))]
    outcome = replace(repair, client=Client(api.url, "key")).backfill(hour)
    assert outcome == Repaired(predicted=1, unreachable=36)


def test_what_was_bought_before_a_refusal_is_loaded(warehouse, api, market, repair, monkeypatch):
    monkeypatch.setattr(gaps, "POINTS_PER_CALL", 300)
    series = simulated.history([1], "USD", range(10**9, 10**9 + 1))
    api.replies = [
        *2 * [market.answer(coinmarketcap.KEY_INFO, "key")],
        envelope(series),
        error(1010),
    ]
    with pytest.raises(CallRefused, match="credits are spent"):
        replace(repair, client=Client(api.url, "key")).backfill(Span(NOW - 2 * DAY, NOW - DAY))
    assert warehouse.query("select source from public.quote") == [("history",)]


def test_a_weekend_with_no_run_due_is_no_hole(repair, collected, market):
    weekdays = replace(repair, quotes=Quotes(coins=(1, 2, 3), schedule="*/5 * * * 1-5"))
    collected((80, 72), (24, 0))  # NOW is a Tuesday's midnight
    assert weekdays.recent() == Repaired()
    # Two hours of Friday are missing.
    collected((80, 74), (24, 0), coins=(4,))
    late = replace(weekdays, quotes=weekdays.quotes.model_copy(update={"coins": (4,)}))
    assert late.recent() == Repaired(rows_added=23, predicted=1, credits=1)
