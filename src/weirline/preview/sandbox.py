"""Where a preview builds: each time in a new layer over the same live tables."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from weirline import threads
from weirline.dbt.plan.project import START
from weirline.deployment import Warehouse
from weirline.errors import WeirlineError
from weirline.preview import builds, statement, table_diff
from weirline.preview.builds import Builder
from weirline.preview.layers import DBTS_OWN, Layer
from weirline.preview.live import Live
from weirline.preview.schemas import Place, Scratch
from weirline.preview.sql_text import Table
from weirline.preview.table_diff import ComparedTable, Query
from weirline.preview.versions import Result, Version
from weirline.progress import several


@dataclass
class Build:
    version: Version
    layer: Layer
    results: dict[str, Result]
    rows_of_views: dict[Table, Place] = field(default_factory=dict)

    def passed(self, id: str) -> bool:
        return id in self.results and self.results[id].passed

    def side_effects(self) -> dict[Table, set[str]]:
        """The tables that nodes wrote besides their own, with those nodes."""
        found: dict[Table, set[str]] = {}
        for id in self.results.keys() & self.version.tables.keys():
            for table in self.layer.written[id] - {self.version.tables[id]}:
                if not table[1].endswith(DBTS_OWN):  # A model that fails may leave one.
                    found.setdefault(table, set()).add(id)
        return found


class Sandbox:
    def __init__(
        self,
        builder: Builder,
        scratch: Scratch,
        query: Query,
        warehouse: Warehouse,
        say: Callable[[str], None],
    ) -> None:
        self.builder, self._scratch, self.query, self.say = builder, scratch, query, say
        self.live, self.database = Live(query, scratch, warehouse.user), warehouse.database
        self._numbers = itertools.count()

    def build(
        self, purpose: str, version: Version, ids: set[str], title: str, full_refresh: bool
    ) -> Build:
        if ids:
            self.say(f"Building {several(len(ids), 'node')} of {title}")
        layer = Layer(purpose, self.live, self._scratch, self.query, builds.current_node)
        hooks = version.project.hooks(START)
        for sql in (sql for hook in hooks for sql in version.renderings[hook.id].sql):
            made = (each.new_schema for each in statement.split(sql, self.database))
            layer.new_schemas.update(filter(None, made))
        build = Build(version, layer, self.builder.run("build", version, ids, layer, full_refresh))

        def read(id: str) -> None:
            """A view may fail, or give other rows, each time that it is read."""
            table, place = version.tables[id], self.work_table()
            try:
                self.query(f"create table {place} as select * from {layer.place(table)}")
                build.rows_of_views[table] = place
            except WeirlineError as error:
                build.results[id] = Result("error", self._scratch.as_live(str(error)))

        views = (id for id in ids if "view" in version.project[id].materialized)
        threads.each(read, list(filter(build.passed, views)))
        return build

    def test(self, build: Build, ids: set[str]) -> dict[str, Result]:
        return self.builder.run("test", build.version, ids, build.layer, full_refresh=False)

    def left_by(self, build: Build, table: Table) -> ComparedTable | None:
        if not build.layer.holds(table):
            return None
        return self.describe(build.rows_of_views.get(table) or build.layer.place(table))

    def describe(self, place: Place) -> ComparedTable:
        return table_diff.describe(self.query, place.schema, place.name)

    def work_table(self) -> Place:
        return Place(self._scratch.schema("work", "tables"), f"t{next(self._numbers)}")
