"""What made a run take as long as it did, and which nodes have been slowing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from weirline.history.record import FAILED, NodeRun

SLOWER = 1.5  # times its usual time, at which a node is named
NOTICED = 1.0  # seconds, below which a difference is noise


@dataclass(frozen=True)
class Trend:
    seconds: tuple[float, ...]  # of the builds that passed, oldest first

    @classmethod
    def of(cls, newest_first: Iterable[NodeRun]) -> "Trend":
        other = {*FAILED, "unchanged"}
        built = [node.seconds for node in newest_first if node.started and node.state not in other]
        return cls(tuple(reversed(built)))

    @property
    def usual(self) -> float | None:
        """The median of the builds before the last."""
        return median(self.seconds[:-1]) if len(self.seconds) > 1 else None

    @property
    def slowing(self) -> tuple[float, float] | None:
        """Its time before and now, if it has grown. Medians, so that one slow build is not."""
        third = max(2, len(self.seconds) // 3)
        if len(self.seconds) < 2 * third:
            return None
        before, now = median(self.seconds[:third]), sorted(self.seconds[-third:])[(third - 1) // 2]
        return (before, now) if _slower(before, now) else None

    @property
    def sentence(self) -> str | None:
        """What is worth saying, to follow the node's name."""
        if grown := self.slowing:
            before, now = map(duration, grown)
            return f"has been slowing: from {before} to {now} over {len(self.seconds)} runs"
        if self.usual is not None and _slower(self.usual, self.seconds[-1]):
            return f"took {duration(self.seconds[-1])}, and usually takes {duration(self.usual)}"
        return None


def critical_path(nodes: Sequence[NodeRun]) -> list[NodeRun]:
    """The longest chain of nodes that had to wait for each other. No more threads shorten it."""
    # A model waits for its parents' tests, so what has ended is kept under its parents' ids too.
    ended: dict[str, list[int]] = defaultdict(list)
    ran = sorted((node for node in nodes if node.started), key=lambda node: node.started or 0)
    length: list[float] = []
    previous: list[int | None] = []
    for number, node in enumerate(ran):
        waited = (
            other
            for parent in node.parents
            for other in ended[parent]
            if ran[other].id == parent
            or (node.kind != "test" and ran[other].ended <= node.ended - node.seconds)
        )
        best = max(waited, key=length.__getitem__, default=None)
        previous.append(best)
        length.append(node.seconds + (0 if best is None else length[best]))
        for name in (node.id, *(node.parents if node.kind == "test" else ())):
            ended[name].append(number)
    path = []
    step = max(range(len(ran)), key=length.__getitem__, default=None)
    while step is not None:
        path.append(ran[step])
        step = previous[step]
    return path[::-1]


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _slower(before: float, now: float) -> bool:
    return now >= before * SLOWER and now - before >= NOTICED
