"""`weirline history`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

import click

from weirline.cli.common import emit, env_option, json_option, printable, table
from weirline.errors import BadInput
from weirline.history.timing import clock, duration

if TYPE_CHECKING:
    from weirline.history.reader import Reader
    from weirline.history.record import NodeRun
    from weirline.history.run_report import RunReport
    from weirline.history.runs import PastResult, PastRun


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
        entries.sort(key=_failed_then_slowest)
        lines = [] if sql or as_json else [_of_run(reader, run, node) for run in runs]
    elif node:
        runs, entries = [], _past(reader, node, limit, dag)
        lines = [] if sql or as_json else _of_node(reader, entries)
    else:
        runs = reader.recent(limit, dag)
        entries = [entry for run in runs for entry in run.entries]
        lines = [table(list(map(_summary, runs))) if runs else "No run is recorded yet."]
    if sql:
        entries = reader.with_sql(entries)
        lines = [] if as_json else _statements(entries, node)
    newest_first = sorted(entries, key=lambda entry: -entry.started)
    states = {(run.dag, run.id): {"run_state": run.state} for run in runs}
    rows = [
        _json(e, sql) | states.get((e.record.of.dag, e.record.of.run), {}) for e in newest_first
    ]
    emit(rows, as_json, "\n\n".join(lines))
    return None


def _past(reader: "Reader", node: str, limit: int, dag: str | None) -> list["PastResult"]:
    if entries := reader.node(node, limit, dag):
        return entries
    near = get_close_matches(node.lower(), reader.names() - {node}, 3)
    hint = f"Did you mean {' or '.join(near)}?" if near else "`weirline history` lists the runs."
    raise BadInput(f"No run of {node} is recorded. {hint}")


def _write_page(reader: "Reader", runs: list["PastRun"], output: Path, as_json: bool) -> None:
    from weirline.history.page import page
    from weirline.history.run_report import RunReport

    if len(runs) > 1:
        dags = ", ".join(run.dag for run in runs)
        raise BadInput(f"These DAGs all have a run of that id: {dags}. Choose one with --dag.")
    output.write_text(page(RunReport.of(reader, runs[0])), encoding="utf-8")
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
        **({"readers_copy": node.readers_copy} if node.readers_copy else {}),
        **({"load": node.load} if node.kind == "load" else {}),
        **_counts(node),
        **({"sql": node.sql} if sql else {}),
    }


def _counts(node: "NodeRun") -> dict[str, int]:
    """What it did to its table's rows, as far as that is known."""
    if not (change := node.change):
        return {}
    counts = {"rows_written": change.written}
    if node.kind == "load":
        counts = {
            "rows_added": change.added,
            "rows_replaced": change.replaced,
            "rows_deleted": change.deleted,
        }
    return {name: count for name, count in counts.items() if count is not None}


def _cells(entry: "PastResult", *first: str) -> dict[str, object]:
    from weirline.history.record import FAILED

    node, whole = entry.node, _json(entry, sql=False)
    said = node.message if node.state in {*FAILED, "warn"} else node.reason or ""
    return {
        **{name: whole[name] for name in first},
        "started (UTC)": clock(entry.started),
        "state": node.state,
        "time": duration(node.seconds) if node.started else "",
        "rows": "" if node.rows is None else f"{node.rows:,}",
        "note": " ".join(said.split())[:160],
    }


def _summary(run: "PastRun") -> dict[str, object]:
    nodes = [entry.node for entry in run.entries]
    counts = Counter(node.state for node in nodes).most_common()
    slowest = max(nodes, key=lambda node: node.seconds, default=None)
    return {
        "dag": run.dag,
        "run": run.id,
        "started (UTC)": clock(run.started),
        "state": run.state,
        "time": duration(run.seconds),
        "nodes": ", ".join(f"{count:,} {state}" for state, count in counts),
        "slowest": f"{slowest.name} ({duration(slowest.seconds)})" if slowest else "",
    }


def _failed_then_slowest(entry: "PastResult") -> tuple[bool, float]:
    from weirline.history.record import FAILED

    return entry.node.state not in FAILED, -entry.node.seconds


def _of_run(reader: "Reader", run: "PastRun", node: str | None) -> str:
    """With `node`, only its rows."""
    from weirline.history.run_report import RunReport

    entries = [entry for entry in run.entries if not node or entry.node.is_called(node)]
    rows = [_cells(entry, "node", "task") for entry in sorted(entries, key=_failed_then_slowest)]
    parts = [printable(f"{run.dag} {run.id}: {run.state}"), table(rows) if rows else ""]
    if not node:
        parts.append("\n".join(map(printable, _findings(RunReport.of(reader, run)))))
    return "\n\n".join(filter(None, parts))


def _findings(report: "RunReport") -> Iterator[str]:
    run = report.run
    yield from (f"The task {task} failed: {why}" for task, why in run.failures.items())
    if run.held_back:
        yield f"Held back: {', '.join(run.held_back)}."
    yield from (f"{node.name} is held back. {node.readers_copy}" for node in run.unpublished)
    if report.path:
        whole = duration(sum(step.seconds for step in report.path))
        yield f"The critical path takes {whole}: {' → '.join(step.name for step in report.path)}"
    for advice in report.advice:
        yield f"{advice.step.name} {advice.sentence}" if advice.step else advice.sentence
    yield from (f"{entry.node.name} {trend.sentence}." for entry, trend in report.slowing)


def _of_node(reader: "Reader", entries: list["PastResult"]) -> list[str]:
    """Its results, and a trend for each task, since two tasks may give a node different work."""
    from weirline.history.trend import trends

    newest = {(entry.record.of.dag, entry.key): entry for entry in reversed(entries)}
    lines = []
    for entry in reversed(newest.values()):
        (trend,) = trends(reader, [entry])
        if trend.sentence:
            most = max(trend.seconds) or 1
            marks = "".join("▁▂▃▄▅▆▇█"[round(7 * seconds / most)] for seconds in trend.seconds)
            where = f"In {entry.record.of.dag}, {entry.task}: " if len(newest) > 1 else ""
            lines.append(printable(f"{marks}  {where}{entry.node.name} {trend.sentence}."))
    rows = [_cells(entry, "dag", "run", "task") for entry in entries]
    return [table(rows), *filter(None, ["\n".join(lines)])]
