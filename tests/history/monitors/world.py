"""A team's loads and builds on a clock of their own, with the monitors looking on."""

from dataclasses import replace
from datetime import UTC, datetime

from weirline.history.change import Arrived, Change
from weirline.history.keys import Try
from weirline.history.monitors import messages, summary, upkeep
from weirline.history.monitors.graph import Graph
from weirline.history.monitors.layout import Layout, Node, Schedule
from weirline.history.monitors.memory import VERSION, Memory
from weirline.history.monitors.watch import advance
from weirline.history.record import NodeRun, Record

MONDAY = int(datetime(2027, 2, 1, tzinfo=UTC).timestamp())
COLUMNS = {"id": "number", "email": "text", "total": "number"}
NODES = {
    "source.p.raw.orders": Node("raw.orders"),
    "model.p.stg": Node("dbt.stg", "view", ["source.p.raw.orders"]),
    "model.p.orders": Node("dbt.orders", "incremental", ["model.p.stg"], ["test.p.unique_id.1a"]),
    "model.p.latest": Node("dbt.latest", "table", ["model.p.orders"], exposures=["Sales board"]),
}


class World:
    def __init__(self, now=MONDAY, nodes=NODES, dags=None):
        dags = dags or {"load": Schedule(), "build": Schedule()}
        self.now, self.layout = now, Layout("r1", nodes, dags)
        self.memory, self.records, self.started = Memory(VERSION), [], {}
        self.sizes, self.waiting, self.definition = {}, 0, "1"
        self.told, self.loads = [], 0
        self.graph = Graph(self.layout)

    def publish(self, **changes):
        self.layout = replace(self.layout, **changes)
        self.graph = Graph(self.layout)

    def ran(self, dag, nodes, kind="scheduled", task="task"):
        if self.now > self.started.get(dag, 0) + 5:
            self.started[dag] = self.now
        of = Try(dag, f"{kind}__{self.now}", task, self.now * 1000)
        timed = [replace(n, started=self.now + i / 100, seconds=0.01) for i, n in enumerate(nodes)]
        command = "load" if nodes[0].kind == "load" else "dbt build"
        record = Record(of, 1, command, "success", 1, self.layout.release, nodes=tuple(timed))
        self.records.append(record)
        self.now += 2

    def load(
        self,
        rows,
        table="raw.orders",
        *,
        types=COLUMNS,
        empty=(),
        dag="load",
        kind="scheduled",
        declared=True,
        source=None,
        **more,
    ):
        """With None for `rows`, there was nothing to take."""
        id, self.loads = f"load.{table}", self.loads + 1
        if rows is None:
            return self.ran(dag, [NodeRun(id, table, "unchanged", change=Change(table))], kind)
        before = 0 if more.get("is_whole") else self.sizes.get(table, 0)
        size = self.sizes[table] = before + rows - more.get("deleted", 0)
        self.waiting += rows
        arrived = Arrived(rows, types if rows else {}, dict(empty), declared, source)
        change = Change(
            table, written=rows, added=rows, arrived=arrived, is_of_files=declared, **more
        )
        node = NodeRun(id, table, "success", rows=size, load=self.loads, change=change)
        return self.ran(dag, [node], kind)

    def build(self, kind="scheduled", share=1.0, intent=None, dag="build"):
        """`orders` takes that share of what is new, and `latest` is what it took."""
        new, self.waiting = round(self.waiting * share), 0
        size = self.sizes["dbt.orders"] = self.sizes.get("dbt.orders", 0) + new
        written = size if intent == "full refresh" else new
        nodes = [
            self.model("stg"),
            self.model("orders", size, written=written, intent=intent),
            self.model("latest", size // 2 + 50, is_whole=True),
        ]
        self.ran(dag, nodes, kind)

    def model(self, name, rows=None, state="success", **more):
        change = Change(f"dbt.{name}", **{"definition": self.definition} | more)
        return NodeRun(f"model.p.{name}", name, state, rows=rows, change=change)

    def wait(self, step):
        """Until the next whole multiple of it."""
        self.now += step - self.now % step

    def look(self):
        """As the DAG does. Return the open findings' tables and kinds."""
        records, self.records = self.records, []
        advance(self.memory, self.graph, records, self.started, self.now)
        upkeep.note_schedules(self.memory, self.graph, self.now)
        found = summary.findings(self.memory, self.graph)
        self.told += messages.owed(found, self.now)
        for finding, symptom in found:
            symptom.told = "end" if finding.ended else "start"
        return [(finding.table, finding.kind) for finding, _ in found if not finding.ended]

    def watch(self, seconds, every=600):
        for _ in range(seconds // every):
            self.now += every
            self.look()
        return self.look()

    def repeat(self, times, step, rows=1000, build=True, **more):
        for _ in range(times):
            self.wait(step)
            self.load(rows, **more)
            if build:
                self.build()
            self.look()
        return self.look()

    def accept(self, id, kind):
        self.memory.tables[id].accept(kind, self.now)
        self.now += 1

    @property
    def subjects(self):
        return [message.subject for message in self.told]

    @property
    def board(self):
        return summary.board(self.memory, self.graph, self.now)
