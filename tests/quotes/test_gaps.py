from datetime import datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from weirline.config import Quotes
from weirline.quotes import credits, gaps
from weirline.quotes.coinmarketcap import POINTS_PER_CALL
from weirline.quotes.gaps import Span

START, STEP = datetime(2026, 3, 1), timedelta(minutes=5)


def span(first, count):
    return Span(START + first * STEP, START + (first + count) * STEP)


def slots(holes):
    return {
        (coin, start + place * STEP)
        for coin, spans in holes.items()
        for start, end in spans
        for place in range((end - start) // STEP)
    }


SPANS = st.lists(st.builds(span, st.integers(0, 300), st.integers(1, 120)), max_size=4)
HOLES = st.dictionaries(st.integers(1, 3), SPANS.map(gaps.union))


@given(HOLES, HOLES)
def test_taking_away_what_was_asked_is_a_difference_of_sets(holes, asked):
    left = gaps.without(holes, asked)
    assert slots(left) == slots(holes) - slots(asked)
    assert gaps.points(left, Quotes()) == len(slots(left))


@given(HOLES)
def test_calls_cover_every_hole_for_no_more_than_a_call_each(holes):
    calls = gaps.calls(holes, Quotes())
    covered = set().union(*(slots(dict.fromkeys(c.coins, (c.span,))) for c in calls))
    assert covered >= slots(holes)
    apart = sum(credits.price((b - a) // STEP) for spans in holes.values() for a, b in spans)
    assert sum(call.price for call in calls) <= apart


def test_large_holes_are_split_without_wasting_a_credit():
    for coins, count in ((5_000, 72), (3, 8_000), (1, 25_000), (133, 300)):
        calls = gaps.calls({coin: [span(0, count)] for coin in range(coins)}, Quotes())
        assert sum(call.points for call in calls) == coins * count
        assert sum(call.price for call in calls) == credits.price(coins * count)
        assert all(call.points <= POINTS_PER_CALL and len(call.coins) <= 100 for call in calls)


def test_small_holes_near_each_other_share_a_credit():
    calls = gaps.calls({1: [span(0, 1), span(50, 2), span(500, 1)]}, Quotes())
    assert [call.span for call in calls] == [span(500, 1), span(0, 52)]
