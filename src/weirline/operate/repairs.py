"""`restore`, `undo` and `orphans --drop`. The caller has no route, so a DAG does the work."""

from collections.abc import Iterator
from datetime import UTC
from shlex import join, quote
from typing import Any

from weirline.errors import BadInput
from weirline.history.reader import Reader
from weirline.operate import runs
from weirline.releases import pointer
from weirline.releases.relations import Relations
from weirline.sources.log import Entry, Log

DAG, TASK = "weirline-repair", "repair"
RESULTS_READ = 300  # of a model, to find its last before a load


def ask(action: str, **arguments: object) -> Any:
    run = runs.run(DAG, conf={"action": action, "arguments": arguments})
    if refusal := run.refusal(TASK):
        raise BadInput(refusal)
    return run.check().result(TASK)


def load_to_undo(log: Log, number: int | None) -> tuple[int, Entry]:
    """To ask again for an undo that was cut off must not withdraw the load before it."""
    last = log.entry(log.summary.length) if log.summary.length else None
    if number is None and last and last.withdraws:
        if log.is_settled:
            raise BadInput(
                f"Load {last.withdraws} of {log.table} is withdrawn. To withdraw another, name it "
                f"with --load. `weirline history {log.table} --json` gives the number of each."
            )
        number = last.withdraws
    if number is not None:
        withdrawn = log.entry(number) if number in log.summary.withdrawn else None
        return number, withdrawn or log.load(number)
    if newest := log.last_change():
        return newest
    raise BadInput(
        f"The landing has no load of {log.table} to undo. It can make a table again only if "
        "`weirline load --table`, a source or a LoadOperator has filled it."
    )


def after_an_undo(log: Log, entry: Entry) -> Iterator[str]:
    """What the load has left that an undo cannot reach."""
    if len(entry.files) > 1:
        yield (
            f"All {len(entry.files):,} of its files are withdrawn, also any that a later load "
            "passed over as loaded. Load the good ones again."
        )
    if entry.copied:
        yield "The source's next run copies what it has then. Pause its DAG to keep the table so."
    for owner in entry.cursors:
        yield (
            f"The cursor of {owner} stays where it is, so its function is not asked for those rows "
            "again. If you need them, load a mended file, or have the function go back."
        )
    bucket = log.landing.bucket
    if not (relations := Relations.of(bucket, pointer.read(bucket).live)):
        yield "Incremental models that have read those rows keep them, until a full refresh."
        return
    yield from _mends(relations, log.table, Reader(bucket), _last_clean_time(log, entry))


def _last_clean_time(log: Log, entry: Entry) -> float:
    """When this load came, or one that still stood then and has been withdrawn since."""
    times = {number: _time(each) for number, each in log.whole()} if log.summary.withdrawn else {}
    loaded = _time(entry)
    for number, withdrawal in sorted(log.summary.withdrawn.items(), reverse=True):
        if times[number] < loaded < times[withdrawal.by]:
            loaded = times[number]
    return loaded


def _time(entry: Entry) -> float:
    return entry.at.replace(tzinfo=entry.at.tzinfo or UTC).timestamp()


def _mends(relations: Relations, table: str, reader: Reader, loaded: float) -> Iterator[str]:
    kinds = {id: relations.nodes[id].materialized for id in sorted(relations.built_from(table))}
    names = {id: id.split(".", 2)[2] for id in kinds if kinds[id] in ("incremental", "snapshot")}
    last_clean_run: dict[str, str | None] = {}
    for id in names:
        builds = [each for each in reader.node(id, RESULTS_READ) if each.node.state == "success"]
        if any(each.node.ended > loaded for each in builds):
            clean = (each.record.of.run for each in builds if each.node.ended <= loaded)
            last_clean_run[id] = next(clean, None)
    if not last_clean_run:
        return
    listed = ", ".join(names[id] for id in last_clean_run)
    yield f"These have read those rows, and keep them: {listed}."
    for run in dict.fromkeys(filter(None, last_clean_run.values())):
        those = " ".join(names[id] for id in last_clean_run if last_clean_run[id] == run)
        yield f"With test_first, this mends: `weirline restore {those} --run {quote(run)}`"
    if snapshots := [names[id] for id in last_clean_run if kinds[id] == "snapshot"]:
        yield f"Without it, first delete those rows from {', '.join(snapshots)} by hand."
    if len(snapshots) < len(last_clean_run):
        # The tables in between have the rows too, until they are built again.
        own = (id.split(".", 2) for id, node in relations.nodes.items() if node.table == table)
        select = [f"source:{name}+" if kind == "source" else f"{name}+" for kind, _, name in own]
        spared = [name for id, name in names.items() if id not in last_clean_run]
        flags = ["--select", *select, *(["--exclude", *spared] if spared else [])]
        yield f"A full refresh mends the models: `weirline dbt -- run --full-refresh {join(flags)}`"
