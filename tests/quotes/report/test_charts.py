from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from weirline.quotes.report import charts, figures, terminal
from weirline.quotes.report.chart_data import Candle, Series

START = datetime(2026, 3, 1)
STEP = timedelta(minutes=5)
prices = st.floats(min_value=0, exclude_min=True, allow_infinity=False)


def points(*values):
    return [(START + index * STEP, value) for index, value in enumerate(values) if value]


def series(name="Bitcoin", simulated=0):
    return Series(1, "USD", "BTC", name, 4.0, None, START, 4, simulated)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (83799.62851, "83,799.63"),
        (0.99956037, "0.99956"),
        (0.000012345678, "0.000012346"),
        (5.3e-22, "5.3000e-22"),
        (1.5e26, "1.5000e26"),
    ],
)
def test_a_price_keeps_five_digits_at_any_size(value, text):
    assert figures.price(value) == text


@given(st.lists(prices, min_size=1, max_size=6))
def test_any_prices_fit_the_chart_under_distinct_labels_that_stand_where_they_say(values):
    chart = charts.line(points(*values), ())
    scale = charts.Scale.over(values)

    assert all(0 <= x <= 100 and 0 < y < 100 for line in chart.lines for x, y in line)
    assert 1 < len({label for _, label in chart.ticks}) == len(chart.ticks) <= 6
    assert all(scale.y(Decimal(label.replace(",", ""))) == y for y, label in chart.ticks)
    assert len(terminal.draw(series(), points(*values)).splitlines()) == terminal.HEIGHT + 2


def test_the_line_breaks_at_a_gap():
    chart = charts.line(given := points(1, 2, None, 3, 4), [given[2][0]])
    assert [[x for x, _ in line] for line in chart.lines] == [[0, 25], [75, 100]]
    assert chart.holes == [(25, 75)]


def test_a_candles_wick_spans_its_range_and_its_body_its_open_and_close():
    (bar,) = charts.candlesticks([Candle(START, 3, 5, 1, 2)], timedelta(hours=1)).bars
    y = charts.Scale.over([1, 5]).y
    assert (bar.high, bar.top, bar.bottom, bar.low) == (y(5), y(3), y(2), y(1))
    assert bar.high < bar.low
    assert bar.x + bar.width / 2 < 100


def test_the_terminal_chart_leaves_a_gap_empty_and_lets_no_name_drive_the_terminal():
    drawn = terminal.draw(series("A\x1b[2J\nB", simulated=1), points(1, 1, None, None, None, 4, 4))
    title, top, *_, bottom, times = drawn.splitlines()
    assert title == "A[2JB: 4.0000 USD, simulated"
    assert (top, bottom) == ("4.0000 │  ██", "1.0000 │▁ ██")
    assert times.strip() == "2026-03-01 00:00 to 2026-03-01 00:30 UTC"
