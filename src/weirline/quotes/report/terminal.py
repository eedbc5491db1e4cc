"""A day of one coin's price, in block characters."""

import math
from collections.abc import Sequence

from weirline.quotes.report import chart_data, figures
from weirline.quotes.report.chart_data import Point, Series

WIDTH, HEIGHT = 60, 8
BLOCKS = " ▁▂▃▄▅▆▇█"


def chart() -> str:
    """The largest coin of dbt.quote, in the environment that is attached."""
    largest = chart_data.series()[:1] if "quote" in chart_data.built() else []
    if not largest:
        return "No quotes yet."
    return draw(largest[0], chart_data.prices(largest)[largest[0].key])


def draw(series: Series, points: Sequence[Point]) -> str:
    start, end = points[0][0], points[-1][0]
    width = min(WIDTH, len(points))
    # Each column shows its last price, and stays empty if it has none.
    columns = {
        round((when - start) / (end - start) * (width - 1)) if end > start else 0: price
        for when, price in points
    }
    low, high = min(columns.values()), max(columns.values())
    steps = len(BLOCKS) - 1
    levels = {
        column: 1 + math.floor((price - low) / (high - low or 1) * (HEIGHT * steps - 1))
        for column, price in columns.items()
    }
    labels = {HEIGHT - 1: figures.price(high) if high > low else "", 0: figures.price(low)}
    margin = max(map(len, labels.values()))
    rows = [
        f"{labels.get(row, ''):>{margin}} │"
        + "".join(BLOCKS[max(0, min(steps, levels.get(x, 0) - row * steps))] for x in range(width))
        for row in reversed(range(HEIGHT))
    ]
    kind = ", simulated" if series.simulated else ""
    title = f"{series.name}: {figures.price(series.price)} {series.currency}{kind}"
    times = f"{' ' * margin}  {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
    # A coin's name must not drive the terminal.
    return "\n".join(["".join(filter(str.isprintable, title)), *map(str.rstrip, rows), times])
