"""What a withdrawn load has left behind, and how to mend each part of that."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from shlex import join, quote

from weirline.history.reader import Reader
from weirline.releases import pointer
from weirline.releases.relations import Relations
from weirline.sources.log import Entry, Log

RESULTS_READ = 300  # of a model, to find its last before a load


@dataclass(frozen=True)
class _Keeper:
    """An incremental model or a snapshot. No ordinary run takes rows out of those."""

    name: str
    table: str
    kind: str
    has_read: bool  # It was built after the load.
    clean_run: str | None  # the last that built it before the load


def clean_runs(log: Log, entry: Entry) -> dict[str, str]:
    """For each table that would keep the load's rows, the last run that left it without them."""
    bucket = log.landing.bucket
    relations = Relations.of(bucket, pointer.read(bucket).live)
    keepers = _keepers(relations, log, entry) if relations else []
    return {each.table: each.clean_run for each in keepers if each.clean_run}


def notes(log: Log, entry: Entry, restorable: Collection[str]) -> Iterator[str]:
    """What the load has left that an undo cannot reach.

    `restorable` are those tables of `clean_runs` whose version of that run is still kept.
    """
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
    keepers = _keepers(relations, log, entry)
    if spoilt := [each for each in keepers if each.has_read]:
        yield from _mends(spoilt, restorable)
    if any(each.kind == "incremental" for each in spoilt):
        spared = [each.name for each in keepers if not each.has_read]
        yield f"A full refresh mends the models: `{_full_refresh(relations, log.table, spared)}`"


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


def _keepers(relations: Relations, log: Log, entry: Entry) -> list[_Keeper]:
    reader, loaded = Reader(log.landing.bucket), _last_clean_time(log, entry)
    found = []
    for id in sorted(relations.built_from(log.table)):
        table, kind, _ = relations.nodes[id]
        if kind in ("incremental", "snapshot"):
            results = reader.node(id, RESULTS_READ)
            builds = [each for each in results if each.node.state == "success"]
            has_read = any(each.node.ended > loaded for each in builds)
            clean = (each.record.of.run for each in builds if each.node.ended <= loaded)
            found.append(_Keeper(id.split(".", 2)[2], table, kind, has_read, next(clean, None)))
    return found


def _mends(spoilt: Sequence[_Keeper], restorable: Collection[str]) -> Iterator[str]:
    yield f"These have read those rows, and keep them: {', '.join(each.name for each in spoilt)}."
    by_run: dict[str, list[str]] = {}
    lost = []
    for each in spoilt:
        if each.clean_run and each.table in restorable:
            by_run.setdefault(each.clean_run, []).append(each.name)
        else:
            lost.append(each)
    for run, names in by_run.items():
        yield f"A restore mends: `weirline restore {' '.join(names)} --run {quote(run)}`"
    if lost:
        listed = ", ".join(each.name for each in lost)
        yield f"No version of {listed} from just before those rows is kept to restore."
    if snapshots := [each.name for each in lost if each.kind == "snapshot"]:
        yield f"First delete those rows from {', '.join(snapshots)} by hand."


def _full_refresh(relations: Relations, table: str, spared: Sequence[str]) -> str:
    """The tables in between have the rows too, until they are built again."""
    own = (id.split(".", 2) for id, node in relations.nodes.items() if node.table == table)
    select = [f"source:{name}+" if kind == "source" else f"{name}+" for kind, _, name in own]
    flags = ["--select", *select, *(["--exclude", *spared] if spared else [])]
    return f"weirline dbt -- run --full-refresh {join(flags)}"
