"""Each generated scenario is a coin of its own, so that hundreds share a few runs of dbt."""

from collections import defaultdict
from datetime import datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dbt_project import reference
from tests.dbt_project.project import CANDLE
from weirline.quotes.quote_table import Quote

MIDNIGHT = datetime(2026, 3, 1)
# What runs after each load. The marts fall behind dbt.quote, and behind each other.
RUNS = (
    ["+tag:marts"],
    [],
    ["quote", "fct_candle_hourly"],
    ["+tag:marts"],
    ["quote"],
    ["tag:marts"],
    ["+tag:marts"],
)

# Seconds from midnight: on and beside the edges of slots, hours and days, or anywhere.
seconds = st.one_of(
    st.builds(
        lambda day, slot, off: day * 86_400 + slot * 300 + off,
        st.sampled_from([0, 0, 0, -7, 1]),
        st.integers(-3, 13),
        st.sampled_from([-1, 0, 0, 1, 150, 151]),
    ),
    st.integers(-90_000, 90_000),
)
sightings = st.dictionaries(
    st.tuples(st.sampled_from(["USD", "USD", "EUR"]), seconds, st.booleans()),
    st.tuples(
        st.floats(5e-22, 1e27),
        st.sets(st.integers(0, len(RUNS) - 1), min_size=1, max_size=3),
    ),
    min_size=4,
    max_size=25,
)


def scenarios(count):
    """For each coin, its quotes and the loads that bring each of them."""
    drawn = []
    settings(max_examples=count)(given(sightings)(lambda scenario: drawn.append(scenario)))()
    return {
        coin: {
            Quote(
                coin,
                "SYM",
                f"Name of day {second // 86_400}",
                currency,
                price,
                MIDNIGHT + timedelta(seconds=second),
                source="history" if is_history else "live",
                is_history=is_history,
            ): loads
            for (currency, second, is_history), (price, loads) in scenario.items()
        }
        for coin, scenario in enumerate(drawn, start=1)
    }


def by_coin(rows):
    found = defaultdict(list)
    for row in sorted(rows):
        found[row[0]].append(row)
    return found


def test_any_order_of_loads_and_runs_ends_as_one_full_refresh_and_as_python_computes(project):
    coins = scenarios(300)
    for number, selection in enumerate(RUNS):
        project.load(*(q for coin in coins.values() for q, at in coin.items() if number in at))
        if selection:
            project.dbt("build", *selection, exclude=("resource_type:test", "test_type:unit"))

    quotes = by_coin(project.rows("quote", "coin_id, currency, last_updated, price, is_history"))
    hourly = by_coin(project.rows("fct_candle_hourly", CANDLE))
    daily = by_coin(project.rows("fct_candle_daily", CANDLE))
    gaps = by_coin(project.rows("fct_gap"))
    names = by_coin(project.rows("dim_coin", "coin_id, name, first_quoted_at, last_quoted_at"))
    for coin, scenario in coins.items():
        stored = reference.stored(scenario)
        assert quotes[coin] == sorted((*q.key, q.price, q.is_history) for q in stored), scenario
        assert hourly[coin] == reference.candles(stored, timedelta(hours=1)), scenario
        assert daily[coin] == reference.candles(stored, timedelta(days=1)), scenario
        assert gaps[coin] == reference.gaps(stored), scenario
        assert names[coin] == reference.coin(stored), scenario

    # The scenarios must hold the hard cases, or the above proves little.
    in_candles = sum(candle[-1] for candles in hourly.values() for candle in candles)
    kept = sum(map(len, quotes.values()))
    assert in_candles + 20 < kept < sum(map(len, coins.values()))

    incremental = project.everything()
    project.marts(full_refresh=True, vars={"test_history": True})
    assert project.everything() == incremental
