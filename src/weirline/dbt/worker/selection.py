"""dbt only warns of a selection that matches nothing, and then succeeds. A job fails."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbt.graph.selector_spec import SelectionCriteria, SelectionDifference
from dbt.node_types import NodeType
from dbt.task.base import resource_types_from_args

from weirline.dbt import graph_file
from weirline.dbt.graph_plan import BUILT, TEST, UNIT_TEST
from weirline.dbt.job import GraphPart
from weirline.dbt.results import NAMED

# These select what has changed, so nothing is a right answer.
CHANGES = {"state", "result", "source_status"}


def problem(task: Any, exact: set[str], selected: set[str]) -> str | None:
    """What is wrong with the nodes that dbt has `selected`, if anything is."""
    which = task.args.which
    if exact:
        missing = ", ".join(sorted(exact - selected))
        return f"The project has no {missing} for `dbt {which}` to run." if missing else None
    chosen = " ".join(task.args.select or ()) or task.args.selector
    if not chosen:
        # A project need not have seeds, snapshots, tests or sources.
        empty = not selected and which in ("run", "build")
        return f"The project leaves nothing for `dbt {which}` to do." if empty else None
    spec, selector = task.get_selection_spec(), task.get_node_selector()
    for term in _terms(spec):
        if not _about_changes(term) and not any(selector.select_nodes(term, False)):
            return f"The selection {term.raw!r} matches no enabled node. Check its spelling."
    if selected or _about_changes(spec):
        return None
    return f"The selection {chosen!r} leaves nothing for `dbt {which}` to do."


def undrawn(task: Any, exact: set[str], part: GraphPart) -> str | None:
    """What the selection means in this run, and no task of the graph would run."""
    folder = Path(task.config.project_root)
    from_file = (folder / graph_file.NAME).exists()  # a release has none
    if from_file and (changed := _changed(task.manifest, folder, {*exact, *part.others})):
        return (
            f"The graph no longer fits the project: since it was written, {_some(changed)} "
            f"went or got other parents. {graph_file.mend(folder)}"
        )
    runnable = {*BUILT, TEST, UNIT_TEST, *(["source"] if part.freshness else [])}
    kinds = {kind for kind in NodeType if kind in runnable}
    if hasattr(task.args, "resource_types"):
        kinds &= resource_types_from_args(task.args, kinds.copy(), kinds.copy())
    selected, _ = task.get_node_selector().select_nodes(task.get_selection_spec(), False)
    rest = selected.difference(exact, part.others)
    nodes = (task.manifest.expect(id) for id in rest if id.split(".")[0] in kinds)
    if not (lacking := sorted(node.unique_id for node in nodes if _has_work(node))):
        return None
    why = (
        f"{graph_file.mend(folder)} Give it the `--target` and `--vars` that enable them."
        if from_file
        else "It was drawn without templated `vars` and `env`, and without `profiles_dir`. Give "
        "the group a plain value or `target` and sync, exclude those nodes, or use "
        "DbtBuildOperator."
    )
    return (
        f"The graph and the run disagree: this run selects {_some(lacking)}, for which the graph "
        f"has no task. {why}"
    )


def _changed(manifest: Any, folder: Path, drawn: set[str]) -> list[str]:
    tables = [manifest.nodes, manifest.sources, manifest.unit_tests, manifest.functions]
    tables += [manifest.metrics, manifest.semantic_models]
    parents = {id: node.depends_on_nodes for table in tables for id, node in table.items()}
    return graph_file.outdated(folder, drawn, parents)


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:NAMED]) + (f" and {len(ids) - NAMED} more" if len(ids) > NAMED else "")


def _has_work(node: Any) -> bool:
    if node.resource_type == "source":
        return bool(node.has_freshness)
    return not node.is_ephemeral_model and not getattr(node, "empty", False)


def _terms(spec: Any) -> Iterator[Any]:
    """The parts of a selection that should each match something. An exclusion need not."""
    if isinstance(spec, SelectionCriteria):
        if spec.value != "*":
            yield spec
        return
    for part in spec.components[: 1 if isinstance(spec, SelectionDifference) else None]:
        yield from _terms(part)
    if spec.expect_exists:
        yield spec


def _about_changes(spec: Any) -> bool:
    return any(getattr(term, "method", None) in CHANGES for term in _terms(spec))
