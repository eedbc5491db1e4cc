"""Production adds to an incremental model's table, where a preview's own builds replace it."""

import re
from collections.abc import Mapping
from typing import Any

import sqlparse

from weirline.preview import changes, model_diff
from weirline.preview.builds import passed
from weirline.preview.changes import Version
from weirline.preview.findings import ModelDiff
from weirline.preview.sandbox import Sandbox
from weirline.preview.table_diff import ComparedTable
from weirline.progress import several

Built = tuple[Version, set[str]]  # a version, and its nodes that the sandbox holds


def try_on_copies(
    sandbox: Sandbox,
    old: Built,
    new: Built,
    models: Mapping[str, ModelDiff],
    rebuilt: Mapping[str, ComparedTable],
) -> dict[str, str]:
    """Add to each model's report what its next increment does. Return the errors, by name."""
    before, after, query = old[0].nodes, new[0].nodes, sandbox.query
    tried = {id for id in models.keys() & rebuilt.keys() if _grows(sandbox, after[id])}
    if not tried:
        return {}
    sandbox.say(f"Trying {several(len(tried), 'increment')} on a copy of the live table")
    places, results = sandbox.increment("new", *new, tried)
    # An edit may show only in an increment.
    hidden = {
        id
        for id in tried & old[1]
        if models[id].change == "modified" and models[id].same and _grows(sandbox, before[id])
    }
    old_places, old_results = sandbox.increment("old", *old, hidden)
    errors = {}
    for id, result in results.items():
        model = models[id]
        if str(result.status) == "skipped":
            model.notes.append("Its increment was not tried, since a parent's failed.")
        elif not passed(result):
            model.needs_full_refresh = True
            model.notes.append("Its next increment would fail.")
            errors[model.name] = f"As an increment: {result.message}"
        else:
            grown, work = sandbox.describe(places[id]), sandbox.work_table(id)
            model_diff.judge_increment(model, query, grown, rebuilt[id], work)
            if passed(old_results.get(id)):
                as_was, keys = sandbox.describe(old_places[id]), [*changes.keys(after, id)]
                alike = _increment_of(old_results[id].node) == _increment_of(result.node)
                with model_diff.noting_failure(model):
                    model_diff.compare_increments(model, query, as_was, grown, keys, work, alike)
    return errors


def _grows(sandbox: Sandbox, node: Any) -> bool:
    """dbt replaces a view whole."""
    is_table = sandbox.live_kind(node) not in (None, "VIEW")
    return bool(node.config.materialized == "incremental" and is_table)


def _increment_of(node: Any) -> object:
    """What an increment does, wherever it was built."""
    sql = sqlparse.format(
        re.sub(r"preview_\d+_\w+", "", node.compiled_code or ""), strip_comments=True
    )
    settings = ("unique_key", "incremental_strategy", "incremental_predicates", "lookback")
    return sql.split(), [node.config.get(name) for name in settings]
