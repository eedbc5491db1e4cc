"""`weirline history`."""

from collections import Counter
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

import click

from weirline.cli.common import emit, env_option, json_option, printable, table
from weirline.errors import BadInput

if TYPE_CHECKING:
    from weirline.history.reader import PastResult, PastRun, Reader


@click.command()
@click.argument("node", required=False)
@click.option("--run", "run_id", metavar="ID", help="One run's nodes, the slowest first.")
@click.option("--dag", metavar="ID", help="Only this DAG.")
@click.option("--sql", is_flag=True, help="Print NODE's SQL as it last ran, or ran in that run.")
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write a run's page."
)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, help="How many runs.  [20]")
@env_option
@json_option
def history(
    node: str | None,
    run_id: str | None,
    dag: str | None,
    sql: bool,
    output: Path | None,
    limit: int,
    env: str,
    as_json: bool,
) -> None:
    """List recent runs, or the past of one model, test or loaded table. The warehouse sleeps on."""
    from weirline.cli.target import attach
    from weirline.history.reader import Reader
    from weirline.history.record import FAILED

    if output and not run_id:
        raise click.UsageError("--output writes the page of one run. Name it with --run.")
    if sql and not (node or run_id):
        raise click.UsageError("--sql needs a NODE or --run.")
    reader = Reader(attach(env).deployment.bucket)
    if run_id:
        runs = reader.runs(run_id, dag)
        if not runs:
            raise BadInput(f"No run {run_id} is recorded. `weirline history` lists recent ones.")
        if output:
            return _write_page(reader, runs, output, as_json)
        entries = [e for run in runs for e in run.entries if not node or e.node.is_called(node)]
        if node and not entries:
            raise BadInput(f"The run {run_id} has no node {node}. Leave it out to list them all.")
        entries.sort(key=lambda entry: (entry.node.state not in FAILED, -entry.node.seconds))
        lines = [table([_cells(entry, "node") for entry in entries]), *_errors(runs)]
    elif node:
        entries = _past(reader, node, limit, dag)
        lines = [table([_cells(entry, "dag", "run") for entry in entries]), *_trend(entries)]
    else:
        runs = reader.recent(limit, dag)
        entries = [entry for run in runs for entry in run.entries]
        lines = [table(list(map(_summary, runs))) if runs else "No run is recorded yet."]
    if sql:
        entries = reader.with_sql(entries)
        lines = [] if as_json else _statements(entries, node)
    newest_first = sorted(entries, key=lambda entry: -entry.started)
    emit([_json(entry, sql) for entry in newest_first], as_json, "\n\n".join(lines))
    return None


def _past(reader: "Reader", node: str, limit: int, dag: str | None) -> list["PastResult"]:
    if entries := reader.node(node, limit, dag):
        return entries
    near = get_close_matches(node.lower(), reader.names(), 3)
    hint = f"Did you mean {' or '.join(near)}?" if near else "`weirline history` lists the runs."
    raise BadInput(f"No run of {node} is recorded. {hint}")


def _write_page(reader: "Reader", runs: list["PastRun"], output: Path, as_json: bool) -> None:
    from weirline.history.page import page

    if len(runs) > 1:
        dags = ", ".join(run.dag for run in runs)
        raise BadInput(f"These DAGs all have a run of that id: {dags}. Choose one with --dag.")
    output.write_text(page(reader, runs[0].dag, runs[0].id), encoding="utf-8")
    emit({"path": str(output)}, as_json, f"Wrote {output}.")


def _statements(entries: list["PastResult"], node: str | None) -> list[str]:
    """One node's SQL stands alone, so that it can be piped to `weirline sql -`."""
    ran = [entry.node for entry in entries if entry.node.sql]
    if not ran:
        raise BadInput("No SQL is recorded for that: seeds, loads and skipped nodes have none.")
    texts = [ran[0].sql or ""] if node else [f"-- {each.id}\n{each.sql}" for each in ran]
    # Line ends and tabs are part of the SQL. Anything else unprintable could drive the terminal.
    if click.get_text_stream("stdout").isatty():
        return ["\n".join(map(printable, text.expandtabs().splitlines())) for text in texts]
    return texts


def _json(entry: "PastResult", sql: bool) -> dict[str, object]:
    node, of = entry.node, entry.record.of
    return {
        "node": node.name,
        "dag": of.dag,
        "run": of.run,
        "started": datetime.fromtimestamp(entry.started, UTC).isoformat(timespec="milliseconds"),
        "state": node.state,
        "seconds": node.seconds,
        "rows": node.rows,
        "reason": node.reason,
        "id": node.id,
        "task": of.task,
        "try": entry.record.number,
        "release": entry.record.release,
        "message": node.message,
        **({"sql": node.sql} if sql else {}),
    }


def _cells(entry: "PastResult", *first: str) -> dict[str, object]:
    from weirline.history.record import FAILED
    from weirline.history.timing import duration

    node, whole = entry.node, _json(entry, sql=False)
    said = node.message if node.state in {*FAILED, "warn"} else node.reason or ""
    return {
        **{name: whole[name] for name in first},
        "started (UTC)": _clock(entry.started),
        "state": node.state,
        "time": duration(node.seconds) if node.started else "",
        "rows": "" if node.rows is None else f"{node.rows:,}",
        "note": " ".join(said.split())[:160],
    }


def _summary(run: "PastRun") -> dict[str, object]:
    from weirline.history.timing import duration

    nodes = [entry.node for entry in run.entries]
    counts = Counter(node.state for node in nodes).most_common()
    slowest = max(nodes, key=lambda node: node.seconds, default=None)
    return {
        "dag": run.dag,
        "run": run.id,
        "started (UTC)": _clock(run.started),
        "state": run.state,
        "time": duration(run.seconds),
        "nodes": ", ".join(f"{count:,} {state}" for state, count in counts),
        "slowest": slowest and f"{slowest.name} ({duration(slowest.seconds)})",
    }


def _errors(runs: list["PastRun"]) -> list[str]:
    records = (record for run in runs for record in run.latest if record.error)
    return [printable(f"The task {record.of.task} failed: {record.error}") for record in records]


def _trend(entries: list["PastResult"]) -> list[str]:
    from weirline.history.timing import Trend, duration

    node = entries[0].node
    trend = Trend.of(entry.node for entry in entries if entry.node.id == node.id)
    if trend.usual is None:
        return []
    marks = "".join("▁▂▃▄▅▆▇█"[round(7 * s / (max(trend.seconds) or 1))] for s in trend.seconds)
    said = trend.sentence or f"is steady, at about {duration(trend.usual)}"
    return [printable(f"{marks}  {node.name} {said}.")]


def _clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
