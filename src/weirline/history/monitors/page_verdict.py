"""How each table stands, and the answer to "is the data all right?" that follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from weirline.history.monitors.board import Finding, TableView
from weirline.history.record import FAILED
from weirline.progress import several

Look = Literal["bad", "warn", "unknown", "good"]
PASSED = ("pass", "success")


@dataclass(frozen=True)
class Standing:
    view: TableView
    look: Look
    passed: int
    failed_tests: Sequence[str]
    warned_tests: Sequence[str]
    not_run: int

    @property
    def is_troubled(self) -> bool:
        return self.look in ("bad", "warn")


@dataclass(frozen=True)
class Verdict:
    look: Look
    headline: str
    reasons: Sequence[str]


def standing(view: TableView, has_finding: bool) -> Standing:
    passed = sum(state in PASSED for state in view.tests.values())
    failed = [name for name, state in view.tests.items() if state in FAILED]
    warned = [name for name, state in view.tests.items() if state == "warn"]
    look: Look = "good"
    if has_finding or view.odd or view.failed or view.held_back is not None or failed:
        look = "bad"
    elif warned:
        look = "warn"
    elif view.is_learning or view.renewed is None:
        look = "unknown"
    not_run = len(view.tests) - passed - len(failed) - len(warned)
    return Standing(view, look, passed, failed, warned, not_run)


def verdict(tables: Sequence[Standing], findings: Sequence[Finding], is_partial: bool) -> Verdict:
    looks = [table.look for table in tables]
    troubled = {table.view.table for table in tables if table.look == "bad"}
    troubled |= {finding.table for finding in findings}
    counts = [
        (len(findings), "open finding", ""),
        (sum(table.view.failed for table in tables), "table", " failed"),
        (sum(table.view.held_back is not None for table in tables), "table", " held back"),
        (sum(len(table.failed_tests) for table in tables), "test", " failed"),
        (sum(len(table.warned_tests) for table in tables), "test", " warned"),
        (sum(table.not_run for table in tables), "test", " not run"),
        (sum(table.view.is_learning for table in tables), "table", " still learning"),
        (sum(bool(table.view.silenced) for table in tables), "table", " silenced"),
    ]
    reasons = [several(count, noun) + state for count, noun, state in counts if count]
    scope = " in the part that you may see" if is_partial else ""

    if troubled:
        verb = "needs" if len(troubled) == 1 else "need"
        return Verdict("bad", f"{several(len(troubled), 'table')} {verb} attention{scope}", reasons)
    if "warn" in looks:
        return Verdict("warn", f"Tests have warned{scope}", reasons)
    if not tables:
        reason = "A table appears here once a DAG has loaded or built it."
        return Verdict("unknown", f"Nothing is known yet{scope}", [reason])
    if "good" not in looks:
        return Verdict("unknown", f"It is too early to tell{scope}", reasons)
    if "unknown" in looks:
        judged = f"{looks.count('good'):,} of {len(looks):,} tables can be judged so far"
        return Verdict("good", f"Nothing looks wrong{scope}", [judged, *reasons])
    watched = f"{several(len(tables), 'table')} watched"
    passed = f"{several(sum(table.passed for table in tables), 'test')} passed"
    return Verdict("good", f"The data looks all right{scope}", [watched, passed, *reasons])
