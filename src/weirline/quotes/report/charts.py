"""Where things go on a chart, in percent of its width and height, from the top left.

The page stretches a chart to any width and writes the labels as text, so they stay legible.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from weirline.quotes.report import figures
from weirline.quotes.report.chart_data import Candle, Point

LEAST_CANDLES = 24  # a chart has room for this many, so that its first few are not drawn huge
# A flat series is drawn in a band this wide, relative to its price.
NARROWEST = Decimal("1e-4")


@dataclass(frozen=True)
class Scale:
    """Prices from `low` to `high`. In decimals, since a float's padding can overflow."""

    low: Decimal
    high: Decimal

    @classmethod
    def over(cls, prices: Sequence[float]) -> "Scale":
        low, high = Decimal(min(prices)), Decimal(max(prices))
        margin = max((high - low) / 12, abs(high) * NARROWEST) or Decimal(1)
        return cls(low - margin, high + margin)

    def y(self, price: float | Decimal) -> float:
        return round(float((self.high - Decimal(price)) / (self.high - self.low)) * 100, 2)

    def ticks(self) -> list[tuple[float, str]]:
        """Two to five round prices."""
        least = (self.high - self.low) / 5
        steps = (Decimal(digit).scaleb(least.adjusted()) for digit in (1, 2, 5, 10))
        step = next(step for step in steps if step >= least)
        counts = range(int(max(self.low, Decimal(0)) / step), int(self.high / step) + 1)
        return [
            (self.y(count * step), figures.to_place(count * step, step.adjusted()))
            for count in counts
            if count * step >= self.low
        ]


@dataclass(frozen=True)
class CandleBar:
    candle: Candle
    x: float
    width: float
    high: float
    low: float
    top: float
    bottom: float


@dataclass(frozen=True)
class Chart:
    start: datetime
    end: datetime
    ticks: Sequence[tuple[float, str]]
    lines: Sequence[Sequence[tuple[float, float]]] = ()
    holes: Sequence[tuple[float, float]] = ()
    bars: Sequence[CandleBar] = ()


def line(points: Sequence[Point], gap_ends: Collection[datetime]) -> Chart:
    """The price as a line, which breaks at each gap."""
    scale = Scale.over([price for _, price in points])
    start, end = points[0][0], points[-1][0]

    def x(when: datetime) -> float:
        return round((when - start) / (end - start) * 100, 2) if end > start else 50

    lines, holes = [[(x(start), scale.y(points[0][1]))]], []
    for (before, _), (when, price) in pairwise(points):
        if when in gap_ends:
            holes.append((x(before), x(when)))
            lines.append([])
        lines[-1].append((x(when), scale.y(price)))
    return Chart(start, end, scale.ticks(), lines=lines, holes=holes)


def candlesticks(candles: Sequence[Candle], period: timedelta) -> Chart:
    scale = Scale.over([price for candle in candles for price in (candle.low, candle.high)])
    end = candles[-1].start
    start = min(candles[0].start, end - (LEAST_CANDLES - 1) * period)
    room = 100 / ((end - start) / period + 1)
    bars = [
        CandleBar(
            candle,
            x=round(((candle.start - start) / period + 0.5) * room, 2),
            width=round(room * 0.66, 2),
            high=scale.y(candle.high),
            low=scale.y(candle.low),
            top=scale.y(max(candle.open, candle.close)),
            bottom=scale.y(min(candle.open, candle.close)),
        )
        for candle in candles
    ]
    return Chart(start, end, scale.ticks(), bars=bars)
