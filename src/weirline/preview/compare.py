"""A preview from start to end: build both versions on the same inputs, and compare the tables."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from typing import Any, TypeVar

import sqlparse

from weirline.errors import WeirlineError
from weirline.preview import changes, model_diff, table_diff
from weirline.preview.builds import Builder
from weirline.preview.changes import BUILT, TESTS, Version
from weirline.preview.driver import Stopped
from weirline.preview.findings import Change, ModelDiff, Preview
from weirline.preview.schemas import Place, Scratch
from weirline.preview.table_diff import ComparedTable, Query
from weirline.warehouse.sql import literal

THREADS = 4
T = TypeVar("T")


class Comparison:
    def __init__(
        self,
        old: Version,
        new: Version,
        builder: Builder,
        scratch: Scratch,
        query: Query,
        say: Callable[[str], None],
    ) -> None:
        self._old, self._new = old, new
        self._before, self._after = old.nodes, new.nodes
        self._builder, self._scratch, self._query, self._say = builder, scratch, query, say
        self._preview = Preview()
        self._live: dict[tuple[str, str], str] = {}  # the kind of each
        self._copies: dict[str, Place] = {}  # of the live inputs, by their live names

    def run(self) -> Preview:
        before, after, preview = self._before, self._after, self._preview
        modified = changes.modified(self._old, self._new)
        affected = changes.downstream(after, modified | (after.keys() - before.keys()))
        removed = _built(before, before.keys() - _built(after, after))
        exposures = {**self._old.manifest.exposures, **self._new.manifest.exposures}.values()
        preview.exposures = sorted(
            each.name for each in exposures if (affected | removed) & set(changes.parents(each))
        )
        if changes.hooks_differ(self._old, self._new):
            preview.notes.append("on-run-start or on-run-end has changed. A preview runs neither.")
        if not affected and not removed:
            return preview

        self._live = self._live_relations()
        shown = _built(after, affected)
        tests = {id for id in affected if after[id].resource_type in TESTS}
        new_ids = self._with_unbuilt_inputs(after, shown, tests)
        # A renamed parent is built anew on one side, so its live table will not do on the other.
        replaced = removed & changes.upstream(before, shown)
        old_ids = self._with_unbuilt_inputs(before, _built(before, shown) | replaced, ())
        self._copy_inputs(new_ids, old_ids)
        # In this order, a column that holds the time differs in the two builds of the old code.
        old, _ = self._build("old", self._old, old_ids, "the live release")
        new, results = self._build("new", self._new, new_ids, "the working folder")
        self._note_failures(results)

        def change(id: str) -> Change:
            if id not in old_ids:
                return "added"
            return "modified" if id in modified else "downstream"

        models = {id: ModelDiff(_name(after[id]), change(id)) for id in _tables(after, shown)}
        self._compare_all(models, old, new, old_ids)
        self._test(tests, new_ids, results)
        self._try_increments(models, new, new_ids, old_ids)
        for id in self._builder.without_hooks & models.keys():
            models[id].notes.append("Built without a hook that writes outside the preview.")
        preview.models = [*models.values(), *(self._removed(id) for id in _tables(before, removed))]
        return preview

    def _live_relations(self) -> dict[tuple[str, str], str]:
        nodes = [*self._before.values(), *self._after.values()]
        schemas = {node.schema.lower() for node in nodes if getattr(node, "relation_name", None)}
        found = self._query(
            "select table_schema, table_name, table_type from svv_tables "
            f"where table_schema in ({', '.join(map(literal, ['', *sorted(schemas)]))})"
        )
        return {(schema, name): kind for schema, name, kind in found}

    def _live_kind(self, node: Any) -> str | None:
        return self._live.get((node.schema.lower(), node.identifier.lower()))

    def _with_unbuilt_inputs(
        self, nodes: Mapping[str, Any], ids: set[str], tests: Collection[str]
    ) -> set[str]:
        """A parent that no run has built yet is built too."""
        while unbuilt := {
            id
            for id in _built(nodes, changes.inputs(nodes, {*ids, *tests}))
            if not self._live_kind(nodes[id])
        }:
            ids = ids | unbuilt
        return ids

    def _copy_inputs(self, new_ids: set[str], old_ids: set[str]) -> None:
        """Live tables change under a preview, and must not stay locked while it builds."""
        for nodes, ids in ((self._after, new_ids), (self._before, old_ids)):
            for id in sorted(changes.inputs(nodes, ids)):
                node = nodes[id]
                self._copies[node.relation_name] = self._scratch.place(
                    "inputs", node.relation_name, node.identifier
                )
        if self._copies:
            self._say(f"Copying {_several(len(self._copies), 'input')} from the live tables")

        def copy(live: str) -> None:
            try:
                self._query(f"create table {self._copies[live]} as select * from {live}")
            except WeirlineError as error:
                # A package may look whether a source exists, and do without it.
                if "does not exist" not in str(error):
                    raise WeirlineError(f"{live} could not be read: {error}") from None
                del self._copies[live]

        _each(copy, list(self._copies))

    def _places(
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

    def _build(
        self, purpose: str, version: Version, ids: set[str], title: str
    ) -> tuple[dict[str, ComparedTable], dict[str, Any]]:
        """The table of each node that was built, and dbt's results."""
        nodes = version.nodes
        places = self._places(purpose, nodes, ids)
        if ids:
            self._say(f"Building {_several(len(ids), 'node')} of {title}")
        # A snapshot's past cannot be built again.
        snapshots = [id for id in ids if nodes[id].resource_type == "snapshot"]
        start = partial(self._start_from_live, purpose, nodes, snapshots)
        results = self._builder.build(version, ids, places, start)
        built = [id for id in _tables(nodes, ids) if _passed(results.get(id))]
        views = [id for id in built if "view" in nodes[id].config.materialized]
        # A view may fail, or give other rows, each time that it is read.
        places |= {id: self._scratch.place("views", f"{purpose} {id}", purpose) for id in views}

        def read(id: str) -> ComparedTable | None:
            try:
                if id in views:
                    view = self._scratch.place(purpose, id, nodes[id].alias)
                    self._query(f"create table {places[id]} as select * from {view}")
            except WeirlineError as error:
                results[id].status, results[id].message = "error", str(error)
                return None
            return table_diff.describe(self._query, places[id].schema, places[id].name)

        tables = zip(built, _each(read, built), strict=True)
        return {id: table for id, table in tables if table}, results

    def _start_from_live(self, purpose: str, nodes: Mapping[str, Any], ids: Iterable[str]) -> None:
        def copy(id: str) -> None:
            place, live = self._scratch.place(purpose, id, nodes[id].alias), nodes[id].relation_name
            self._query(f"create table {place} (like {live})")
            self._query(f"insert into {place} select * from {live}")

        self._scratch.empty(purpose)
        _each(copy, [id for id in ids if self._live_kind(nodes[id])])

    def _compare_all(
        self,
        models: Mapping[str, ModelDiff],
        old: Mapping[str, ComparedTable],
        new: Mapping[str, ComparedTable],
        old_ids: set[str],
    ) -> None:
        if models:
            self._say(f"Comparing {_several(len(models), 'table')}")
        work = {id: str(self._scratch.place("work", id, "differing")) for id in models}
        keys = {id: [*changes.keys(self._after, id)] for id in models}

        def first(id: str) -> None:
            model = models[id]
            if id not in new:
                model.notes.append("It could not be built.")
                return
            model.rows_after = table_diff.count(self._query, new[id])
            if model.change == "added":
                model.columns_added = list(new[id].columns)
                model.rows_added, model.rows_removed, model.rows_changed = model.rows_after, 0, 0
            elif id not in old:
                model.notes.append("The live release fails to build it, so nothing was compared.")
            else:
                with _noting_failure(model):
                    model_diff.compare(model, self._query, old[id], new[id], keys[id], work[id])

        _each(first, models)
        unequal = [id for id, model in models.items() if id in old and model.rows]
        if not unequal:
            return
        needed = changes.upstream(self._before, unequal) & old_ids
        title = "the live release again, to tell changes from noise"
        again, _ = self._build("again", self._old, needed, title)

        def second(id: str) -> None:
            tables = old[id], again[id], new[id]
            with _noting_failure(models[id]):
                model_diff.discount_noise(models[id], self._query, *tables, keys[id], work[id])

        _each(second, [id for id in unequal if id in again])

    def _test(self, tests: set[str], ids: set[str], built: Mapping[str, Any]) -> None:
        nodes = self._after
        broken = changes.downstream(nodes, (id for id in ids if not _passed(built.get(id))))
        if tests := tests - broken:
            self._say(f"Running {_several(len(tests), 'test')}")
        storing = {id for id in tests if nodes[id].resource_type == "test"}
        places = self._places("new", nodes, ids | storing)
        results = self._builder.run("test", self._new, tests, places)
        self._note_failures(results)
        self._preview.tests_passed = sum(map(_passed, results.values()))

    def _try_increments(
        self,
        models: Mapping[str, ModelDiff],
        new: Mapping[str, ComparedTable],
        new_ids: set[str],
        old_ids: set[str],
    ) -> None:
        """Production adds to an incremental model's table, where the builds above replaced it."""
        tried = {id for id in models.keys() & new.keys() if self._grows(self._after[id])}
        if not tried:
            return
        self._say(f"Trying {_several(len(tried), 'increment')} on a copy of the live table")
        places, results = self._increment("new", self._new, new_ids, tried)
        # An edit may show only in an increment.
        hidden = {
            id
            for id in tried & old_ids
            if models[id].change == "modified" and models[id].same and self._grows(self._before[id])
        }
        old_places, old_results = self._increment("old", self._old, old_ids, hidden)
        for id, result in results.items():
            model = models[id]
            if str(result.status) == "skipped":
                model.notes.append("Its increment was not tried, since a parent's failed.")
            elif not _passed(result):
                model.needs_full_refresh = True
                model.notes.append("Its next increment would fail.")
                self._preview.errors[model.name] = f"As an increment: {result.message}"
            else:
                grown = table_diff.describe(self._query, places[id].schema, places[id].name)
                work = str(self._scratch.place("work", id, "differing"))
                model_diff.judge_increment(model, self._query, grown, new[id], work)
                if _passed(old_results.get(id)):
                    before = table_diff.describe(self._query, *astuple(old_places[id]))
                    keys = [*changes.keys(self._after, id)]
                    alike = _increment_of(old_results[id].node) == _increment_of(result.node)
                    with _noting_failure(model):
                        model_diff.compare_increments(
                            model, self._query, before, grown, keys, work, alike
                        )

    def _grows(self, node: Any) -> bool:
        """dbt replaces a view whole."""
        is_table = self._live_kind(node) not in (None, "VIEW")
        return bool(node.config.materialized == "incremental" and is_table)

    def _increment(
        self, side: str, version: Version, built: set[str], ids: set[str]
    ) -> tuple[dict[str, Place], dict[str, Any]]:
        nodes, purpose = version.nodes, f"{side}increment"
        places = self._places(side, nodes, built)
        places |= {id: self._scratch.place(purpose, id, nodes[id].alias) for id in ids}
        start = partial(self._start_from_live, purpose, nodes, ids)
        return places, self._builder.build(version, ids, places, start)

    def _note_failures(self, results: Mapping[str, Any]) -> None:
        for id, result in sorted(results.items()):
            if not _passed(result) and str(result.status) != "skipped":
                name = _name(self._after.get(id, result.node))
                self._preview.errors[name] = str(result.message or result.status)

    def _removed(self, id: str) -> ModelDiff:
        node = self._before[id]
        model = ModelDiff(_name(node), "removed", rows_added=0, rows_removed=0, rows_changed=0)
        if self._live_kind(node):
            table = table_diff.describe(self._query, node.schema.lower(), node.identifier.lower())
            model.columns_removed = list(table.columns)
            model.rows_before = model.rows_removed = table_diff.count(self._query, table)
            model.notes.append("Its table stays in the warehouse, and is no longer updated.")
        return model


