"""Where a table's points and their usual band lie in a small chart, as the paths of an SVG.

A page may have 80,000 points, so the coordinates are whole numbers, and each line is one path.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from weirline.history.monitors.board import Point

WIDTH, HEIGHT = 400, 99  # of the SVG's own grid, which the browser stretches


@dataclass(frozen=True)
class Chart:
    line: str
    band: str
    dot: str  # on the newest point
    odd: str  # on each odd point
    least: int  # the rows at the bottom edge
    most: int
    points: Sequence[Point]


def chart(points: Sequence[Point], now: float) -> Chart:
    """The right edge is `now`, so the line of a stale table visibly stops short."""
    times, rows, lows, highs, odd = zip(*points, strict=True)
    values = [*rows, *(edge for edge in lows + highs if edge is not None)]
    least, most = max(0, min(values)), max(values)
    start = times[0]
    across = WIDTH / (max(now, times[-1]) - start or 1)
    down = HEIGHT / (most - least or 1)
    # A table whose size has never changed is drawn through the middle.
    top = most if most > least else most + 0.5

    xs = [int((at - start) * across) for at in times]
    places = [f"{x} {int((top - count) * down)}" for x, count in zip(xs, rows, strict=True)]
    bands = []
    edges = zip(xs, lows, highs, strict=True)
    for is_known, group in groupby(edges, lambda edge: None not in edge):
        if is_known:
            stretch = list(group)
            upper = [f"{x} {int((top - high) * down)}" for x, _, high in stretch]
            lower = [f"{x} {min(HEIGHT, int((top - low) * down))}" for x, low, _ in stretch]
            bands.append(f"M{' '.join(upper + lower[::-1])}z")
    return Chart(
        line=f"M{' '.join(places)}",
        band="".join(bands),
        dot=_dot(places[-1]),
        odd="".join(_dot(place) for place, is_odd in zip(places, odd, strict=True) if is_odd),
        least=least,
        most=most,
        points=points,
    )


def _dot(place: str) -> str:
    """A tiny line with round ends stays round when the chart is stretched. A circle would not."""
    return f"M{place}h.01"
