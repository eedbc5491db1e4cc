"""Whether the next run delivers a change, or only a full refresh does.

A run adds to an incremental model's table, and fills a seed's with the columns that it has.
"""

from dataclasses import replace

from weirline.errors import WeirlineError
from weirline.preview import table_diff
from weirline.preview.findings import Doubt, ModelDiff
from weirline.preview.sandbox import Sandbox
from weirline.preview.scope import Scope
from weirline.preview.table_diff import ComparedTable, Query
from weirline.preview.trials import Pair, Trial

_FORBIDDEN = "Its `full_refresh: false` must be lifted for that."
_ONLY_REFRESHED = "dbt refreshes a materialized view, and takes up new SQL only in a full refresh."
_LAYOUT = frozenset({"sort", "sort_type", "dist", "backup"})
_UNSURE = Doubt("a preview cannot tell what a full refresh of it would give")


def judge(sandbox: Sandbox, scope: Scope, run: Trial) -> Trial | None:
    """Give each model of the `run` that needs a full refresh the report of one.

    Return the trial of a full refresh, if one was needed to tell.
    """
    project = scope.new.project
    nodes = run.pairs.keys() & project.resources.keys()
    differing = {id for id in nodes if run.pairs[id].model.rows or run.pairs[id].model.columns}
    views = {
        id
        for id in differing & scope.modified
        if project[id].materialized == scope.old.project[id].materialized == "materialized_view"
        # Replacing a relation under it drops it, and dbt then makes it anew.
        if not any(project[each].materialized in ("table", "view") for each in project.inputs([id]))
    }
    for id in views | (project.descendants(views) & differing):
        run.pairs[id].model.needs_full_refresh = True
        run.pairs[id].model.notes += [_ONLY_REFRESHED] * (id in views)
    kept = {
        id
        for id in nodes
        if project[id].materialized in ("incremental", "seed")
        and sandbox.live.is_table(scope.new.tables[id])
    }
    for id in kept:
        run.pairs[id].is_kept = True
    if not kept:
        return None
    reached = kept | (project.descendants(kept) & nodes)
    # Seeds seldom need one, and have no ancestors to build. So they are tried by themselves first.
    seeds = {id for id in kept if project[id].kind == "seed"}
    if seeds == kept and not _undelivered(sandbox, run, Trial(sandbox, scope, seeds, True), seeds):
        return None
    full = Trial(sandbox, scope, reached, full_refresh=True)
    causes = _undelivered(sandbox, run, full, kept)
    behind = project.descendants(causes) & nodes
    for id in causes | _undelivered(sandbox, run, full, behind):
        model, next_run = full.pairs[id].model, run.pairs[id].model
        model.needs_full_refresh, model.next_run = True, replace(next_run, notes=[])
        model.rows_lost = _lost(sandbox, run.pairs[id], full.pairs[id]) if id in kept else 0
        if project[id].full_refresh is False:
            model.notes.append(_FORBIDDEN)
        run.pairs[id].model = model
    return full


def _undelivered(sandbox: Sandbox, run: Trial, full: Trial, ids: set[str]) -> set[str]:
    """Those of these nodes to which the `run` does not do all that the `full` refresh does."""
    query = sandbox.query
    built = {id for id in ids & full.pairs.keys() if full.pairs[id].new}
    unlike = {id for id in built if not _ends_alike(query, run.pairs[id], full.pairs[id], set())}
    unlike |= {id for id in built if _is_laid_out_anew(run.pairs[id], full.pairs[id])}
    if unlike:
        full.compare()
    unknown = {id for id in unlike if full.pairs[id].model.not_known}
    # It may have failed, or have been skipped for a model that did.
    for id in unknown | (ids & full.pairs.keys() - built):
        run.pairs[id].model.give_up(_UNSURE)
    return {id for id in unlike - unknown if not _delivers(query, run.pairs[id], full.pairs[id])}


def _delivers(query: Query, run: Pair, full: Pair) -> bool:
    """Whether the run does to the table all that the edit does to a full build of it."""
    model = full.model
    if not run.new or not full.new or _is_laid_out_anew(run, full):
        return False
    if not (model.rows or model.columns):
        return True
    touched = (*model.columns_added, *model.columns_removed, *model.columns_retyped)
    if any(_type(run.new, name) != _type(full.new, name) for name in touched):
        return False
    volatile = {*model.volatile_columns, *run.model.volatile_columns}
    if _ends_alike(query, run, full, volatile):
        return all(
            run.model.changed_columns.get(name) == model.changed_columns.get(name)
            for name in volatile
        )
    # The live table may hold rows that no full build gives. The edit's effect can still be equal.
    tables = [table for pair in (run, full) for table in (pair.old, pair.new) if table]
    if len(tables) < 4 or model.columns_added or _counts(run.model) != _counts(model):
        return False
    shared = [n for n in full.new.columns if all(n in t.columns for t in tables)]
    steady = [name for name in shared if name not in volatile]
    before, after, full_before, full_after = (
        table_diff.checksum(query, table, steady)[1] for table in tables
    )
    return after - before == full_after - full_before


def _ends_alike(query: Query, run: Pair, full: Pair, volatile: set[str]) -> bool:
    """Whether the run and the full refresh leave the same table."""
    grown, rebuilt = run.new, full.new
    if not grown or not rebuilt:
        return False
    if any(
        _type(grown, name) != _type(rebuilt, name) for name in {*grown.columns, *rebuilt.columns}
    ):
        return False
    steady = [name for name in rebuilt.columns if name not in volatile]
    try:
        sums = {table_diff.checksum(query, table, steady) for table in (grown, rebuilt)}
    except WeirlineError:
        return False
    return len(sums) == 1


def _is_laid_out_anew(run: Pair, full: Pair) -> bool:
    """Whether the edit changes keys or the order of columns, which a table that is kept keeps."""
    if not (run.new and full.old and full.new):
        return False
    shared = run.new.columns.keys() & full.old.columns.keys() & full.new.columns.keys()
    kept, before, after = (
        [name for name in table.columns if name in shared]
        for table in (run.new, full.old, full.new)
    )
    is_reordered = after not in (before, kept)
    return is_reordered or (run.is_kept and not _LAYOUT.isdisjoint(run.model.settings_changed))


def _lost(sandbox: Sandbox, run: Pair, full: Pair) -> int:
    """The rows that the live release's next run would keep, and its full refresh would not."""
    if not (run.old and full.old):
        return 0
    volatile = {*run.model.volatile_columns, *full.model.volatile_columns}
    steady = [name for name in run.old.columns if name in full.old.columns.keys() - volatile]
    key = full.model.key if set(full.model.key) <= set(steady) else []
    work = str(sandbox.work_table())
    return table_diff.diff(sandbox.query, run.old, full.old, steady, key, work).removed


def _counts(model: ModelDiff) -> tuple[int | None, ...]:
    return model.rows_added, model.rows_removed, model.rows_changed


def _type(table: ComparedTable, column: str) -> str:
    """Without a varchar's width, which dbt raises by itself."""
    return table.columns.get(column, "").partition("varying(")[0]
