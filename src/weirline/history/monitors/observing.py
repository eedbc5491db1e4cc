"""Take in a try that has ended: judge each table's figures by its past, and then learn them."""

from dataclasses import dataclass, replace
from math import inf

from weirline.history.change import Change
from weirline.history.monitors.clock import DAY, minute
from weirline.history.monitors.columns import Columns
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import Memory, Symptom, Table, Trigger, Writer
from weirline.history.monitors.series import Band
from weirline.history.monitors.tuning import Kind
from weirline.history.monitors.volume import Volume
from weirline.history.record import FAILED, SKIPPED, NodeRun, Record
from weirline.progress import several

NORMAL = "It is as usual again."
LASTED = "It has lasted, and so is now taken as normal."
MEANT = "The table, or what it is built from, has since been changed on purpose."
TAKEN_BACK = "It was taken back."

_WATCHED = ("load", "model", "seed", "snapshot")
_TRIGGERS: dict[str, Trigger] = {"scheduled": "schedule", "asset_triggered": "asset"}
_OF_COLUMNS: tuple[Kind, ...] = ("schema", "nulls")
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
    ending: str = NORMAL  # of any symptom that this ends

    def __post_init__(self) -> None:
        task = f"{self.record.of.dag}/{self.record.place}"
        self.writer = self.table.writers.get(task) or self.table.writers.setdefault(task, Writer())
        self.tuning = self.graph.tuning(self.node.id)
        self.is_load = self.node.kind == "load"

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
                table.rows, table.is_whole = rows, change.is_whole
        table.name = change.table
        self._note_time()

    def _note_intent(self) -> None:
        table, change, writer = self.table, self.change, self.writer
        is_edited = change.definition and writer.definition not in ("", change.definition)
        if is_edited or (self.node.kind == "seed" and table.rows != self.node.rows):
            writer.edited, writer.columns = True, Columns()
            self._reshape(MEANT)
        if not change.intent or not self.is_load:
            writer.definition = change.definition or writer.definition
        if change.intent and (change.written or self.node.rows != table.rows):
            table.refilled = table.disturbed = self.at
        is_undone = change.withdraws and any(s.load == change.withdraws for s in table.symptoms)
        if is_undone or change.intent == "restore":
            self.ending = TAKEN_BACK
            for volume in table.volumes:
                volume.withdraw()
            for each in table.writers.values():
                each.columns.withdraw()

    def _judge_size(self) -> None:
        sizes, rows = self.table.sizes, self.node.rows
        if rows is None:
            if not self.is_load:  # It may have become a view.
                sizes.withdraw()
            return
        if self.change.is_whole:
            band = sizes.band(self.at, self.tuning.volume, is_size=True)
        else:
            band = sizes.floor(self.tuning.volume)
        # A backfill or the like excuses only what it has changed, and not what was wrong before.
        is_as_it_was = sizes.odd and rows == self.table.rows
        is_meant = not is_as_it_was and sizes.is_odd(self.at, rows, band)
        if is_meant and (self.change.intent or self._was_disturbed(sizes)):
            sizes.start_again()
            band, self.ending = None, TAKEN_BACK if self.ending == TAKEN_BACK else MEANT
        said = "It has {}, and usually about {}."
        self._judge(
            sizes, rows, band, said if self.change.is_whole else "It shrank to {}, from {}."
        )

    def _judge_batch(self) -> None:
        writer, batches = self.writer, self.writer.batches
        if self.change.is_whole:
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
        band = batches.band(self.at, self.tuning.volume, is_size=False)
        if not band and count:  # Nothing says that so many are usual for what reads them.
            self.table.disturbed = self.at
        band = band and self._allowing_for_clock(band)
        if band and batches.is_odd(self.at, count, band):
            if writer.edited or any(each.reshaped >= batches.last for each in self._upstream()):
                batches.start_again()
                band, self.ending = None, MEANT
            elif self._was_disturbed(batches) or self._is_of_timing(count, band, by_others, others):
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
                self._reshape(LASTED)

    def _judge_columns(self) -> None:
        arrived = None if self.change.intent else self.change.arrived
        if arrived and self.writer.columns.take(self.at, arrived, self.tuning):
            self._reshape(LASTED)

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

    def _was_disturbed(self, volume: Volume) -> bool:
        """Whether a person has changed it, or what it is built from, since that count's last."""
        is_own = self.table.reshaped > volume.last
        return is_own or any(each.disturbed >= volume.last for each in self._upstream())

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
        is_near = band.usual / 2.5 < count < band.usual * 2.5 and not self.writer.batches.odd
        upstream = self._upstream()
        is_fed = any(each.arrivals.last for each in upstream)
        return is_frequent and is_near and is_fed and not any(each.symptoms for each in upstream)

    def _reshape(self, ending: str) -> None:
        self.table.reshaped = self.table.disturbed = self.at
        self.ending = ending

    def _show_troubles(self) -> None:
        self._show("volume", next((v.trouble for v in self.table.volumes if v.trouble), ""))
        for kind in _OF_COLUMNS:
            writers = self.table.writers.values()
            clauses = [c for each in writers for c in each.columns.troubles(kind, self.tuning)]
            said = [f"The column {clause}." for clause in clauses[:_NAMED]]
            said += [f"So it is with {len(clauses) - _NAMED:,} more."] * (len(clauses) > _NAMED)
            self._show(kind, " ".join(said))

    def _show(self, kind: Kind, sentence: str) -> None:
        table = self.table
        if not sentence or kind in self.tuning.off:
            table.end(kind, self.at, self.ending)
            return
        if not (symptom := table.symptom(kind)):
            symptom = Symptom(kind, self.at, sentence, self.record.of.dag, self._cause())
            table.symptoms.append(symptom)
        symptom.sentence = sentence
        if self.node.load and not self.change.intent:
            symptom.load = self.node.load
        table.troubled = self.at

    def _cause(self) -> str | None:
        """The table furthest upstream that has been in trouble since this one was last built."""
        tables, since = self.memory.tables, self.table.checks.last
        troubled = (
            id
            for id in self.graph.upstream(self.node.id) & tables.keys()
            if tables[id].troubled >= since or tables[id].symptoms
        )
        return min(troubled, key=self.graph.depth, default=None)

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
