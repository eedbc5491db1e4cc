"""Build both versions of some nodes on the same inputs, and compare what they leave."""

from contextlib import suppress
from dataclasses import dataclass

from weirline import threads
from weirline.errors import WeirlineError
from weirline.preview import changes, model_diff, table_diff
from weirline.preview.findings import Change, Doubt, ModelDiff
from weirline.preview.sandbox import Build, Sandbox
from weirline.preview.scope import Scope
from weirline.preview.sql_text import Table
from weirline.preview.table_diff import ComparedTable
from weirline.preview.versions import dotted
from weirline.progress import several

_MENDED = "The live release fails to build it, so it is compared with its live table, if any."
_NO_MODEL = "It is no model. The build of one writes it, as a hook does."
_REPLACES = "It takes the place of a live table that no model has, whose rows are lost."


@dataclass
class Pair:
    """A table as each version leaves it, if it does."""

    model: ModelDiff
    table: Table  # in the new version
    makers: set[str]  # the nodes that write it
    keys: model_diff.Keys = ()
    old: ComparedTable | None = None
    new: ComparedTable | None = None
    rebuilt: Table | None = None  # what the old version built, which a second build would too
    is_kept: bool = False  # A run changes its live table, and makes no new one.


class Trial:
    """Of the next run, or of a run with a full refresh."""

    def __init__(self, sandbox: Sandbox, scope: Scope, ids: set[str], full_refresh: bool) -> None:
        self._sandbox, self._scope, self.is_full = sandbox, scope, full_refresh
        self._old_ids, new_ids = scope.to_build(ids, sandbox.live)
        # In this order, a column that holds the time differs in the two builds of the old code.
        self.old = self._build("old", self._old_ids, "the live release")
        self.new = self._build("new", new_ids, "the working folder")
        self.pairs: dict[str, Pair] = {}  # by node, or by name for a table that no node has
        compared = sorted(new_ids & scope.affected & scope.new.tables.keys())
        self.pairs |= zip(compared, threads.each(self._of_node, compared), strict=True)
        self.pairs |= self._of_side_effects()
        self._is_compared = False

    def compare(self) -> None:
        """Fill in each pair's report, unless that has been done."""
        if self._is_compared:
            return
        self._is_compared = True
        sandbox, query = self._sandbox, self._sandbox.query
        if self.pairs:
            sandbox.say(f"Comparing {several(len(self.pairs), 'table')}")

        def first(pair: Pair) -> None:
            model = pair.model
            with model_diff.noting_failure(model):
                if pair.old and pair.new:
                    model.rows_after = table_diff.count(query, pair.new)
                    work = str(sandbox.work_table())
                    model_diff.compare(model, query, pair.old, pair.new, pair.keys, work)
                elif pair.new:
                    model_diff.added(model, query, pair.new)
                elif pair.old and not model.not_known:
                    model_diff.removed(model, query, pair.old)

        threads.each(first, self.pairs.values())
        unequal = [pair for pair in self.pairs.values() if pair.rebuilt and pair.model.rows]
        makers = {id for pair in unequal for id in pair.makers} & self._old_ids
        if not makers:
            return
        needed = (makers | self._scope.old.project.ancestors(makers)) & self._old_ids
        again = self._build("again", needed, "the live release again, to tell changes from noise")

        def second(pair: Pair) -> None:
            with model_diff.noting_failure(pair.model):
                if not all(map(again.passed, filter(self.old.passed, pair.makers))):
                    pair.model.give_up(model_diff.NOISY)
                elif pair.rebuilt and pair.old and pair.new:
                    tables = pair.old, sandbox.left_by(again, pair.rebuilt), pair.new
                    work = str(sandbox.work_table())
                    model_diff.discount_noise(pair.model, query, *tables, pair.keys, work)

        threads.each(second, unequal)

    def _build(self, purpose: str, ids: set[str], title: str) -> Build:
        version = self._scope.new if purpose == "new" else self._scope.old
        if self.is_full:
            purpose, title = f"full{purpose}", f"{title}, with a full refresh"
        return self._sandbox.build(purpose, version, ids, title, self.is_full)

    def _of_node(self, id: str) -> Pair:
        sandbox, old, new = self._sandbox, self._scope.old, self._scope.new
        table, earlier = new.tables[id], old.tables.get(id)
        change: Change = "modified" if id in self._scope.modified else "downstream"
        model = ModelDiff(new.project[id].name, change if earlier else "added")
        model.relation = dotted(table)
        if earlier:
            model.moved_from = dotted(earlier) if earlier != table else None
            model.settings_changed = changes.settings(old, new, id)
        if model.moved_from and table in sandbox.live and table not in old.tables.values():
            model.notes.append(_REPLACES)
        pair = Pair(model, table, {id}, list(new.keys(id)))
        if not self.new.passed(id):
            model.give_up(self._why_unbuilt(id))
            return pair
        pair.new = sandbox.left_by(self.new, table)
        if earlier and self.old.passed(id):
            pair.old, pair.rebuilt = sandbox.left_by(self.old, earlier), earlier
            if self.old.layer.grants[id] != self.new.layer.grants[id]:
                model.settings_changed = sorted({*model.settings_changed, "grants"})
        else:
            if earlier:
                model.notes.append(_MENDED)
            if (live := earlier or table) in sandbox.live:
                # A late-binding view that the live release has broken has no rows to compare.
                is_broken_view = earlier and not sandbox.live.is_table(live)
                with (
                    suppress(WeirlineError) if is_broken_view else model_diff.noting_failure(model)
                ):
                    pair.old = sandbox.describe(sandbox.live.copy(live))
        if not (pair.old or pair.new):
            model.give_up(Doubt("it leaves no table under its own name"))
        return pair

    def _why_unbuilt(self, id: str) -> Doubt:
        project, results = self._scope.new.project, self.new.results
        if id in self.new.layer.unable:
            return Doubt(self.new.layer.doubts[id])
        failed = [each for each in project.ancestors([id]) & results.keys() if results[each].failed]
        if failed and not (id in results and results[id].failed):
            names = sorted(project[each].name for each in failed)
            return Doubt("it is built from a model that could not be built", names)
        return Doubt("it fails")

    def _of_side_effects(self) -> dict[str, Pair]:
        before, after = self.old.side_effects(), self.new.side_effects()
        own = {*self._scope.old.tables.values(), *self._scope.new.tables.values()}
        pairs = {}
        for table in sorted((before.keys() | after.keys()) - own):
            makers = before.get(table, set()) | after.get(table, set())
            old, new = (self._sandbox.left_by(build, table) for build in (self.old, self.new))
            if old or new:
                change: Change = "downstream" if old and new else "added" if new else "removed"
                model = ModelDiff(dotted(table), change, relation=dotted(table), notes=[_NO_MODEL])
                failed = makers & self.new.results.keys() - set(filter(self.new.passed, makers))
                if failed:
                    names = sorted(self._scope.new.project[id].name for id in failed)
                    model.give_up(Doubt("a model that writes it could not be built", names))
                rebuilt = table if table in before else None
                pairs[dotted(table)] = Pair(
                    model, table, makers, (), old, None if failed else new, rebuilt
                )
        return pairs
