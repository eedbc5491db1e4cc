"""Whether a count of rows is far from usual, and when such a count becomes the usual one."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import exp, inf, log, log1p
from statistics import median
from typing import NamedTuple

from weirline.history.monitors.board import Point
from weirline.history.monitors.clock import DAY, HOUR, WEEK, turn_of_month
from weirline.history.monitors.series import LEAST_FACTOR, Band, Series, are_near

LASTING = 7  # values at a new level, which must also have taken a day, or half of the past
CHARTED = 40
SHRUNK = 0.9  # of its size, below which a table that does not shrink has done so
_KEPT_ODD = 600
_LONGEST_LULL = 2.5 * DAY  # What is odd for longer than a weekend is an outage, and no habit.


class Odd(NamedTuple):
    at: int
    rows: int
    usual: float

    @property
    def ratio(self) -> float:
        return (self.rows + 1) / (self.usual + 1)


@dataclass
class Volume:
    """One count of a table: its size, or the rows of one task's loads."""

    is_size: bool = False
    series: Series = field(default_factory=Series)
    # The counts since it became odd. They set no level, or a fault would be the measure of itself.
    odd: list[Odd] = field(default_factory=list)
    trouble: str = ""  # a sentence, while the count is odd
    monthly: Odd | None = None  # the last that was odd at the turn of a month
    shifted: tuple[int, float] | None = None  # when it last took a new level, and by what factor
    chart: list[Point] = field(default_factory=list)
    last: int = 0  # the time of the last count

    def band(self, at: int, factor: float | None) -> Band | None:
        if not (band := self.series.band(at, factor, is_odd=bool(self.odd))):
            return self.floor(factor) if self.is_size else None
        if self.is_size and not factor:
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
        if ratio < 0.8 and follows_time and not self.odd:
            return band._replace(low=band.low * ratio if ratio > 0.4 else 0)
        return band

    def is_odd(self, at: int, count: int, band: Band | None) -> bool:
        if not band:
            return False
        if self._goes_on(count):
            return True
        if band.holds(count):
            return False
        odd = Odd(at, count, band.usual)
        is_known = self._is_monthly(odd) or self._is_former_level(odd)
        # A size that a table has only grown through is no precedent for a fall.
        has_precedent = not self.is_size or count > band.usual or self._has_fallen_like(odd)
        return not (is_known or (has_precedent and self.series.is_customary(at, count, band.usual)))

    def take(self, at: int, count: int, band: Band | None) -> bool:
        """Say whether the count is odd."""
        is_odd, is_usual = self.is_odd(at, count, band), not band or band.holds(count)
        new = Odd(at, count, band.usual if band else count)
        self.note(at, count, band, is_odd)
        if is_odd:
            if not self.odd and turn_of_month(at):
                self.monthly = new
            self.odd = [*self.odd[:1], *self.odd[1:][-_KEPT_ODD:], new]
            return True
        self._remember_odd()
        if not is_usual and self._is_monthly(new):
            self.monthly = new
            if self.is_size:  # It begins each month afresh.
                self.series = Series()
        elif not is_usual and self.shifted and self._is_former_level(new):
            self.series.rescale(1 / self.shifted[1])
            self.shifted = None
        else:
            self.series.learn(at, count, sets_level=is_usual)
        return False

    def note(self, at: int, count: int, band: Band | None = None, is_odd: bool = False) -> None:
        """Chart a count, and learn nothing from it."""
        is_bounded = band and band.high < inf
        low, high = (round(band.low), round(band.high)) if band and is_bounded else (None, None)
        self.chart = [*self.chart[1 - CHARTED :], Point(at, count, low, high, is_odd)]
        self.last = at

    @property
    def is_empty(self) -> bool:
        return bool(self.odd) and not self.odd[-1].rows

    @property
    def has_lasted(self) -> bool:
        """Nothing at all is never taken for a level, and nor is a fall that still goes on."""
        latest = self.odd[-LASTING:]
        if len(latest) < LASTING or not all(each.rows for each in latest):
            return False
        before, now = (median(each.ratio for each in some) for some in (latest[:3], latest[-3:]))
        is_long = self.odd[-1].at - self.odd[0].at >= min(DAY, self.series.span / 2)
        return is_long and abs(log(now / before)) < log(LEAST_FACTOR)

    def accept(self) -> None:
        """Make the present level the usual one."""
        latest = self.odd[-3:]
        self.withdraw()
        if not latest:
            return
        if latest[-1].rows and latest[-1].usual >= 1:
            factor = median(each.ratio for each in latest if each.rows)
            self.series.rescale(factor)
            self.shifted = latest[-1].at, factor
        else:
            self.series = Series()
        self.series.learn(latest[-1].at, latest[-1].rows)

    def withdraw(self) -> None:
        """What was odd has been taken back, and so is not learned."""
        self.odd, self.trouble = [], ""

    def start_again(self) -> None:
        self.series = Series()
        self.withdraw()

    def _remember_odd(self) -> None:
        """A lull that has passed by itself may come again, as a night does."""
        is_emptied = self.is_size and not all(each.rows for each in self.odd)
        if self.odd and not is_emptied and self.odd[-1].at - self.odd[0].at < _LONGEST_LULL:
            self.series.remember(self.odd)
        self.withdraw()

    def _goes_on(self, count: int) -> bool:
        """A count that has not recovered stays odd, even on a day when so few are usual."""
        if not self.odd or not are_near(count, self.odd[-1].rows, 1.1):
            return False
        return not any(are_near(count, each.usual, LEAST_FACTOR) for each in self.odd[:1])

    def _has_fallen_like(self, odd: Odd) -> bool:
        counts = self.series.counts
        peaks = accumulate(counts, max)
        fall = max(log1p(peak) - log1p(count) for peak, count in zip(peaks, counts, strict=True))
        return fall > -log(odd.ratio) / 2

    def _is_monthly(self, odd: Odd) -> bool:
        if not (self.monthly and odd.rows) or turn_of_month(odd.at) != turn_of_month(
            self.monthly.at
        ):
            return False
        days, rest = divmod(odd.at - self.monthly.at + 2 * HOUR, DAY)
        is_month_on = 28 <= days <= 31 and rest < 4 * HOUR
        return is_month_on and abs(log(odd.ratio / self.monthly.ratio)) < log(1.3)

    def _is_former_level(self, odd: Odd) -> bool:
        """What had lasted for long enough to seem normal has been mended after all."""
        if not self.shifted or odd.at - self.shifted[0] > 5 * WEEK:
            return False
        return are_near(odd.rows, odd.usual / self.shifted[1], 1.25)

    def _least_size(self) -> float:
        """Far less of a fall is odd in a table that has hardly ever fallen."""
        sizes = self.series.normal
        falls = (log1p(earlier) - log1p(later) for earlier, later in pairwise(sizes))
        allowed = max(-log(SHRUNK), 4 * max(falls))
        least = min(sizes[-1] * exp(-allowed), sizes[-1] - 3)
        return max(least, 0 if 0 in sizes else 1)
