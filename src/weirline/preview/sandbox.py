"""Where a preview builds: scratch schemas, on copies of the live tables that its models read."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from weirline import threads
from weirline.errors import WeirlineError
from weirline.preview import changes, table_diff
from weirline.preview.builds import Builder, passed
from weirline.preview.changes import Version
from weirline.preview.schemas import Place, Scratch
from weirline.preview.table_diff import ComparedTable, Query
from weirline.progress import several
from weirline.warehouse.sql import literal


class Sandbox:
    def __init__(
        self, builder: Builder, scratch: Scratch, query: Query, say: Callable[[str], None]
    ) -> None:
        self.builder, self._scratch, self.query, self.say = builder, scratch, query, say
        self._live: dict[tuple[str, str], str] = {}  # the kind of each
        self._copies: dict[str, Place] = {}  # of the live inputs, by their live names

    def find_live(self, nodes: Iterable[Any]) -> None:
        schemas = {node.schema.lower() for node in nodes if getattr(node, "relation_name", None)}
        found = self.query(
            "select table_schema, table_name, table_type from svv_tables "
            f"where table_schema in ({', '.join(map(literal, ['', *sorted(schemas)]))})"
        )
        self._live = {(schema, name): kind for schema, name, kind in found}

    def describe(self, place: Place) -> ComparedTable:
        return table_diff.describe(self.query, place.schema, place.name)

    def work_table(self, id: str) -> str:
        """Where a comparison keeps the rows of this node that differ."""
        return str(self._scratch.place("work", id, "differing"))

    def live_kind(self, node: Any) -> str | None:
        return self._live.get((node.schema.lower(), node.identifier.lower()))

    def with_unbuilt_inputs(
        self, nodes: Mapping[str, Any], ids: set[str], tests: Collection[str]
    ) -> set[str]:
        """A parent that no run has built yet is built too."""
        while unbuilt := {
            id
            for id in changes.built(nodes, changes.inputs(nodes, {*ids, *tests}))
            if not self.live_kind(nodes[id])
        }:
            ids = ids | unbuilt
        return ids

    def copy_inputs(self, *sides: tuple[Version, set[str]]) -> None:
        """Live tables change under a preview, and must not stay locked while it builds."""
        for version, ids in sides:
            nodes = version.nodes
            for id in sorted(changes.inputs(nodes, ids)):
                node = nodes[id]
                self._copies[node.relation_name] = self._scratch.place(
                    "inputs", node.relation_name, node.identifier
                )
        if self._copies:
            self.say(f"Copying {several(len(self._copies), 'input')} from the live tables")

        def copy(live: str) -> None:
            try:
                self.query(f"create table {self._copies[live]} as select * from {live}")
            except WeirlineError as error:
                # A package may look whether a source exists, and do without it.
                if "does not exist" not in str(error):
                    raise WeirlineError(f"{live} could not be read: {error}") from None
                del self._copies[live]

        threads.each(copy, list(self._copies))

    def places(
        self, purpose: str, nodes: Mapping[str, Any], ids: Iterable[str]
    ) -> dict[str, Place]:
        places = {
            id: self._copies[node.relation_name]
            for id, node in nodes.items()
            if getattr(node, "relation_name", None) in self._copies
        }
        return places | {
            id: self._scratch.place(purpose, id, nodes[id].alias) for id in sorted(ids)
        }

    def build(
        self, purpose: str, version: Version, ids: set[str], title: str
    ) -> tuple[dict[str, ComparedTable], dict[str, Any]]:
        """The table of each node that was built, and dbt's results."""
        nodes = version.nodes
        places = self.places(purpose, nodes, ids)
        if ids:
            self.say(f"Building {several(len(ids), 'node')} of {title}")
        # A snapshot's past cannot be built again.
        snapshots = [id for id in ids if nodes[id].resource_type == "snapshot"]
        start = partial(self._start_from_live, purpose, nodes, snapshots)
        results = self.builder.build(version, ids, places, start)
        built = [id for id in changes.tables(nodes, ids) if passed(results.get(id))]
        views = [id for id in built if "view" in nodes[id].config.materialized]
        # A view may fail, or give other rows, each time that it is read.
        places |= {id: self._scratch.place("views", f"{purpose} {id}", purpose) for id in views}

        def read(id: str) -> ComparedTable | None:
            try:
                if id in views:
                    view = self._scratch.place(purpose, id, nodes[id].alias)
                    self.query(f"create table {places[id]} as select * from {view}")
            except WeirlineError as error:
                results[id].status, results[id].message = "error", str(error)
                return None
            return self.describe(places[id])

        tables = zip(built, threads.each(read, built), strict=True)
        return {id: table for id, table in tables if table}, results

    def increment(
        self, side: str, version: Version, built: set[str], ids: set[str]
    ) -> tuple[dict[str, Place], dict[str, Any]]:
        nodes, purpose = version.nodes, f"{side}increment"
        places = self.places(side, nodes, built)
        places |= {id: self._scratch.place(purpose, id, nodes[id].alias) for id in ids}
        start = partial(self._start_from_live, purpose, nodes, ids)
        return places, self.builder.build(version, ids, places, start)

    def _start_from_live(self, purpose: str, nodes: Mapping[str, Any], ids: Iterable[str]) -> None:
        def copy(id: str) -> None:
            place, live = self._scratch.place(purpose, id, nodes[id].alias), nodes[id].relation_name
            self.query(f"create table {place} (like {live})")
            self.query(f"insert into {place} select * from {live}")

        self._scratch.empty(purpose)
        threads.each(copy, [id for id in ids if self.live_kind(nodes[id])])
