"""A preview from start to end: build both versions on the same inputs, and compare the tables."""

from collections.abc import Mapping
from typing import Any

from weirline import threads
from weirline.preview import changes, increments, model_diff, table_diff
from weirline.preview.builds import passed
from weirline.preview.changes import TESTS, Version
from weirline.preview.findings import Change, ModelDiff, Preview
from weirline.preview.sandbox import Sandbox
from weirline.preview.table_diff import ComparedTable
from weirline.progress import several


class Comparison:
    def __init__(self, old: Version, new: Version, sandbox: Sandbox) -> None:
        self._old, self._new = old, new
        self._before, self._after = old.nodes, new.nodes
        self._sandbox, self._query = sandbox, sandbox.query
        self._preview = Preview()

    def run(self) -> Preview:
        before, after, preview, sandbox = self._before, self._after, self._preview, self._sandbox
        modified = changes.modified(self._old, self._new)
        affected = changes.downstream(after, modified | (after.keys() - before.keys()))
        removed = changes.built(before, before.keys() - changes.built(after, after))
        exposures = {**self._old.manifest.exposures, **self._new.manifest.exposures}.values()
        preview.exposures = sorted(
            each.name for each in exposures if (affected | removed) & set(changes.parents(each))
        )
        if changes.hooks_differ(self._old, self._new):
            preview.notes.append("on-run-start or on-run-end has changed. A preview runs neither.")
        if not affected and not removed:
            return preview

        sandbox.find_live([*before.values(), *after.values()])
        shown = changes.built(after, affected)
        tests = {id for id in affected if after[id].resource_type in TESTS}
        new_ids = sandbox.with_unbuilt_inputs(after, shown, tests)
        # A renamed parent is built anew on one side, so its live table will not do on the other.
        replaced = removed & changes.upstream(before, shown)
        old_ids = sandbox.with_unbuilt_inputs(before, changes.built(before, shown) | replaced, ())
        sandbox.copy_inputs((self._new, new_ids), (self._old, old_ids))
        # In this order, a column that holds the time differs in the two builds of the old code.
        old, _ = sandbox.build("old", self._old, old_ids, "the live release")
        new, results = sandbox.build("new", self._new, new_ids, "the working folder")
        self._note_failures(results)

        def change(id: str) -> Change:
            if id not in old_ids:
                return "added"
            return "modified" if id in modified else "downstream"

        models = {
            id: ModelDiff(changes.name(after[id]), change(id))
            for id in changes.tables(after, shown)
        }
        self._compare_all(models, old, new, old_ids)
        self._test(tests, new_ids, results)
        sides = (self._old, old_ids), (self._new, new_ids)
        preview.errors |= increments.try_on_copies(sandbox, *sides, models, new)
        for id in sandbox.builder.without_hooks & models.keys():
            models[id].notes.append("Built without a hook that writes outside the preview.")
        preview.models = [
            *models.values(),
            *(self._removed(id) for id in changes.tables(before, removed)),
        ]
        return preview

    def _compare_all(
        self,
        models: Mapping[str, ModelDiff],
        old: Mapping[str, ComparedTable],
        new: Mapping[str, ComparedTable],
        old_ids: set[str],
    ) -> None:
        if models:
            self._sandbox.say(f"Comparing {several(len(models), 'table')}")
        work = {id: self._sandbox.work_table(id) for id in models}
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
                with model_diff.noting_failure(model):
                    model_diff.compare(model, self._query, old[id], new[id], keys[id], work[id])

        threads.each(first, models)
        unequal = [id for id, model in models.items() if id in old and model.rows]
        if not unequal:
            return
        needed = changes.upstream(self._before, unequal) & old_ids
        title = "the live release again, to tell changes from noise"
        again, _ = self._sandbox.build("again", self._old, needed, title)

        def second(id: str) -> None:
            tables = old[id], again[id], new[id]
            with model_diff.noting_failure(models[id]):
                model_diff.discount_noise(models[id], self._query, *tables, keys[id], work[id])

        threads.each(second, [id for id in unequal if id in again])

    def _test(self, tests: set[str], ids: set[str], built: Mapping[str, Any]) -> None:
        nodes = self._after
        broken = changes.downstream(nodes, (id for id in ids if not passed(built.get(id))))
        if tests := tests - broken:
            self._sandbox.say(f"Running {several(len(tests), 'test')}")
        storing = {id for id in tests if nodes[id].resource_type == "test"}
        places = self._sandbox.places("new", nodes, ids | storing)
        results = self._sandbox.builder.run("test", self._new, tests, places)
        self._note_failures(results)
        self._preview.tests_passed = sum(map(passed, results.values()))

    def _note_failures(self, results: Mapping[str, Any]) -> None:
        for id, result in sorted(results.items()):
            if not passed(result) and str(result.status) != "skipped":
                name = changes.name(self._after.get(id, result.node))
                self._preview.errors[name] = str(result.message or result.status)

    def _removed(self, id: str) -> ModelDiff:
        node = self._before[id]
        model = ModelDiff(
            changes.name(node), "removed", rows_added=0, rows_removed=0, rows_changed=0
        )
        if self._sandbox.live_kind(node):
            table = table_diff.describe(self._query, node.schema.lower(), node.identifier.lower())
            model.columns_removed = list(table.columns)
            model.rows_before = model.rows_removed = table_diff.count(self._query, table)
            model.notes.append("Its table stays in the warehouse, and is no longer updated.")
        return model
