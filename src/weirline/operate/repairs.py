"""`restore`, `undo` and `orphans --drop`. The caller has no route, so a DAG does the work."""

from collections.abc import Iterator
from datetime import UTC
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
    # An undo that was cut off is finished. The load before it must not be taken in its place.
    last = None if log.is_settled else log.entry(log.summary.length)
    if last and last.withdraws and number in (None, last.withdraws):
        return last.withdraws, log.entry(last.withdraws) or last
    if number is not None:
        return number, log.load(number)
    if newest := next(log.backwards(), None):
        return newest
    raise BadInput(
        f"The landing has no load of {log.table} to undo. It can make a table again only if "
        "`weirline load --table`, a source or a LoadOperator has filled it."
    )


def after_an_undo(log: Log, entry: Entry) -> Iterator[str]:
    """What the load has left that an undo cannot reach."""
    for owner in entry.cursors:
        yield (
            f"The cursor of {owner} stays where it is, so its function is not asked for those rows "
            "again. If you need them, load a mended file, or have the function go back."
        )
    bucket = log.landing.bucket
    if not (relations := Relations.of(bucket, pointer.read(bucket).live)):
        yield "Incremental models that have read those rows keep them, until a full refresh."
        return
    reader, loaded = Reader(bucket), entry.at.replace(tzinfo=entry.at.tzinfo or UTC).timestamp()
    for id in sorted(relations.built_from(log.table)):
        kind, name = relations.nodes[id].materialized, id.split(".", 2)[2]
        if kind not in ("incremental", "snapshot"):
            continue
        builds = [each for each in reader.node(id, RESULTS_READ) if each.node.state == "success"]
        if not any(each.node.ended > loaded for each in builds):
            continue
        before = next((each.record.of.run for each in builds if each.node.ended <= loaded), None)
        ways = [f"`weirline dbt -- run --full-refresh --select {name}`"] * (kind == "incremental")
        ways += [f"with test_first, `weirline restore {name} --run {before}`"] * bool(before)
        mend = "; or ".join(ways) or "delete them by hand"
        yield f"{name} has read those rows. To mend it: {mend}."
