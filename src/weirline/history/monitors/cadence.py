"""When something happens again, by its own past: how long it waits, and when it rests."""

from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from weirline.history.monitors.clock import DAY, HOUR, MINUTE, WEEK, is_weekend

ENOUGH = 4  # waits, before anything is expected
LEAST_GRACE = 10 * MINUTE
LASTING = 3  # long waits in a row, which make a new pace
_KEPT_WAITS, _KEPT_RESTS = 40, 120


class Rest(NamedTuple):
    """A wait that was far longer than most, as a night or a weekend is."""

    start: int
    end: int
    was_late: bool
    is_daily: bool = False
    is_weekly: bool = False

    def matches(self, later: "Rest", period: int) -> bool:
        near = max(HOUR, (later.end - later.start) / 4)
        shifts = (period * count for count in range(1, 5))
        return any(
            abs(self.start + shift - later.start) < near
            and abs(self.end + shift - later.end) < near
            for shift in shifts
        )


@dataclass
class Cadence:
    is_by_chance: bool = False  # as rows arrive, and unlike a schedule's runs
    first: int = 0
    last: int = 0
    waits: list[int] = field(default_factory=list)  # the latest, but for the rests
    rests: list[Rest] = field(default_factory=list)
    long: list[int] = field(default_factory=list)  # the rests that have just come in a row
    knows_weekends: bool = False

    @property
    def span(self) -> int:
        return self.last - self.first

    @property
    def usual(self) -> float | None:
        return median(self.waits) if len(self.waits) >= ENOUGH else None

    def note(self, at: int) -> None:
        wait, usual = at - self.last, self.usual
        was_late = at > (self.due(at) or at)
        self.knows_weekends |= is_weekend(at)
        if not self.first:
            self.first = at
        elif was_late or (usual and wait > max(2.5 * usual, LEAST_GRACE)):
            self._rest(Rest(self.last, at, was_late))
            self.long.append(wait)
        elif wait > 0:
            self.waits, self.long = [*self.waits[1 - _KEPT_WAITS :], wait], []
        if len(self.long) >= LASTING:
            self.waits, self.long = [*self.long, max(self.long)], []
        self.last = max(at, self.last)

    def due(self, now: float) -> float | None:
        """After when it is late. None if its past does not say, or if that is far beyond `now`."""
        if not (usual := self.usual) or now < self.last + usual + LEAST_GRACE / 2:
            return None
        longest = max([*self.waits, *self._irregular_rests()])
        allowed = longest + max(grace(usual), 2 * (longest - usual))
        due = self.last + allowed
        for start, end in sorted(self._rests_to_come()):
            if start <= due and end > self.last:
                due = max(due, end + allowed - usual)
        return due

    def past_first_weekend(self, due: float) -> float:
        """A past of weekdays cannot show that nothing comes at weekends."""
        expected = self.last + (self.usual or 0)
        is_at_weekend = is_weekend(expected) or is_weekend(due)
        return due + 2 * DAY * (is_at_weekend and not self.knows_weekends and self.span < WEEK)

    def _rest(self, new: Rest) -> None:
        rests = [rest for rest in self.rests if rest.end > new.end - 5 * WEEK - DAY]
        for period, flag in ((DAY, "is_daily"), (WEEK, "is_weekly")):
            if new.end - new.start >= period:
                continue
            for index in [at for at, rest in enumerate(rests) if rest.matches(new, period)]:
                rests[index], new = (each._replace(**{flag: True}) for each in (rests[index], new))
        self.rests = [*rests[1 - _KEPT_RESTS :], new]

    def _irregular_rests(self) -> list[int]:
        """One that was late teaches nothing, unless it is chance that keeps bringing such."""
        rests = [rest for rest in self.rests if not (rest.is_daily or rest.is_weekly)]
        late = sorted(rest.end - rest.start for rest in rests if rest.was_late)
        in_time = [rest.end - rest.start for rest in rests if not rest.was_late]
        return in_time + late[:-1] if self.is_by_chance else in_time

    def _rests_to_come(self) -> list[tuple[int, int]]:
        """A rest that has had no chance to come twice is expected after once."""
        found = []
        for rest in self.rests:
            for period, recurs in ((DAY, rest.is_daily), (WEEK, rest.is_weekly)):
                is_first = (
                    rest.start - self.first < period and self.last - rest.start < 1.5 * period
                )
                if (recurs or is_first) and rest.end - rest.start < period:
                    shift = (self.last - rest.end) // period * period + period
                    if shift <= 5 * period:
                        found.append((rest.start + shift, rest.end + shift))
        return found


def grace(wait: float) -> float:
    """For something that comes after such a wait: 10 minutes, an hour if hourly, 3 if daily."""
    return max(LEAST_GRACE, min(wait, 3 * HOUR), wait / 8)
