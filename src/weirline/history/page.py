"""A run as one page of HTML. It has no script and loads nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from weirline.history.record import FAILED, NodeRun
from weirline.history.rendering import render
from weirline.history.run_report import RunReport
from weirline.history.runs import PastResult, PastRun
from weirline.history.trend import Trend, is_timed

OPEN = 30  # nodes of a kind that are listed before the rest is folded away


@dataclass(frozen=True)
class Row:
    anchor: str
    entry: PastResult
    trend: Trend
    critical: bool
    is_repeated: bool  # Another task has run the same node.

    @property
    def node(self) -> NodeRun:
        return self.entry.node

    @property
    def is_slower(self) -> bool:
        return is_timed(self.node) and self.trend.is_slower

    @property
    def look(self) -> str:
        state = self.node.state
        return "failed" if state in FAILED else "warn" if state == "warn" else "plain"


@dataclass(frozen=True)
class Bar:
    row: Row
    left: float  # per cent
    width: float


def page(report: RunReport) -> str:
    critical = {step.entry.key for step in report.path if step.entry}
    tasks = Counter(entry.node.id for entry, _ in report.results)
    by_key = {
        entry.key: Row(f"n{number}", entry, trend, entry.key in critical, tasks[entry.node.id] > 1)
        for number, (entry, trend) in enumerate(report.results)
    }
    rows = sorted(
        by_key.values(),
        key=lambda row: (row.look != "failed", row.look != "warn", -row.node.seconds),
    )
    lanes, span = _lanes(rows, report.run)
    return render(
        "page.html",
        report.run.dag,
        report.run.id,
        report=report,
        run=report.run,
        by_key=by_key,
        counts=Counter(row.node.state for row in rows).most_common(),
        sections={
            "Models": [row for row in rows if not row.node.is_test],
            "Tests": [row for row in rows if row.node.is_test],
        },
        failed=[row for row in rows if row.look == "failed"],
        saved=sum(row.node.saved for row in rows),
        lanes=lanes,
        span=span,
        open=OPEN,
    )


def notice(title: str, subtitle: str, sentence: str) -> str:
    """A page in the same style, for when there is nothing else to show."""
    return render("page.html", title, subtitle, notice=sentence)


def _lanes(rows: Sequence[Row], run: PastRun) -> tuple[list[list[Bar]], float]:
    """A lane for each node that ran at once, and the seconds that they span.

    The waits between a run's tries, which may be days, are left out.
    """
    placed: list[tuple[float, Row]] = []
    idle, reached = 0.0, None
    tries = [(record.of.started / 1000, record.seconds) for record in run.records]
    for row in sorted((row for row in rows if row.node.started), key=lambda r: r.entry.started):
        start = row.entry.started
        if reached is None or not any(at <= reached and start <= at + s for at, s in tries):
            idle += max(0, start - (reached or 0))
        reached = max(reached or 0, row.node.ended)
        placed.append((start - idle, row))
    span = max((start + row.node.seconds for start, row in placed), default=0) or 1
    lanes: list[list[Bar]] = []
    for start, row in placed:
        bar = Bar(row, 100 * start / span, 100 * row.node.seconds / span)
        slack = 100 * 0.005 / span  # times are rounded
        free = [lane for lane in lanes if lane[-1].left + lane[-1].width <= bar.left + slack]
        own = [lane for lane in free if lane[-1].row.node.thread == row.node.thread]
        if free:
            (own or free)[0].append(bar)
        else:
            lanes.append([bar])
    return lanes, span
