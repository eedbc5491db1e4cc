"""What a try runs, so that a task's tries leave what one clean run of dbt would.

`_step` is the table of retries in docs/operators.md.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from weirline.dbt.plan import fingerprints, hooks
from weirline.dbt.plan.appends import appends
from weirline.dbt.plan.hooks import HookPlan, PassedHook
from weirline.dbt.plan.project import END, START, Project, Relation, Resource

_CLEAR = "Check its table, then clear the task to run it again."
MAY_HAVE_COMMITTED = (
    "An earlier try may have committed this model's rows before it failed, and running it again "
    f"would append them twice. {_CLEAR}"
)
OUT_OF_DATE = (
    "An earlier try appended this model's rows. Its code, its inputs or a start hook's work have "
    f"changed since, so they can neither be kept nor appended again. {_CLEAR}"
)
UNKNOWN = (
    "An earlier try ran on another worker, and with no bucket nothing tells what it wrote to this "
    f"incremental model. {_CLEAR}"
)


class Action(Enum):
    RUN = "run"
    CARRY = "carry"  # Its earlier pass stands.
    REFUSE = "refuse"  # It fails without being run.


@dataclass(frozen=True)
class Step:
    action: Action
    reason: str = ""


@dataclass(frozen=True)
class PassedNode:
    fingerprint: str | None = None  # kept for a model that appends
    relation: Relation | None = None
    was_rewritten: bool = False  # as an earlier try has found


@dataclass(frozen=True)
class EarlierTries:
    """What the task's tries have left. It is empty in the first."""

    invocation: str | None = None  # a digest of the project, the command and its variables
    passed: Mapping[str, PassedNode] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)  # each with its reason
    hooks: Mapping[str, PassedHook] = field(default_factory=dict)
    is_lost: bool = False  # A try ran, and nothing tells what it did.


@dataclass(frozen=True)
class ThisTry:
    nodes: Collection[str]
    invocation: str = ""
    full_refresh: bool = False
    rewritten: Collection[str] = ()  # the nodes whose tables another run may have written since


@dataclass(frozen=True)
class RetryPlan:
    steps: Mapping[str, Step]
    hooks: HookPlan
    appending: set[str]  # the models that append
    fingerprints: Mapping[str, str]  # of those, and of the hooks

    def those_to(self, action: Action) -> set[str]:
        return {id for id, step in self.steps.items() if step.action is action}


def plan(project: Project, now: ThisTry, earlier: EarlierTries) -> RetryPlan:
    appending = {id for id in now.nodes if appends(project[id], now.full_refresh)}
    hook_ids = [hook.id for kind in (START, END) for hook in project.hooks(kind)]
    prints = fingerprints.with_ancestors(project, [*appending, *hook_ids], now.invocation)

    outdated = _outdated(project, now, earlier)
    # A source is checked in every try, and that is no new run for the hooks.
    unfinished = [
        id for id in now.nodes if id not in earlier.passed and project[id].kind != "source"
    ]
    work_is_left = bool(outdated or unfinished)
    hook_plan = hooks.resume(project, earlier.hooks, prints, work_is_left)
    if hook_plan.starts_again:
        outdated = dict.fromkeys(now.nodes, "The start hooks run again, and may undo it.")

    def rows_still_hold(id: str) -> bool:
        passed = earlier.passed.get(id)
        return bool(passed and passed.fingerprint == prints.get(id) and not hook_plan.starts_again)

    steps = {
        id: _step(project[id], id in appending, earlier, outdated.get(id), rows_still_hold(id))
        for id in now.nodes
    }
    return RetryPlan(steps, hook_plan, appending, prints)


def _step(
    node: Resource,
    appends: bool,
    earlier: EarlierTries,
    why_outdated: str | None,
    rows_still_hold: bool,
) -> Step:
    if earlier.is_lost and (appends or node.batching):
        return Step(Action.REFUSE, UNKNOWN)
    if appends and node.id in earlier.refused:
        return Step(Action.REFUSE, earlier.refused[node.id])
    if node.id not in earlier.passed:
        return Step(Action.RUN, "It has not passed yet.")
    if not why_outdated:
        return Step(Action.CARRY, "It passed in an earlier try.")
    if not appends:
        return Step(Action.RUN, why_outdated)
    if rows_still_hold:
        return Step(Action.CARRY, "It has appended its rows, and would append the same again.")
    return Step(Action.REFUSE, OUT_OF_DATE)


def _outdated(project: Project, now: ThisTry, earlier: EarlierTries) -> dict[str, str]:
    """The nodes whose earlier pass no longer holds, each with the reason."""
    passed = earlier.passed.keys() & set(now.nodes)
    if earlier.invocation not in (None, now.invocation):
        return dict.fromkeys(passed, "The project, the arguments or the variables have changed.")
    unfinished = set(now.nodes) - passed
    # Another run's write matters only if this try has something left to build on it.
    rewritten = {id for id in passed if id in now.rewritten or earlier.passed[id].was_rewritten}
    rewritten = rewritten if unfinished else set()
    behind = passed & project.descendants(unfinished | rewritten)
    return {
        **dict.fromkeys(behind, "A node that it is built from runs again."),
        **dict.fromkeys(rewritten, "Another run has written its table."),
    }


def renamed(project: Project, invocation: str, earlier: EarlierTries) -> dict[str, Relation]:
    """A name that is made from the clock must stay what it was when its table was built."""
    if earlier.invocation != invocation:
        return {}
    kept = {
        id: passed.relation
        for id, passed in earlier.passed.items()
        if passed.relation and id in project.resources and project[id].relation != passed.relation
    }
    # What is still to be built goes into the same schemas.
    schemas = {now.schema: old.schema for id, old in kept.items() if (now := project[id].relation)}
    moved = {
        id: replace(now, schema=schemas[now.schema])
        for id, now in project.places.items()
        if schemas.get(now.schema, now.schema) != now.schema
    }
    return moved | kept
