"""`weirline monitors`."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from weirline.cli.common import emit, env_option, json_option, printable
from weirline.progress import say, several

if TYPE_CHECKING:
    from weirline.history.monitors.board import Board, Finding


@click.command()
@click.option("--accept", metavar="TABLE", help="Take this table's findings for what is now usual.")
@click.option(
    "--kind",
    type=click.Choice(["volume", "stale", "nulls", "schema"], case_sensitive=False),
    help="Only findings of this kind.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the page of all tables.",
)
@env_option
@json_option
def monitors(
    accept: str | None, kind: str | None, output: Path | None, env: str, as_json: bool
) -> None:
    """List what looks wrong with the data, and exit 1 if anything does. The warehouse sleeps on."""
    from weirline.cli.target import attach
    from weirline.config import LOCAL
    from weirline.releases import watching

    bucket = attach(env).deployment.bucket
    if accept is not None:
        accepted = watching.accept(bucket, accept, kind)
        lines = (printable(f"Accepted {f.kind} of {f.table}: {f.sentence}") for f in accepted)
        return emit(list(map(_json, accepted)), as_json, "\n".join(lines))
    board = watching.board(bucket)
    if output:
        from weirline.history.monitors.page import page

        output.write_text(page(board, env), encoding="utf-8")
        say(f"Wrote {output}.")
    if env != LOCAL and (silence := watching.silence(board)):
        say(f"Warning: {silence}")
    findings = [finding for finding in board.findings if kind in (None, finding.kind)]
    emit(
        list(map(_json, findings)),
        as_json,
        "\n\n".join(map(_lines, findings)) or _calm(board, kind),
    )
    sys.exit(1 if findings else 0)


def _json(finding: "Finding") -> dict[str, object]:
    return {
        "table": finding.table,
        "kind": finding.kind,
        "since": datetime.fromtimestamp(finding.since, UTC).isoformat(),
        "message": finding.message,
    }


def _lines(finding: "Finding") -> str:
    from weirline.history.monitors.clock import minute

    title = f"{finding.table}: {finding.kind}, since {minute(finding.since)}"
    return f"{printable(title)}\n  {printable(finding.message)}"


def _calm(board: "Board", kind: str | None) -> str:
    if not board.tables:
        return "No table has been loaded or built yet."
    said = f"No {kind} finding" if kind else "Nothing looks wrong"
    learning = sum(table.is_learning for table in board.tables)
    young = f" Of these, {several(learning, 'has', 'have')} too little of a past to be judged."
    return f"{said} in {several(len(board.tables), 'table')}.{young if learning else ''}"
