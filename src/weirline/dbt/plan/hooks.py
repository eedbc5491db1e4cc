"""on-run-start and on-run-end, when several calls of dbt make one run between them.

A hook that has changed the warehouse does not do so again, and one that has not is kept from doing
so later: neither can undo a model that is carried over.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum

from weirline.dbt.plan import statements
from weirline.dbt.plan.project import END, START, Project, Resource


@dataclass(frozen=True)
class PassedHook:
    fingerprint: str = ""
    wrote: bool = False
    removed: bool = False  # see `statements.may_remove`
    invocation: str = ""  # the id of dbt's call in which it ran
    targets: Collection[str] = ()  # what it wrote to


class Mode(Enum):
    RUN = "run"
    READ_ONLY = "read only"  # Its Jinja runs, and of its statements only the harmless ones.
    SKIP = "skip"


@dataclass(frozen=True)
class HookPlan:
    done: Mapping[str, PassedHook] = field(default_factory=dict)
    starts_again: bool = False  # A start hook is still to run, and may undo anything that is built.


def resume(
    project: Project,
    passed: Mapping[str, PassedHook],
    fingerprints: Mapping[str, str],
    work_is_left: bool,
) -> HookPlan:
    """Which of the hooks that `passed` in earlier tries still count as done.

    | the start hooks                      | done                                      |
    |--------------------------------------|-------------------------------------------|
    | have not all passed                  | those that wrote                          |
    | were edited, or undone by end hooks  | none                                      |
    | stand, and no node is left to run    | all that passed, and have not been edited |
    | stand, and a node is left            | the start hooks                           |
    """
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


def is_undone(start: PassedHook, removed: Collection[str]) -> bool:
    """Whether a later task of a group needs it again, after end hooks have `removed` these.

    In doubt, one that itself removes is not run again: it could delete what a task has built.
    """
    if statements.ANYTHING in removed and not start.removed:
        return start.wrote
    names = {part for target in start.targets for part in target.split(".")} - {statements.ANYTHING}
    return any(target.rpartition(".")[2] in names for target in removed)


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
        self._sent: list[str] = []  # by the hook that is running
        self._temporary: set[str] = set()  # the tables that go with the session
        self._unconfirmed: dict[str, PassedHook] = {}

    def sent(self, sql: str) -> None:
        self._session.follow(sql)
        self._sent.append(sql)
        for part in filter(statements.makes_temporary_table, sql.split(";")):
            self._temporary |= statements.targets(part)

    def passed(self, id: str, is_last: bool, invocation: str) -> dict[str, PassedHook]:
        """The hooks whose work will now last.

        If a later hook fails, an open transaction and temporary tables go with the session.
        """
        sent, self._sent = self._sent, []
        self._unconfirmed[id] = PassedHook(
            self._fingerprints[id],
            wrote=any(map(statements.writes, sent)),
            removed=any(map(statements.may_remove, sent)),
            invocation=invocation,
            targets=sorted(set().union(*map(statements.targets, sent))),
        )
        lasting = {id: run for id, run in self._unconfirmed.items() if is_last or self._lasts(run)}
        self._unconfirmed = {id: run for id, run in self._unconfirmed.items() if id not in lasting}
        return lasting

    def _lasts(self, hook: PassedHook) -> bool:
        is_temporary = hook.targets and self._temporary.issuperset(hook.targets)
        return not (self._session.in_transaction or is_temporary)
