"""The nodes that a job is to run, as dbt resolves its selection."""

from collections.abc import Collection
from dataclasses import dataclass, field

from weirline.dbt import graph_file
from weirline.dbt.engine.parsing import Parsed, ProjectCopy
from weirline.dbt.engine.stored_state import StoredState
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.plan import selection
from weirline.dbt.plan.project import Project
from weirline.errors import BadInput


@dataclass(frozen=True)
class Selected:
    nodes: set[str]  # with the ephemeral models among them
    # A group has a task for all that its selection could mean. This run's does not mean these.
    left_out: set[str] = field(default_factory=set)
    is_the_commands_own: bool = False  # whether dbt, given the command as it is, runs just these


def select(space: Workspace, copy: ProjectCopy, parsed: Parsed, state: StoredState) -> Selected:
    """Raise if the selection is wrong."""
    project, command, group = parsed.project, space.job.command, space.job.group
    exact = selection.run_by(command.verb, project, command.nodes)
    if missing := sorted(set(command.nodes) - exact):
        raise BadInput(f"The project has no {', '.join(missing)} for `dbt {command.verb}` to run.")
    if exact and group.other_nodes is None:
        return Selected(exact)

    included, excluded = selection.terms(project, command.select, command.exclude, command.selector)
    methods = selection.comparisons([*included, *excluded])
    listed = copy.selected(command, included, state.to_compare(included, excluded, copy, parsed))
    nodes = selection.run_by(command.verb, project, listed)
    with_results = {id for id in nodes if project[id].has_result}
    if exact:
        _check_graph(space, project, listed, {*exact, *(group.other_nodes or ())})
        left_out = exact - set(listed) if methods and command.verb != "source freshness" else set()
        is_same = not methods and with_results == exact
        return Selected(nodes if is_same else exact - left_out, left_out, is_same)
    chosen = " ".join(command.select) or command.selector
    if not nodes and not methods and (problem := selection.nothing_to_do(command.verb, chosen)):
        raise BadInput(problem)
    return Selected(nodes, is_the_commands_own=not methods)


def _check_graph(
    space: Workspace, project: Project, listed: list[str], drawn: Collection[str]
) -> None:
    """Raise if the run selects what no task of the group would run."""
    folder = space.source
    is_from_file = (folder / graph_file.NAME).exists()  # A release has none.
    parents = {id: node.parents for id, node in project.resources.items()}
    if is_from_file and (changed := graph_file.outdated(folder, drawn, parents)):
        raise BadInput(
            f"The graph no longer fits the project: since it was written, "
            f"{selection.some(changed)} went or got other parents. {graph_file.mend(folder)}"
        )
    if lacking := selection.undrawn(project, listed, drawn, space.job.group.checks_freshness):
        why = (
            f"{graph_file.mend(folder)} Give it the `--target` and `--vars` that enable them."
            if is_from_file
            else "It was drawn without templated `vars` and `env`, and without `profiles_dir`. "
            "Give the group a plain value or `target` and sync, exclude those nodes, or use "
            "DbtBuildOperator."
        )
        raise BadInput(
            f"The graph and the run disagree: this run selects {selection.some(lacking)}, for "
            f"which the graph has no task. {why}"
        )
