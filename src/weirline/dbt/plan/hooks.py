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
    invocation: str = ""  # the id of dbt's call in which it ran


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
    unedited = {id: run for id, run in passed.items() if run.fingerprint == fingerprints.get(id)}
    afresh = HookPlan({}, starts_again=True)

    if not start <= passed.keys():
        # Nothing was built on the start hooks, so one that only read is still free to write.
        wrote = {id: run for id, run in unedited.items() if run.wrote and id in start}
        return HookPlan(wrote, starts_again=True)
    if not start <= unedited.keys():
        return afresh
    if not work_is_left:
        return HookPlan(unedited)
    start_wrote = any(passed[id].wrote for id in start)
    end_may_have_undone_it = any(passed[id].removed for id in end & passed.keys())
    if start_wrote and end_may_have_undone_it:
        return afresh
    return HookPlan({id: unedited[id] for id in start})  # The end hooks follow the work again.


def mode(hook: Resource, passed: PassedHook | None) -> Mode:
    """One that only read runs again, since it may have set up the session, or may check something.

    So does one that uses `graph`: packages keep their state there, and a new process lacks it.
    """
    if passed is None:
        return Mode.RUN
    return Mode.SKIP if passed.wrote and "graph" not in hook.words else Mode.READ_ONLY


def invocation_for(end: Resource, project: Project, done: Mapping[str, PassedHook]) -> str | None:
    """The `invocation_id` that a start hook has written, so that its end hook finds that row."""
    for start in project.hooks(START):
        are_a_pair = start.package == end.package and "invocation_id" in start.words & end.words
        if are_a_pair and mode(start, done.get(start.id)) is Mode.SKIP:
            return done[start.id].invocation
    return None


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

    def passed(self, id: str, is_last: bool, invocation: str) -> dict[str, PassedHook]:
        """The hooks whose work will now last.

        If a later hook fails, an open transaction and temporary tables go with the session.
        """
        fingerprint = self._fingerprints[id]
        self._unconfirmed[id] = PassedHook(fingerprint, self._wrote, self._removed, invocation)
        self._wrote = self._removed = False
        if not is_last and (self._has_temporary_table or self._session.in_transaction):
            return {}
        lasting, self._unconfirmed = self._unconfirmed, {}
        return lasting
