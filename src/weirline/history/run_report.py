"""All that is said of one run. The page and `weirline history --run` only lay this out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from weirline.history.advice import Advice, advise
from weirline.history.critical_path import Step, longest_chain, steps_of
from weirline.history.reader import Reader
from weirline.history.run_state import ENDED
from weirline.history.runs import PastResult, PastRun
from weirline.history.trend import Trend, is_timed, trends

SLOWING = 10  # nodes that are named


@dataclass(frozen=True)
class RunReport:
    run: PastRun
    results: Sequence[tuple[PastResult, Trend]]  # with their SQL
    path: Sequence[Step]  # Like the advice, it is empty until the run has ended.
    advice: Sequence[Advice]

    @classmethod
    def of(cls, reader: Reader, run: PastRun) -> Self:
        entries = reader.with_sql(run.entries)
        results = list(zip(entries, trends(reader, entries), strict=True))
        steps = steps_of(run, entries) if run.state in ENDED else []
        return cls(run, results, longest_chain(steps)[0], list(advise(steps, run.seconds)))

    @property
    def slowing(self) -> list[tuple[PastResult, Trend]]:
        """Those that have lost the most time come first."""
        slower = (pair for pair in self.results if is_timed(pair[0].node) and pair[1].is_slower)
        return sorted(slower, key=lambda pair: (pair[1].usual or 0) - pair[1].seconds[-1])[:SLOWING]
