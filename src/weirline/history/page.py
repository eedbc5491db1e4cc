"""A run as one page of HTML. It has no script and loads nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from weirline.history import timing
from weirline.history.reader import PastResult, PastRun, Reader
from weirline.history.record import FAILED, RUNNING, NodeRun
from weirline.history.timing import Trend, duration

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
EARLIER = 12  # runs that a trend shows
OPEN = 30  # nodes of a kind that are listed before the rest is folded away
NAMED = 3  # nodes in a piece of advice


@dataclass(frozen=True)
class Row:
    anchor: str
    entry: PastResult
    trend: Trend
    critical: bool

    @property
    def node(self) -> NodeRun:
        return self.entry.node

    @property
    def look(self) -> str:
        state = self.node.state
        return "failed" if state in FAILED else "warn" if state == "warn" else "plain"


@dataclass(frozen=True)
class Bar:
    row: Row
    left: float  # per cent
    width: float


def page(reader: Reader, dag: str, run_id: str) -> str:
    run = next(iter(reader.runs(run_id, dag)), None)
    folder = jinja2.FileSystemLoader(Path(__file__).parent)
    jinja = jinja2.Environment(loader=folder, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    jinja.filters |= {"duration": duration, "clock": clock, "number": "{:,}".format}
    template = jinja.get_template("page.html")
    if run is None:
        return template.render(dag=dag, run_id=run_id, policy=POLICY)
    entries = reader.with_sql(run.entries)
    past = defaultdict(list)
    for entry in reader.earlier(run, EARLIER):
        past[entry.record.of.task, entry.node.id].append(entry.node)
    path = timing.critical_path([entry.node for entry in entries])
    on_path = set(map(id, path))
    rows = [
        Row(
            f"n{number}",
            entry,
            Trend.of([entry.node, *past[entry.record.of.task, entry.node.id]]),
            id(entry.node) in on_path,
        )
        for number, entry in enumerate(entries)
    ]
    rows.sort(key=lambda row: (row.look != "failed", row.look != "warn", -row.node.seconds))
    tests = [row for row in rows if row.node.kind in ("test", "unit_test")]
    lanes, span = _lanes(rows, run)
    return template.render(
        dag=dag,
        run_id=run_id,
        policy=POLICY,
        run=run,
        counts=Counter(row.node.state for row in rows).most_common(),
        sections={
            "Models": [row for row in rows if row.node.kind not in ("test", "unit_test")],
            "Tests": tests,
        },
        failed=[row for row in rows if row.look == "failed"],
        errors=[record for record in run.latest if record.error or record.state == RUNNING],
        advice=list(_advice(rows, path, span, len(lanes))),
        slowing=[row for row in rows if row.node.state == "success" and row.trend.sentence][:10],
        path=sorted((row for row in rows if row.critical), key=lambda row: row.entry.started),
        saved=sum(row.node.saved for row in rows),
        lanes=lanes,
        span=span,
        open=OPEN,
    )


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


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


def _advice(
    rows: Sequence[Row], path: Sequence[NodeRun], span: float, threads: int
) -> Iterator[tuple[Row | None, str]]:
    """Sentences, each with the row whose name begins it."""
    chain = sum(node.seconds for node in path)
    work = sum(row.node.seconds for row in rows)
    if not chain:
        return
    crowded = chain < 0.6 * span and work > 0.7 * span * threads
    if crowded:
        yield (
            None,
            f"Its {threads} threads were busy most of the time, and its longest chain takes only "
            f"{duration(chain)}. More threads would shorten it, if the warehouse has room: "
            "raise threads under [dbt] in weirline.toml.",
        )
    candidates = (row for row in rows if row.node.started and (crowded or row.critical))
    longest = sorted(candidates, key=lambda row: -row.node.seconds)[:NAMED]
    for place, row in enumerate(longest):
        share = row.node.seconds / (work if crowded else chain)
        if place == 0 or share >= 0.1:
            whole = "all the work" if crowded else "the critical path"
            yield row, f"took {duration(row.node.seconds)}, which is {share:.0%} of {whole}."
