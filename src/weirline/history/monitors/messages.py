"""What people are told: each finding once, and again when it is over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from weirline.history.monitors.board import Finding
from weirline.history.monitors.clock import DAY, minute
from weirline.history.monitors.memory import Symptom

MOST = 5  # messages at once. Any further findings share one.
_TITLES = {
    "volume": "an unusual number of rows",
    "stale": "stale",
    "nulls": "empty values",
    "schema": "a changed column",
}


@dataclass(frozen=True)
class Message:
    subject: str
    text: str
    table: str | None  # that its link leads to
    tells: Sequence[Finding]


def owed(findings: Sequence[tuple[Finding, Symptom]], now: float) -> Iterator[Message]:
    """One that came and went unseen, over a day ago, is no longer news."""
    untold = [
        (finding, symptom.told == "start")
        for finding, symptom in findings
        if symptom.told != ("end" if finding.ended else "start")
        and (symptom.told == "start" or (finding.ended or now) > now - DAY)
    ]
    untold.sort(key=lambda pair: bool(pair[0].ended))
    messages = [_message(finding, was_told) for finding, was_told in untold]
    yield from messages[: MOST - 1]
    if len(rest := messages[MOST - 1 :]) > 1:
        text = "\n".join(each.text.replace("\n\n", " ") for each in rest)
        tells = [finding for each in rest for finding in each.tells]
        yield Message(f"{len(rest):,} more findings", text, None, tells)
    else:
        yield from rest


def _message(finding: Finding, was_told: bool) -> Message:
    subject = f"{finding.table}: {_TITLES[finding.kind]}"
    lines = [f"{finding.table}, since {minute(finding.since)}: {finding.message}"]
    if finding.ended:
        over = f"It has been over since {minute(finding.ended)}. {finding.ending}"
        subject = f"Over: {subject}" if was_told else f"{subject}, and over"
        lines = (
            [f"{finding.table}: {over}", f"It was this: {finding.sentence}"]
            if was_told
            else [*lines, over]
        )
    return Message(subject, "\n\n".join(lines), finding.table, [finding])