@contextmanager
def _noting_failure(model: ModelDiff) -> Iterator[None]:
    """One model that cannot be compared, as one of very many columns, leaves the others' report."""
    try:
        yield
    except Stopped:
        raise
    except WeirlineError:
        model_diff.give_up(model, "The warehouse could not compare its rows.")


def _increment_of(node: Any) -> object:
    """What an increment does, wherever it was built."""
    sql = sqlparse.format(
        re.sub(r"preview_\d+_\w+", "", node.compiled_code or ""), strip_comments=True
    )
    settings = ("unique_key", "incremental_strategy", "incremental_predicates", "lookback")
    return sql.split(), [node.config.get(name) for name in settings]


def _built(nodes: Mapping[str, Any], ids: Iterable[str]) -> set[str]:
    found = (nodes[id] for id in ids if id in nodes)
    return {
        node.unique_id
        for node in found
        if node.resource_type in BUILT and not changes.is_ephemeral(node) and not node.empty
    }


def _tables(nodes: Mapping[str, Any], ids: Iterable[str]) -> list[str]:
    return sorted(id for id in ids if nodes[id].resource_type != "function")


def _name(node: Any) -> str:
    version = getattr(node, "version", None)
    return str(node.name if version is None else f"{node.name}.v{version}")


def _passed(result: Any) -> bool:
    return result is not None and str(result.status) in ("success", "pass", "warn", "no-op")


def _several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _each(work: Callable[[str], T], ids: Iterable[str]) -> list[T]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, ids))
