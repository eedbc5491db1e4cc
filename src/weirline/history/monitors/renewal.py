"""One load or build of a table, with all that is needed to judge it."""

from dataclasses import dataclass, replace

from weirline.history.change import Change
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.memory import LASTED, Memory, Table, Writer
from weirline.history.monitors.tuning import Kind
from weirline.history.monitors.volume import SHRUNK
from weirline.history.record import NodeRun, Record


@dataclass
class Renewal:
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
        self.is_edited = self.is_own_edit = False
        self.endings: dict[Kind, str] = {}  # for the symptoms that end otherwise than as NORMAL
        # A table is always built whole, and so is a model whose every run is a full refresh.
        is_refresh = self.change.intent == "full refresh"
        if is_refresh and (self.change.is_whole or self.table.was_refreshed):
            self.change = replace(self.change, intent=None, is_whole=True)
        self.table.was_refreshed = is_refresh

    @property
    def is_whole(self) -> bool:
        """An undo or the like leaves it the kind of table that it was."""
        if self.change.arrived and self.change.arrived.source_rows is not None:
            return False  # A copy is read whole only now and then.
        return self.table.is_whole if self.change.intent else self.change.is_whole

    @property
    def size(self) -> int | None:
        """That of a copy is its source's."""
        of_source = self.change.arrived.source_rows if self.change.arrived else None
        return self.node.rows if of_source is None else of_source

    def upstream(self) -> list[Table]:
        ids = self.graph.upstream(self.node.id)
        return [self.memory.tables[id] for id in ids if id in self.memory.tables]

    def note_new_size(self) -> None:
        """It was meant, or could not be judged, and the tables that read it may follow."""
        before, rows = self.table.rows or 0, self.node.rows or 0
        if rows > before:
            self.table.grown = self.at
        elif rows < before * SHRUNK:
            self.table.shrunk = self.at

    def has_lasted(self, kind: Kind) -> None:
        self.table.take_as_normal(kind, self.at)
        self.endings[kind] = LASTED
