"""A preview from start to end: build both versions on the same inputs, and compare the tables."""

from collections.abc import Mapping

from weirline.dbt.plan.project import END, START, words
from weirline.preview import explaining, failures, model_diff, refreshes, written_names
from weirline.preview.doubts import Doubts
from weirline.preview.findings import Doubt, ModelDiff, Preview
from weirline.preview.sandbox import Sandbox
from weirline.preview.scope import Scope
from weirline.preview.trials import Trial
from weirline.preview.versions import Result, Version, dotted
from weirline.progress import several

_OF_A_RUN = {"results", "schemas", "database_schemas"}  # Rendering leaves these empty.
_RUN_HOOKS = "on-run-start or on-run-end has changed. A preview runs neither."
_LEFT_UNDONE = "Built without a hook's write to a table that a preview may not read."
_STAYS = "dbt does not drop it from the warehouse, and no longer updates it."
_GOES = "It is a bound view, so it goes when dbt next replaces a relation that it reads."
_FREED = "the live release never builds it, for a failing test that no longer fails"
_PROCEDURE = "A model or a hook calls a procedure, or the like. What that writes is not compared."


def run(scope: Scope, sandbox: Sandbox) -> Preview:
    preview, old, new = Preview(), scope.old, scope.new
    gone = old.nodes.keys() - new.nodes.keys()
    if any(id.startswith("operation.") for id in scope.affected | gone):
        preview.notes.append(_RUN_HOOKS)
    elif not scope.affected and not gone:
        return preview

    trial = Trial(sandbox, scope, scope.wanted | scope.tests, full_refresh=False)
    trial.compare()
    full = refreshes.judge(sandbox, scope, trial)
    doubts = Doubts(scope, trial, sandbox.live, sandbox.database)
    doubts.find()
    failures.note(preview, trial, _unrendered_hooks(scope, old), _unrendered_hooks(scope, new))
    for each in filter(None, (trial, full)):
        failures.note(preview, each, each.old.results, each.new.results, doubts.excused)
    preview.notes += [_PROCEDURE] * doubts.calls_a_procedure()
    preview.models = _models(scope, trial, doubts)
    removed = sorted(scope.removed & scope.selected & old.tables.keys())
    preview.models += (_removed(scope, sandbox, id) for id in removed)
    tests = (scope.tests | doubts.tests_by_name()) - new.project.descendants(doubts.excused)
    results = _test(preview, scope, sandbox, trial, tests)
    _doubt_the_freed(preview, scope, sandbox, trial, results)
    if full:
        refreshed = {id for id, pair in trial.pairs.items() if pair.model.needs_full_refresh}
        tests = {id for id in tests if refreshed & new.project.inputs([id])}
        again = _test(preview, scope, sandbox, full, tests)
        results |= {id: each for id, each in again.items() if each.status != "pass"}
    preview.tests_passed = sum(each.status == "pass" for each in results.values())
    warning = (id for id, each in results.items() if each.status == "warn")
    preview.tests_warned = sorted(new.project[id].name for id in warning)

    reached = scope.affected | doubts.of_nodes.keys()
    unseen = (new.buildable(reached) | scope.removed) - scope.selected
    resources = {**old.project.resources, **new.project.resources}
    preview.left_out = sorted(resources[id].name for id in unseen)
    exposures = (each for each in resources.values() if each.kind == "exposure")
    preview.exposures = sorted(
        each.name for each in exposures if not (reached | scope.removed).isdisjoint(each.parents)
    )
    explaining.explain(preview, scope, sandbox)
    preview.written_names = written_names.among(preview, (old, new))
    return preview


def _unrendered_hooks(scope: Scope, version: Version) -> dict[str, Result]:
    """The changed start and end hooks whose Jinja fails. No build of a preview's would show it."""
    hooks = (*version.project.hooks(START), *version.project.hooks(END))
    return {
        hook.id: Result("error", error)
        for hook in hooks
        if hook.id in scope.affected and (error := version.renderings[hook.id].error)
        if not _OF_A_RUN & words(version.project.with_macros(hook.code))
    }


def _models(scope: Scope, trial: Trial, doubts: Doubts) -> list[ModelDiff]:
    tables = scope.new.tables
    models = {key: pair.model for key, pair in trial.pairs.items()}
    for id in trial.new.layer.left_undone & models.keys():
        models[id].notes.append(_LEFT_UNDONE)
    for id in sorted(doubts.of_nodes.keys() & tables.keys()):
        unbuilt = ModelDiff(scope.new.project[id].name, "downstream", relation=dotted(tables[id]))
        model = models.setdefault(id, unbuilt)
        model.not_known = None if id in doubts.excused else model.not_known
        model.give_up(doubts.of_nodes[id])
    for table, doubt in sorted(doubts.of_tables.items()):
        unbuilt = ModelDiff(dotted(table), "downstream", relation=dotted(table))
        models.setdefault(dotted(table), unbuilt).give_up(doubt)

    def is_shown(key: str) -> bool:
        model = models[key]
        return key in scope.selected if key in tables else bool(model.differs or model.not_known)

    return [models[key] for key in filter(is_shown, models)]


def _removed(scope: Scope, sandbox: Sandbox, id: str) -> ModelDiff:
    table = scope.old.tables[id]
    model = ModelDiff(scope.old.project[id].name, "removed", relation=dotted(table))
    model.rows_added = model.rows_removed = model.rows_changed = 0
    if table in sandbox.live and table not in scope.new.tables.values():
        model.notes.append(_GOES if sandbox.live.is_bound(table) else _STAYS)
        with model_diff.noting_failure(model):
            model_diff.removed(model, sandbox.query, sandbox.describe(sandbox.live.place(table)))
    return model


def _doubt_the_freed(
    preview: Preview, scope: Scope, sandbox: Sandbox, trial: Trial, after: Mapping[str, Result]
) -> None:
    """A test that fails in the live release keeps its runs from building what follows."""
    old, new = scope.old.project, scope.new.project
    gone = {id for id in old.resources.keys() - new.resources.keys() if old[id].is_test}
    eased = gone | {id for id in after.keys() & old.resources.keys() if not after[id].failed}
    behind = {id: old.held_back_by([id]) & scope.new.tables.keys() & scope.selected for id in eased}
    before = sandbox.test(trial.old, {id for id in eased if behind[id]})
    shown = {model.name: model for model in preview.models}
    for test in sorted(id for id in before if before[id].status == "fail"):
        for id in sorted(behind[test]):
            if (name := new[id].name) not in shown:
                shown[name] = ModelDiff(name, "downstream", relation=dotted(scope.new.tables[id]))
                preview.models.append(shown[name])
            shown[name].give_up(Doubt(_FREED, [old[test].name]))


def _test(
    preview: Preview, scope: Scope, sandbox: Sandbox, trial: Trial, tests: set[str]
) -> dict[str, Result]:
    """Each test that fails is also run on the live release, where it may have failed too."""
    wanted = scope.new.buildable(scope.affected) | trial.new.results.keys()
    unbuilt = [id for id in wanted if not trial.new.passed(id)]
    if not (tests := tests - scope.new.project.descendants(unbuilt)):
        return {}
    sandbox.say(f"Running {several(len(tests), 'test')}")
    after = sandbox.test(trial.new, tests)
    failed = {id for id, result in after.items() if result.failed}
    before = sandbox.test(trial.old, failed & scope.old.nodes.keys())
    failures.note(preview, trial, before, after)
    return after
