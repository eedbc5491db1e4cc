"""Whether a count of rows is far from usual, and when such a count becomes the usual one."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import exp, inf, log, log1p
from statistics import median

from weirline.history.monitors.board import Point
from weirline.history.monitors.clock import DAY
from weirline.history.monitors.series import Band, Series

LASTING = 7  # values at a new level, which must also have taken a day, or half of the past
CHARTED = 40
_KEPT_ODD = 600
SHRUNK = 0.9  # of its size, below which a table that does not shrink has done so


@dataclass
class Volume:
    """One count of a table: its size, or the rows of one task's loads."""

    series: Series = field(default_factory=Series)
    # The counts since it became odd, each with its time and what was usual. They are not learned
    # while that goes on, or a fault would become the measure of itself.
    odd: list[tuple[int, int, float]] = field(default_factory=list)
    chart: list[Point] = field(default_factory=list)
    last: int = 0  # the time of the last count
    trouble: str = ""  # a sentence, while the count is odd

    def band(self, at: int, factor: float | None, is_size: bool) -> Band | None:
        if not (band := self.series.band(at, factor, is_odd=bool(self.odd))):
            return self.floor(factor) if is_size else None
        if is_size and not factor:
            return band._replace(low=max(band.low, self._least_size()))
        return band

    def floor(self, factor: float | None) -> Band | None:
        """For the size of a table that grows. Its batches tell whether it has grown too much."""
        if not self.series.is_known:
            return None
        last = self.series.normal[-1]
        return Band(last, last / factor + 1e-9 * bool(last) if factor else self._least_size(), inf)

    def allowing_for_time(self, at: int, band: Band, follows_time: bool) -> Band:
        """A late load has more to take. An early one has less, if its size `follows_time`."""
        if not self.series.follows_clock:
            return band
        ratio = (at - self.last) / self.series.usual_gap
        if ratio > 1.2:
            return band._replace(high=band.high * ratio)
        if ratio < 0.8 and follows_time:
            return band._replace(low=band.low * ratio if ratio > 0.4 else 0)
        return band

    def is_odd(self, at: int, count: int, band: Band | None) -> bool:
        if not band or band.holds(count):
            return False
        return not self.series.is_customary(at, count, band.usual)

    def take(self, at: int, count: int, band: Band | None) -> bool:
        """Say whether the count is odd."""
        is_odd = self.is_odd(at, count, band)
        if band and is_odd:
            self.odd = [*self.odd[:1], *self.odd[1:][-_KEPT_ODD:], (at, count, band.usual)]
        else:
            self.series.remember(self.odd)
            self.series.learn(at, count)
            self.odd, self.trouble = [], ""
        self.note(at, count, band, is_odd)
        return is_odd

    def note(self, at: int, count: int, band: Band | None = None, is_odd: bool = False) -> None:
        """Chart a count, and learn nothing from it."""
        is_bounded = band and band.high < inf
        low, high = (round(band.low), round(band.high)) if band and is_bounded else (None, None)
        self.chart = [*self.chart[1 - CHARTED :], Point(at, count, low, high, is_odd)]
        self.last = at

    @property
    def has_lasted(self) -> bool:
        """Nothing at all is never taken for a level."""
        latest = self.odd[-LASTING:]
        if len(latest) < LASTING or not all(count for _, count, _ in latest):
            return False
        return self.odd[-1][0] - self.odd[0][0] >= min(DAY, self.series.span / 2)

    def accept(self) -> None:
        """Make the present level the usual one."""
        latest, self.odd, self.trouble = self.odd[-3:], [], ""
        if not latest:
            return
        factor = median(count / usual if usual else 0 for _, count, usual in latest)
        if factor:
            self.series.rescale(factor)
        else:
            self.series = Series()
        for at, count, _ in latest:
            self.series.learn(at, count)

    def withdraw(self) -> None:
        """What was odd has been taken back, and so is not learned."""
        self.odd, self.trouble = [], ""

    def start_again(self) -> None:
        self.series, self.odd, self.trouble = Series(), [], ""

    def _least_size(self) -> float:
        """Far less of a fall is odd in a table that has hardly ever fallen."""
        sizes = self.series.normal
        falls = (log1p(earlier) - log1p(later) for earlier, later in pairwise(sizes))
        allowed = max(-log(SHRUNK), 4 * max(falls))
        least = min(sizes[-1] * exp(-allowed), sizes[-1] - 3)
        return max(least, 0 if 0 in sizes else 1)
