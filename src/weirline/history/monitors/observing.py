"""Take in a try that has ended: judge each table's figures by its past, and then learn them."""

from dataclasses import replace
from math import log

from weirline.history.change import Change
from weirline.history.monitors import causes
from weirline.history.monitors.clock import DAY, minute
from weirline.history.monitors.counts import judge_batch, judge_size
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import Memory, Symptom, Table, Trigger
from weirline.history.monitors.renewal import Renewal
from weirline.history.monitors.tuning import Kind
from weirline.history.record import FAILED, SKIPPED, NodeRun, Record

NORMAL = "It is as usual again."
TAKEN_BACK = "It was taken back."

_WATCHED = ("load", "model", "seed", "snapshot")
_TRIGGERS: dict[str, Trigger] = {"scheduled": "schedule", "asset_triggered": "asset"}
_OF_COLUMNS: tuple[Kind, ...] = ("schema", "nulls")
_KEPT_LOADS = 100
_NAMED = 5  # columns


def observe(memory: Memory, graph: Graph, record: Record) -> None:
    def end_of(node: NodeRun) -> float:
        return node.ended if node.started else record.of.started / 1000 + record.seconds

    for node in sorted(record.results, key=end_of):
        if node.kind == "test" and node.state not in (SKIPPED, "unchanged"):
            memory.tests[node.id] = node.state
        if node.kind not in _WATCHED:
            continue
        if not (table := memory.tables.get(node.id)):
            table = memory.tables[node.id] = Table(graph.table(node.id), record.of.dag)
        if end_of(node) <= table.tried:
            continue
        table.tried, table.release = end_of(node), record.release or ""
        if node.state != SKIPPED or node.readers_copy:
            table.failed, table.held_back = node.state in FAILED, node.readers_copy
        if node.change or node.passed:
            # Records of version 2 have only the table's size.
            change = node.change or Change(table.name, is_whole=graph.kind(node.id) == "table")
            _take(Renewal(memory, graph, record, node, table, change, int(table.tried)))


def _take(renewal: Renewal) -> None:
    table, change, rows = renewal.table, renewal.change, renewal.node.rows
    if renewal.node.state != "unchanged" or change.written is not None:
        _note_writer(renewal)
        _note_intent(renewal)
        judge_size(renewal)
        _judge_columns(renewal)
        judge_batch(renewal)
        _show_troubles(renewal)
        table.change = _in_words(change, table.rows, rows)
        if rows is not None or not renewal.is_load:
            table.rows, table.is_whole = rows, renewal.is_whole
    table.name = change.table
    _note_time(renewal)


def _note_writer(renewal: Renewal) -> None:
    table, change, writer = renewal.table, renewal.change, renewal.writer

    def differs(before: str, now: str) -> bool:
        return bool(before and now) and before != now and writer.tuning == renewal.tuning

    renewal.is_edited = differs(writer.definition, change.definition)
    renewal.is_edited |= renewal.node.kind == "seed" and table.rows != renewal.node.rows
    is_own = renewal.is_load or differs(writer.own_definition, change.own_definition)
    renewal.is_own_edit = renewal.is_edited and is_own
    if renewal.is_edited:
        writer.edited, table.reshaped = True, renewal.at
    if change.definition and not (change.intent and renewal.is_load):
        writer.definition, writer.own_definition = change.definition, change.own_definition
        writer.tuning = renewal.tuning
    # A task that has not run since this one began has been renamed, or its DAG has.
    dags = renewal.graph.layout.dags
    for name, other in list(table.writers.items()):
        dag = name.partition("/")[0]
        is_replaceable = dag == renewal.record.of.dag or bool(dags and dag not in dags)
        if is_replaceable and other is not writer and other.last < writer.first:
            del table.writers[name]
    writer.first, writer.last = writer.first or renewal.at, renewal.at


def _note_intent(renewal: Renewal) -> None:
    table, change = renewal.table, renewal.change
    if change.intent and (change.written or renewal.node.rows != table.rows):
        table.refilled = renewal.at
        renewal.note_new_size()
    for symptom in table.symptoms:
        was_shown = change.withdraws in symptom.loads
        symptom.loads = [load for load in symptom.loads if load != change.withdraws]
        is_restored = change.intent == "restore" and renewal.node.rows == symptom.rows_before
        if is_restored or (was_shown and not symptom.loads):
            renewal.endings[symptom.kind] = TAKEN_BACK
            # Its size needs no such help, since that is counted anew.
            for each in table.writers.values():
                each.columns.withdraw(symptom.kind)
                if symptom.kind == "volume":
                    each.batches.withdraw()


