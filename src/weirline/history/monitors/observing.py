"""Take in a try that has ended: judge each table's figures by its past, and then learn them."""

from dataclasses import dataclass, replace
from math import inf

from weirline.history.change import Change
from weirline.history.monitors import causes
from weirline.history.monitors.clock import DAY, minute
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import LASTED, Memory, Symptom, Table, Trigger, Writer
from weirline.history.monitors.series import Band
from weirline.history.monitors.tuning import Kind
from weirline.history.monitors.volume import SHRUNK, Volume
from weirline.history.record import FAILED, SKIPPED, NodeRun, Record
from weirline.progress import several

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
            _Renewal(memory, graph, record, node, table, change, int(table.tried)).take()


@dataclass
class _Renewal:
    memory: Memory
    graph: Graph
    record: Record
    node: NodeRun
    table: Table
    change: Change
    at: int

    def __post_init__(self) -> None:
        task = f"{self.record.of.dag}/{self.record.place}"
        self.writer = self.table.writers.get(task) or self.table.writers.setdefault(task, Writer())
        self.tuning = self.graph.tuning(self.node.id)
        self.is_load = self.node.kind == "load"
        self.endings: dict[Kind, str] = {}  # for the symptoms that end otherwise than as NORMAL
        # A table is always built whole, and so is a model whose every run is a full refresh.
        is_refresh = self.change.intent == "full refresh"
        if is_refresh and (self.change.is_whole or self.table.was_refreshed):
            self.change = replace(self.change, intent=None, is_whole=True)
        self.table.was_refreshed = is_refresh

    def take(self) -> None:
        table, change, rows = self.table, self.change, self.node.rows
        if self.node.state != "unchanged" or change.written is not None:
            self._note_intent()
            self._judge_size()
            self._judge_batch()
            self._judge_columns()
            self._show_troubles()
            table.change = _in_words(change, table.rows, rows)
            if rows is not None or not self.is_load:
                table.rows, table.is_whole = rows, self._is_whole
        table.name = change.table
        self._note_time()

    @property
    def _is_whole(self) -> bool:
        """An undo or the like leaves it the kind of table that it was."""
        return self.table.is_whole if self.change.intent else self.change.is_whole

    def _note_intent(self) -> None:
        table, change, writer = self.table, self.change, self.writer
        is_edited = change.definition and writer.definition not in ("", change.definition)
        if is_edited or (self.node.kind == "seed" and table.rows != self.node.rows):
            writer.edited, table.reshaped = True, self.at
            writer.columns.start_again()
        if not change.intent or not self.is_load:
            writer.definition = change.definition or writer.definition
        if change.intent and (change.written or self.node.rows != table.rows):
            table.refilled = self.at
            self._note_new_size()
        for symptom in table.symptoms:
            was_shown = change.withdraws in symptom.loads
            symptom.loads = [load for load in symptom.loads if load != change.withdraws]
            if change.intent == "restore" or (was_shown and not symptom.loads):
                self.endings[symptom.kind] = TAKEN_BACK
                # Its size needs no such help, since that is counted anew.
                for each in table.writers.values():
                    each.columns.withdraw(symptom.kind)
                    if symptom.kind == "volume":
                        each.batches.withdraw()

    def _note_new_size(self) -> None:
        """It was meant, or could not be judged, and the tables that read it may follow."""
        before, rows = self.table.rows or 0, self.node.rows or 0
        if rows > before:
            self.table.grown = self.at
        elif rows < before * SHRUNK:
            self.table.shrunk = self.at

    def _judge_size(self) -> None:
        sizes, rows, factor = self.table.sizes, self.node.rows, self.tuning.volume
        if rows is None:
            if not self.is_load:  # It may have become a view.
                sizes.withdraw()
            return
        band = sizes.band(self.at, factor) if self._is_whole else sizes.floor(factor)
        if band and sizes.is_odd(self.at, rows, band) and self._is_meant(sizes, rows, band):
            sizes.start_again()
            band = None
        if not band and self._is_whole:
            self._note_new_size()
        said = "It has {}, and usually about {}."
        self._judge(sizes, rows, band, said if self._is_whole else "It shrank to {}, from {}.")

    def _is_meant(self, volume: Volume, count: int, band: Band) -> bool:
        """Whether a person has changed it, or what it is built from, since that count's last.

        That excuses nothing that was wrong before, and only its own edit excuses an empty table.
        """
        if volume.odd:
            return False
        if self.table.reshaped > volume.last:
            return True
        is_high = count > band.usual
        times = (max(t.reshaped, t.grown if is_high else t.shrunk) for t in self._upstream())
        return bool(count and (self.change.intent or max(times, default=0) >= volume.last))

    def _judge_batch(self) -> None:
        writer, batches = self.writer, self.writer.batches
        if self.change.is_whole and not self.change.intent:
            batches.withdraw()
        if (count := self._batch()) is None:
            return
        by_others, writer.by_others = writer.by_others, 0
        others = [each for each in self.table.writers.values() if each is not writer]
        for each in others:
            each.by_others += count
        if any(each.refilled >= batches.last for each in self._upstream() if each.refilled):
            batches.note(self.at, count)
            return
        band = batches.band(self.at, self.tuning.volume)
        if not band and count:  # Nothing says that so many are usual for what reads them.
            self.table.grown = self.at
        band = band and self._allowing_for_clock(band)
        if band and not batches.odd and batches.is_odd(self.at, count, band):
            if writer.edited or any(each.reshaped >= batches.last for each in self._upstream()):
                batches.start_again()
                band = None
            elif self._is_meant(batches, count, band) or self._is_of_timing(
                count, band, by_others, others
            ):
                batches.note(self.at, count)
                return
            elif not writer.was_uneven and self._may_be_uneven(count, band):
                writer.was_uneven = True
                batches.note(self.at, count)
                return
        writer.edited = writer.was_uneven = False
        did = "load brought" if self.is_load else "build wrote"
        self._judge(batches, count, band, f"Its last {did} {{}}, and usually about {{}}.")

    def _judge(self, volume: Volume, count: int, band: Band | None, sentence: str) -> None:
        if volume.take(self.at, count, band) and band:
            volume.trouble = sentence.format(several(count, "row"), f"{band.usual:,.0f}")
            if volume.has_lasted:
                volume.accept()
                self._has_lasted("volume")

    def _judge_columns(self) -> None:
        arrived = None if self.change.intent else self.change.arrived
        for kind in self.writer.columns.take(self.at, arrived, self.tuning) if arrived else ():
            self._has_lasted(kind)

    def _batch(self) -> int | None:
        change, before, rows = self.change, self.table.rows, self.node.rows
        if change.is_whole or change.intent:
            return None
        if change.written is not None or (self.is_load and self.node.change):
            return change.written
        return None if before is None or rows is None else max(0, rows - before)

    def _allowing_for_clock(self, band: Band) -> Band:
        batches = self.writer.batches
        band = batches.allowing_for_time(self.at, band, follows_time=not self.change.is_of_files)
        # A model that works by the hour or the day writes more at each turn of the clock.
        is_first_day = batches.series.follows_clock and batches.series.span < 1.1 * DAY
        return band._replace(high=inf) if is_first_day and not self.is_load else band

    def _upstream(self) -> list[Table]:
        ids = self.graph.upstream(self.node.id)
        return [self.memory.tables[id] for id in ids if id in self.memory.tables]

    def _is_of_timing(self, count: int, band: Band, by_others: int, others: list[Writer]) -> bool:
        """Whether a model took what there was, or took turns with another task that builds it."""
        if self.is_load:
            return False
        if count > band.high:
            return any(count <= 2 * max(each.batches.series.normal, default=0) for each in others)
        # Rows that have not arrived are the loaded table's finding, once they are due.
        arrivals = [each.arrivals.last for each in self._upstream() if each.arrivals.last]
        had_nothing = bool(arrivals) and max(arrivals) < self.writer.batches.last
        return had_nothing or count + by_others >= band.low

    def _may_be_uneven(self, count: int, band: Band) -> bool:
        """A frequent model rewrites one period or two, as its rows fall. So once is not odd, if
        the loads that it reads are watched themselves.
        """
        series = self.writer.batches.series
        is_frequent = series.follows_clock and series.usual_gap < DAY / 2
        is_near = band.usual / 2.5 < count < band.usual * 2.5
        upstream = self._upstream()
        is_fed = any(each.arrivals.last for each in upstream)
        return is_frequent and is_near and is_fed and not any(each.symptoms for each in upstream)

    def _has_lasted(self, kind: Kind) -> None:
        self.table.reshaped, self.endings[kind] = self.at, LASTED

    def _show_troubles(self) -> None:
        self._show("volume", next((v.trouble for v in self.table.volumes if v.trouble), ""))
        for kind in _OF_COLUMNS:
            writers = self.table.writers.values()
            clauses = [c for each in writers for c in each.columns.troubles(kind, self.tuning)]
            said = [f"The column {clause}." for clause in clauses[:_NAMED]]
            said += [f"So it is with {len(clauses) - _NAMED:,} more."] * (len(clauses) > _NAMED)
            self._show(kind, " ".join(said))

    def _show(self, kind: Kind, sentence: str) -> None:
        table, of = self.table, self.record.of
        if not sentence or kind in self.tuning.off:
            table.end(kind, self.at, self.endings.get(kind, NORMAL))
            return
        known = table.symptom(kind)
        symptom = known or Symptom(
            kind, self.at, sentence, of.dag, None, f"{of.dag}/{of.run}/{of.task}"
        )
        was_empty, symptom.sentence = symptom.is_empty, sentence
        symptom.is_empty = kind == "volume" and any(each.is_empty for each in table.volumes)
        if self.node.load and not self.change.intent:
            symptom.loads = [*symptom.loads[-_KEPT_LOADS:], self.node.load]
        # What explained too few rows may not explain none at all.
        is_worse = symptom.cause and symptom.is_empty and not was_empty and not self.is_load
        if kind == "volume" and (not known or is_worse):
            symptom.cause = causes.of_volume(
                self.memory, self.graph, self.node.id, symptom, self.at
            )
        table.symptoms += [] if known else [symptom]

    def _note_time(self) -> None:
        table, change, of = self.table, self.change, self.record.of
        if change.intent in ("undo", "restore", "forget"):
            return
        has_rows = bool(change.written or change.deleted or not self.node.change)
        is_same_run = (of.dag, of.run) == (table.dag, table.run)
        for cadence in (
            (table.checks, table.arrivals) if self.is_load and has_rows else (table.checks,)
        ):
            # The waits within a run, or between the runs of a backfill, are no pace.
            if change.intent == "backfill" or (is_same_run and self.at - cadence.last < DAY / 24):
                cadence.first, cadence.last = cadence.first or self.at, self.at
            else:
                cadence.note(self.at)
        if (stale := table.symptom("stale")) and (has_rows or not stale.awaits_rows):
            table.end("stale", self.at, f"It was renewed at {minute(self.at)}.")
        # A run by hand does not take a table from the DAG that renews it by itself.
        trigger = _TRIGGERS.get(of.run.partition("__")[0], "hand")
        if trigger != "hand" or table.trigger == "hand":
            table.dag, table.task, table.trigger = of.dag, self.record.place, trigger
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
