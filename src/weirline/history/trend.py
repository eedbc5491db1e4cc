"""Whether a node has been slowing. The run's page and `weirline history` both ask here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Self

from weirline.history.reader import Reader
from weirline.history.record import NodeRun
from weirline.history.runs import PastResult
from weirline.history.timing import NOTICED, duration

EARLIER = 12  # runs that a trend looks back over
SLOWER = 1.5  # times as long, at which a build is clearly slower than another


@dataclass(frozen=True)
class Trend:
    """Each time that it gives is one that a build really took."""

    seconds: tuple[float, ...]  # of the builds or tests that passed, oldest first

    @classmethod
    def of(cls, newest_first: Iterable[NodeRun]) -> Self:
        return cls(tuple(reversed([node.seconds for node in newest_first if is_timed(node)])))

    @property
    def usual(self) -> float | None:
        """What it took before it slowed, or else before its last build."""
        before = self.seconds[: self._slow_since if self.is_slower else -1]
        return median_low(before) if before else None

    @property
    def is_slower(self) -> bool:
        return self._slow_since > self._fast_since

    @property
    def sentence(self) -> str | None:
        """To follow the node's name. One build alone has none."""
        if self.usual is None:
            return None
        usual, last = duration(self.usual), duration(self.seconds[-1])
        if self.is_slower:
            if (slow := len(self.seconds) - self._slow_since) == 1:
                return f"last took {last}, and usually takes {usual}"
            return f"has been slowing: from {usual} to {last} over {slow + 1} runs"
        if self._fast_since:
            return f"now takes {last}, down from {duration(self.seconds[self._fast_since - 1])}"
        least, most = min(self.seconds), max(self.seconds)
        if _slower(least, most):
            return f"varies from {duration(least)} to {duration(most)}, and last took {last}"
        return f"takes a steady time, about {usual}"

    @cached_property
    def _slow_since(self) -> int:
        """The first build from which all are slower than was usual before it, or 0."""
        splits = range(1, len(self.seconds))
        times = self.seconds
        return next((at for at in splits if _slower(median_low(times[:at]), min(times[at:]))), 0)

    @cached_property
    def _fast_since(self) -> int:
        """The last build from which all are faster than the two before it, or 0."""
        splits = reversed(range(1, len(self.seconds)))
        times = self.seconds
        return next((at for at in splits if _slower(max(times[at:]), min(times[:at][-2:]))), 0)


def trends(reader: Reader, entries: Sequence[PastResult]) -> list[Trend]:
    """The trend that leads up to each of a run's results."""
    earlier = reader.earlier(entries, EARLIER)
    return [Trend.of([entry.node, *earlier[entry.key]]) for entry in entries]


def is_timed(node: NodeRun) -> bool:
    """Whether its time is that of the whole work."""
    return bool(node.started and node.passed and node.state != "unchanged")


def _slower(before: float, now: float) -> bool:
    return now >= before * SLOWER and now - before >= NOTICED
