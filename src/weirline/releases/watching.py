"""The monitors on the live release, as the command, the page and the DAG use them."""

import time
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches

from botocore.exceptions import ClientError

from weirline.errors import BadInput
from weirline.history.monitors import DAG, SILENT_AFTER, causes, messages, summary, upkeep, watch
from weirline.history.monitors.board import Board, Finding
from weirline.history.monitors.clock import span
from weirline.history.monitors.messages import Message
from weirline.history.monitors.watch import Look
from weirline.releases import monitored

WORTH_STORING = 100  # tries, which a later look then need not read


def board(bucket: str) -> Board:
    """As of now. It needs only the right to read."""
    look = Look(bucket, monitored.live(bucket), time.time())
    if look.taken >= WORTH_STORING:
        with suppress(ClientError):
            look.store()
    return look.board()


def silence(board: Board) -> str | None:
    """A sentence, if nobody is being told of findings."""
    if board.watched and board.at - board.watched < SILENT_AFTER:
        return None
    when = (
        f"last looked {span(board.at - board.watched)} ago" if board.watched else "has not run yet"
    )
    return f"The DAG {DAG} {when}, and only it sends findings as alerts."


def alert(bucket: str, send: Callable[[Message], None], follows_schedules: bool) -> Board:
    """Send what is owed. A message is noted after it is sent, so a failure loses none."""
    layout, now = monitored.live(bucket), time.time()

    def begin(look: Look) -> None:
        look.memory.watched = look.now
        if follows_schedules:
            upkeep.note_schedules(look.memory, look.graph, look.now)
        else:
            look.memory.scheduled = {}

    def note(look: Look) -> None:
        for finding, symptom in summary.findings(look.memory, look.graph):
            if told := sent.get(_identity(finding)):
                symptom.told = "end" if told.ended else "start"

    look, sent = watch.amend(bucket, layout, now, begin), dict[object, Finding]()
    try:
        for message in messages.owed(summary.findings(look.memory, look.graph), now):
            send(message)
            sent |= {_identity(finding): finding for finding in message.tells}
    finally:
        if sent:
            watch.amend(bucket, layout, now, note)
    return look.board()


def accept(bucket: str, name: str, kind: str | None) -> list[Finding]:
    """Take a table's open findings, or that of one kind, for what is now usual."""
    accepted: list[Finding] = []

    def change(look: Look) -> None:
        found = [pair for pair in summary.findings(look.memory, look.graph) if not pair[0].ended]
        table = _named(name, {finding.table for finding, _ in found})
        accepted[:] = [f for f, _ in found if f.table == table and kind in (None, f.kind)]
        if not accepted:
            raise BadInput(f"{table} has no finding of the kind {kind}.")
        for each in (each for each in look.memory.tables.values() if each.name == table):
            for finding in accepted:
                each.accept(finding.kind, look.now)
        causes.follow(look.memory, look.graph, look.now)

    watch.amend(bucket, monitored.live(bucket), time.time(), change)
    return accepted


def _named(name: str, tables: set[str]) -> str:
    wanted = name.strip().lower().replace('"', "")
    found = sorted(table for table in tables if wanted in (table, table.partition(".")[2]))
    if len(found) > 1:
        raise BadInput(f"{name} could be {' or '.join(found)}. Give its schema too.")
    if not found:
        near = get_close_matches(wanted[:200], tables, 1)
        hint = f"Did you mean {near[0]}?" if near else "`weirline monitors` lists them."
        raise BadInput(f"{name:.200} has no open finding. {hint}")
    return found[0]


def _identity(finding: Finding) -> object:
    return finding.table, finding.kind, finding.since