def _judge_columns(renewal: Renewal) -> None:
    arrived = None if renewal.change.intent else renewal.change.arrived
    if arrived:
        for kind in renewal.writer.columns.take(
            renewal.at, arrived, renewal.tuning, renewal.is_edited
        ):
            renewal.has_lasted(kind)


def _show_troubles(renewal: Renewal) -> None:
    for kind in _OF_COLUMNS:
        writers = renewal.table.writers.values()
        clauses = [c for each in writers for c in each.columns.troubles(kind, renewal.tuning)]
        said = [f"The column {clause}." for clause in clauses[:_NAMED]]
        said += [f"So it is with {len(clauses) - _NAMED:,} more."] * (len(clauses) > _NAMED)
        _show(renewal, kind, " ".join(said))
    _show(renewal, "volume", next((v.trouble for v in renewal.table.volumes if v.trouble), ""))


def _show(renewal: Renewal, kind: Kind, sentence: str) -> None:
    table, of = renewal.table, renewal.record.of
    if not sentence or kind in renewal.tuning.off:
        table.end(kind, renewal.at, renewal.endings.get(kind, NORMAL))
        return
    if not (symptom := table.symptom(kind)):
        symptom = Symptom(kind, renewal.at, sentence, of.dag, rows_before=table.rows)
        symptom.origin = f"{of.dag}/{of.run}/{of.task}"
        table.symptoms.append(symptom)
    symptom.sentence = sentence
    if renewal.node.load and not renewal.change.intent:
        symptom.loads = [*symptom.loads[-_KEPT_LOADS:], renewal.node.load]
    if kind == "volume":
        _find_cause(renewal, symptom)


def _find_cause(renewal: Renewal, symptom: Symptom) -> None:
    """It is sought again if the count gets far worse than what was explained."""
    odd = next(volume.odd[-1] for volume in renewal.table.volumes if volume.trouble)
    before, symptom.is_empty = symptom.worst, not odd.rows
    symptom.worst = max(before, log(odd.ratio), key=abs)
    is_worse = symptom.cause and not renewal.is_load and abs(symptom.worst) > abs(before) + 1
    if not before or is_worse:
        id = renewal.node.id
        symptom.cause = causes.of_volume(renewal.memory, renewal.graph, id, symptom, renewal.at)


def _note_time(renewal: Renewal) -> None:
    table, change, of = renewal.table, renewal.change, renewal.record.of
    if change.intent in ("undo", "restore", "forget", "backfill"):
        return
    has_rows = bool(change.written or change.deleted or not renewal.node.change)
    is_same_run = (of.dag, of.run) == (table.dag, table.run)
    for cadence in (
        (table.checks, table.arrivals) if renewal.is_load and has_rows else (table.checks,)
    ):
        if is_same_run and renewal.at - cadence.last < DAY / 24:  # Waits within a run are no pace.
            cadence.first, cadence.last = cadence.first or renewal.at, renewal.at
        else:
            cadence.note(renewal.at)
    if (stale := table.symptom("stale")) and (has_rows or not stale.awaits_rows):
        table.end("stale", renewal.at, f"It was renewed at {minute(renewal.at)}.")
    # A run by hand does not take a table from the DAG that renews it by itself.
    trigger = _TRIGGERS.get(of.run.partition("__")[0], "hand")
    if trigger != "hand" or table.trigger == "hand":
        table.dag, table.task, table.trigger = of.dag, renewal.record.place, trigger
    table.run = of.run


def _in_words(change: Change, before: int | None, rows: int | None) -> str:
    """For a model it is worked out from the two sizes, so a deleted row hides an added one."""
    if change.added is None and before is not None and rows is not None and not change.is_whole:
        added = max(0, rows - before)
        replaced = change.written and max(0, change.written - added)
        change = replace(change, added=added, replaced=replaced, deleted=max(0, before - rows))
    counts = {"added": change.added, "replaced": change.replaced, "deleted": change.deleted}
    said = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if not said and (change.added is not None or change.written == 0):
        said = "no rows"
    return ": ".join(filter(None, [change.intent, said]))
