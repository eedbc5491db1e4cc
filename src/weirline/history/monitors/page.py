"""The monitors' board as one page of HTML. It has no script and loads nothing."""

import re
from datetime import UTC, datetime, timedelta

from weirline.history.monitors import DAG, SILENT_AFTER
from weirline.history.monitors.board import Board
from weirline.history.monitors.page_chart import HEIGHT, WIDTH, chart
from weirline.history.monitors.page_verdict import standing, verdict
from weirline.history.rendering import render
from weirline.history.timing import span
from weirline.progress import several

TITLE = "Data monitors"

OPEN_TABLES, OPEN_FINDINGS, OPEN_NAMES = 30, 10, 6  # that are listed before the rest is folded away
KINDS = {
    "volume": "odd volume",
    "stale": "stale",
    "nulls": "emptier column",
    "schema": "schema change",
}


def page(board: Board, env: str, *, is_partial: bool = False) -> str:
    """With `is_partial`, the page says that some tables are hidden from its reader."""
    found = {finding.table for finding in board.findings}
    tables = [standing(view, view.table in found) for view in board.tables]
    # A table with a finding of its own is a cause, so it comes before those that only follow it.
    troubled = sorted(
        (table for table in tables if table.is_troubled),
        key=lambda table: (table.look != "bad", table.view.table not in found),
    )
    return render(
        "monitors/page.html",
        TITLE,
        f"{env} · {_moment(board.at)} UTC",
        style="monitors/page.css",
        board=board,
        verdict=verdict(tables, board.findings, is_partial),
        is_partial=is_partial,
        is_unwatched=board.watched is None or board.at - board.watched > SILENT_AFTER,
        dag=DAG,
        troubled=troubled,
        others=[table for table in tables if not table.is_troubled],
        anchors={view.table: anchor(view.table) for view in board.tables},
        kinds=KINDS,
        open_tables=OPEN_TABLES,
        open_findings=OPEN_FINDINGS,
        open_names=OPEN_NAMES,
        view_box=f"0 0 {WIDTH} {HEIGHT}",
        chart=chart,
        several=several,
        how_often=_how_often,
        length=_length,
        moment=_moment,
        short=_short,
    )


def anchor(table: str) -> str:
    """The id of a table on the page. It needs no quoting in a URL, and no two tables share one."""
    return "table-" + re.sub(r"[^A-Za-z0-9_.]", lambda odd: f"-{ord(odd[0]):x}-", table)


def _how_often(gap: float) -> str:
    for word, seconds in (("hourly", 3_600), ("daily", 86_400), ("weekly", 604_800)):
        if abs(gap / seconds - 1) < 0.05:
            return word
    return f"every {_length(gap)}"


def _length(seconds: float) -> str:
    return span(timedelta(seconds=seconds))


def _moment(seconds: float) -> str:
    at = datetime.fromtimestamp(seconds, UTC)
    return f"{at:%a} {at.day} {at:%b %H:%M}"


def _short(count: int) -> str:
    """A number that fits beside a chart."""
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= max(10_000, 0.9995 * size):
            return f"{count / size:.3g}{unit}"
    return f"{count:,}"
