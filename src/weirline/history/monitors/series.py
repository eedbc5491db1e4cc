"""A count over time, and the band in which its next value is expected.

Several simple forecasts are made of each value, and the one that has lately missed by least is
believed. So a table has an hour of the day, a day of the week or growth only if its past shows it.
All of this is worked in logarithms, where a halving is as far off as a doubling.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from math import expm1, log, log1p, sqrt
from statistics import median
from typing import NamedTuple

from weirline.history.monitors.clock import (
    DAY,
    HOUR,
    MINUTE,
    WEEK,
    is_weekend,
)

ENOUGH = 5  # values, before any is judged
LEAST_FACTOR = 1.6  # A value that is nearer than this to its forecast is never odd.
MISSES = 5.0  # Nor is one within this many usual misses,
CHANCE = 3.0  # nor a small count within this many of its square roots.

_SEASONS = {"day": (DAY, 7), "week": (WEEK, 5)}  # with how many of each are looked back over
_RECENT = 5  # values that show the present level
_KEPT_MISSES, _KEPT_VALUES = 60, 70
_WORST_MISS = 0.7  # One miss counts for no more than this against a forecast.


class Band(NamedTuple):
    usual: float
    low: float
    high: float

    def holds(self, count: int) -> bool:
        return self.low <= count <= self.high


def are_near(one: float, other: float, factor: float) -> bool:
    return abs(log1p(one) - log1p(other)) < log(factor)


@dataclass
class Series:
    times: list[int] = field(default_factory=list)  # in rising order
    counts: list[int] = field(default_factory=list)
    normal: list[int] = field(default_factory=list)  # the latest counts that were not odd
    gaps: list[int] = field(default_factory=list)  # between the latest values
    # For each season, how far the latest values were from those at the same time in earlier ones.
    offsets: dict[str, list[float]] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)  # each forecast's running mean miss
    misses: list[float] = field(default_factory=list)  # the latest, of the forecast believed
    far_misses: list[tuple[int, float]] = field(default_factory=list)  # kept for longer
    thinned: int = 0  # its length when it was last thinned

    @property
    def is_known(self) -> bool:
        return len(self.normal) >= ENOUGH

    @property
    def span(self) -> int:
        return self.times[-1] - self.times[0] if self.times else 0

    @property
    def usual_gap(self) -> float:
        return median(self.gaps) if self.gaps else 0

    @property
    def follows_clock(self) -> bool:
        """Values that come faster than any schedule's are a person's."""
        return self.usual_gap > 0.75 * MINUTE

    def band(self, at: int, factor: float | None = None, is_odd: bool = False) -> Band | None:
        """None while the past says too little. A `factor` takes the place of the learned width.

        A count that `is_odd` already has a band, so that a weekend does not end its finding.
        """
        if not self.is_known:
            return None
        forecasts = self._forecasts(self._seasonal(at))
        if not (believed := self._believed(at, forecasts) or [forecasts["recent"]] * is_odd):
            return None
        usual = max(0.0, expm1(believed[0]))
        if factor:
            return Band(usual, usual / factor + 1e-9 * bool(usual), max(usual, 1) * factor - 1e-9)
        least, most = min(believed), max(believed)
        chance = CHANCE * sqrt(usual + 1)
        low = min(expm1(least - self._width(-1)), usual - chance)
        high = max(expm1(most + self._width(+1)), usual + chance)
        # However much a table varies, it is odd that nothing comes where something always has.
        if min(usual, median(self.normal)) > CHANCE**2 and 0 not in self.normal:
            low = max(low, 1)
        return Band(usual, max(0.0, low), high)

    def is_customary(self, at: int, count: int, usual: float) -> bool:
        """Whether it has been like this at this time before, as at midnight."""
        miss = log1p(count) - log1p(usual)
        near = min(log(1.25), abs(miss) / 2)

        def is_like(counts: list[int]) -> bool:
            return any(abs(log1p(each) - log1p(count)) < near for each in counts)

        days, weeks = ([*filter(None, self._same_times(at, *each))] for each in _SEASONS.values())
        # Once there are weeks to go by, a Tuesday is no precedent for a Friday.
        is_by_week = len(weeks) > 1 or self.usual_gap > DAY / 2
        for earlier in (weeks,) if is_by_week else (weeks, days):
            if earlier and sum(map(is_like, earlier[:3])) >= min(2, len(earlier)):
                return True
        weekly = self._forecasts(self._seasonal(at)).get("week, recent")
        return weekly is not None and abs(log1p(count) - weekly) < near

    def learn(self, at: int, count: int, sets_level: bool = True) -> None:
        """A count that only its time excuses sets no level, and widens no band."""
        value, seasonal = log1p(count), self._seasonal(at)
        if self.normal:
            forecasts = self._forecasts(seasonal)
            if sets_level:
                self._note_miss(at, value - forecasts[self._best(forecasts)])
            # A new forecast begins level with the best, and so wins as soon as it does better.
            best = min(self.errors.values(), default=None)
            weight = 1 / min(len(self.misses) + 1, self._memory)
            for name, forecast in forecasts.items():
                miss = min(abs(value - forecast), _WORST_MISS)
                before = self.errors.get(name, miss if best is None else best)
                self.errors[name] = round(before + weight * (miss - before), 5)
            self.gaps = [*self.gaps[-14:], at - self.times[-1]]
        for season, base in seasonal.items():
            earlier = self.offsets.get(season, [])[1 - _RECENT :]
            self.offsets[season] = [*earlier, round(value - base, 4)]
        if sets_level:
            self.normal = [*self.normal[1 - _KEPT_VALUES :], count]
        self._keep(at, count)

    def remember(self, odd: Sequence[tuple[int, int, float]]) -> None:
        """Odd counts that have passed may come again, as a weekend does, but set no level.

        Each has its time, and what was usual.
        """
        at, count, usual = odd[0]
        # Only in a frequent count is a finding now and then likely to be its own unevenness.
        if self.usual_gap < DAY / 2 and are_near(count, usual, 3):
            self._note_miss(at, log1p(count) - log1p(usual))
        for at, count, _ in odd:
            self._keep(at, count)

    def rescale(self, factor: float) -> None:
        """Take a new level for the usual one, and keep the seasons."""
        self.counts = [round(count * factor) for count in self.counts]
        self.normal = [round(count * factor) for count in self.normal]

    @property
    def _memory(self) -> float:
        """Over how many values forecasts are compared. That must cover the longest season."""
        return min(max(14, WEEK / max(self.usual_gap, MINUTE)), 300)

    def _seasonal(self, at: int) -> dict[str, float]:
        """What was usual at this time of the day, and of the week."""
        found = {}
        for season, (length, seasons) in _SEASONS.items():
            if earlier := [median(each) for each in self._same_times(at, length, seasons) if each]:
                found[season] = log1p(median(earlier))
        return found

    def _same_times(self, at: int, length: int, seasons: int) -> Iterator[list[int]]:
        """The counts at this time in earlier seasons, on days of the same kind, latest first."""
        if (gap := self.usual_gap) > 1.5 * length:
            return
        # Of a count that comes more often, the whole of that hour is taken.
        start, width = (at - gap / 2, gap) if gap > 0.75 * HOUR else (at - at % HOUR, HOUR)
        for shift in range(length, (seasons + 1) * length, length):
            if is_weekend(at - shift) == is_weekend(at):
                first = bisect_left(self.times, start - shift)
                yield self.counts[first : bisect_left(self.times, start + width - shift, first)]

    def _believed(self, at: int, forecasts: dict[str, float]) -> list[float]:
        """The best forecast, and then any others that the band must allow for."""
        if not self._is_new_kind_of_day(at):
            name = self._best(forecasts)
            # A forecast from the last value alone would take the return from a dip for a leap.
            steadier = forecasts.get(name.replace("last", "recent"), forecasts[name])
            believed = [forecasts[name], (forecasts[name] + steadier) / 2]
            # Under three weeks give no majority, and one of them may have been odd.
            if name.startswith("week") and sum(map(bool, self._same_times(at, WEEK, 3))) < 3:
                believed.append(forecasts.get("day", forecasts[name]))
            return believed
        # A daily load may bring the rows of the day before, so Sunday may be the first quiet one.
        is_first_sunday = is_weekend(at) and self.usual_gap > DAY / 2
        if "day" not in forecasts or is_first_sunday:
            return []
        return [forecasts["day"], forecasts.get("last", forecasts["day"])]

    def _forecasts(self, seasonal: dict[str, float]) -> dict[str, float]:
        recent = self.normal[-_RECENT:]
        found = {"recent": log1p(median(recent))}
        if len(recent) > 2:
            growth = median(later - earlier for earlier, later in pairwise(recent))
            levels = (count + growth * ago for ago, count in enumerate(reversed(recent), start=1))
            found |= {"last": log1p(recent[-1]), "growth": log1p(max(0, median(levels)))}
        for season, base in seasonal.items():
            found[season] = base
            if offsets := self.offsets.get(season):
                found[f"{season}, recent"] = base + median(offsets)
                found[f"{season}, last"] = base + offsets[-1]
        return found

    def _best(self, forecasts: dict[str, float]) -> str:
        return min(forecasts, key=lambda name: self.errors.get(name, _WORST_MISS + 1))

    def _width(self, side: int) -> float:
        """A short past gives a poor measure of the misses, and so a wider band."""
        usual = 1.4826 * median(map(abs, self.misses)) * (1 + 2 / len(self.misses))
        far = sorted((side * miss for _, miss in self.far_misses), reverse=True)
        repeated = 1.1 * far[2] if len(far) > 2 else 0
        return max(log(LEAST_FACTOR), MISSES * usual, repeated)

    def _note_miss(self, at: int, miss: float) -> None:
        self.misses = [*self.misses[1 - _KEPT_MISSES :], round(miss, 4)]
        oldest = at - max(_KEPT_MISSES * self.usual_gap, 3 * DAY)
        far = [each for each in self.far_misses if each[0] > oldest]
        far += [(at, round(miss, 4))] if abs(miss) > 0.7 * log(LEAST_FACTOR) else []
        self.far_misses = sorted(far, key=lambda each: -abs(each[1]))[:20]

    def _is_new_kind_of_day(self, at: int) -> bool:
        """Whether a weekend has just begun or ended, for the first time at this point in a week."""
        has_turned = any(is_weekend(each) != is_weekend(at) for each in self.times[-_RECENT:])
        return has_turned and self.follows_clock and not any(self._same_times(at, WEEK, 5))

    def _keep(self, at: int, count: int) -> None:
        self.times.append(at)
        self.counts.append(count)
        if len(self.times) > self.thinned + _KEPT_VALUES:
            self._thin()

    def _thin(self) -> None:
        """Of older values, keep each hour's middle one, and for a week its extremes too."""
        pairs, now = list(zip(self.times, self.counts, strict=True)), self.times[-1]
        older = (pair for pair in pairs[:-_KEPT_VALUES] if pair[0] > now - 5 * WEEK - DAY)
        kept: set[tuple[int, int]] = set()
        for hour, group in groupby(older, lambda pair: pair[0] // HOUR):
            ranked = sorted(group, key=lambda pair: pair[1])
            kept.add(ranked[len(ranked) // 2])
            kept.update((ranked[0], ranked[-1]) if hour * HOUR > now - WEEK - DAY else ())
        pairs = [*sorted(kept), *pairs[-_KEPT_VALUES:]]
        self.times, self.counts = [at for at, _ in pairs], [count for _, count in pairs]
        self.thinned = len(pairs)
