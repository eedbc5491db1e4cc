"""on-run-start and on-run-end, when several calls of dbt make one run between them.

A hook that has changed the warehouse does not do so again, and one that has not is kept from doing
so later: neither can undo a model that is carried over.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from weirline.dbt.plan import statements
from weirline.dbt.plan.project import END, START, Project, Resource


@dataclass(frozen=True)
class PassedHook:
    fingerprint: str = ""
    wrote: bool = False
    removed: bool = False  # It may have deleted or dropped something.


class Mode(Enum):
    RUN = "run"
    READ_ONLY = "read only"  # Its Jinja runs, and of its statements only the harmless ones.
    SKIP = "skip"


@dataclass(frozen=True)
class HookPlan:
    done: Mapping[str, PassedHook] = field(default_factory=dict)
    starts_again: bool = False  # The start hooks will run, and may undo what was built.


def resume(
    project: Project,
    passed: Mapping[str, PassedHook],
    fingerprints: Mapping[str, str],
    work_is_left: bool,
) -> HookPlan:
    """Which of the hooks that `passed` in earlier tries still count as done."""
    start, end = ({hook.id for hook in project.hooks(kind)} for kind in (START, END))
    same = {id: run for id, run in passed.items() if run.fingerprint == fingerprints.get(id)}
    if not start <= passed.keys():
        # Nothing was built on the start hooks, so one that only read is still free to write.
        return HookPlan({id: run for id, run in same.items() if run.wrote and id in start}, True)
    if not start <= same.keys():
        return HookPlan({}, starts_again=True)
    if not work_is_left:
        return HookPlan(same)
    start_wrote = any(passed[id].wrote for id in start)
    if start_wrote and any(passed[id].removed for id in end & passed.keys()):
        return HookPlan({}, starts_again=True)  # The end hooks may have undone the start's work.
    return HookPlan({id: same[id] for id in start})


def mode(hook: Resource, passed: PassedHook | None) -> Mode:
    if passed is None:
        return Mode.RUN
    # Packages keep their state in `graph`, which a new process of dbt lacks.
    return Mode.SKIP if passed.wrote and "graph" not in hook.words else Mode.READ_ONLY


class HookTrail:
    """Follows the hooks of one kind in one call of dbt, which share a session."""

    def __init__(self, fingerprints: Mapping[str, str]) -> None:
        self._fingerprints = fingerprints
        self._session = statements.Trail()
        self._has_temporary_table = self._wrote = self._removed = False
        self._unconfirmed: dict[str, PassedHook] = {}

    def sent(self, sql: str) -> None:
        self._session.follow(sql)
        self._wrote |= statements.writes(sql)
        self._removed |= statements.may_remove(sql)
        self._has_temporary_table |= statements.makes_temporary_table(sql)

    def passed(self, id: str, is_last: bool) -> dict[str, PassedHook]:
        """The hooks whose work will now last.

        If a later hook fails, an open transaction and temporary tables go with the session.
        """
        self._unconfirmed[id] = PassedHook(self._fingerprints[id], self._wrote, self._removed)
        self._wrote = self._removed = False
        if not is_last and (self._has_temporary_table or self._session.in_transaction):
            return {}
        lasting, self._unconfirmed = self._unconfirmed, {}
        return lasting
