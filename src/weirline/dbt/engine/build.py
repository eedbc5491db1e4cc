"""A command that runs nodes: parse, select, lock, plan, and then have dbt do what is planned."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from weirline.aws.lease import Lease
from weirline.dbt import flags, versions
from weirline.dbt.command import BUILDS, WRITES
from weirline.dbt.engine import only_changed, owners, report, retry, saved_progress, selecting
from weirline.dbt.engine.batches import Windows
from weirline.dbt.engine.built_record import BuiltRecord
from weirline.dbt.engine.changes import Changes
from weirline.dbt.engine.group_hooks import GroupHooks
from weirline.dbt.engine.hooks import Hooks, StartHookWroteAgain
from weirline.dbt.engine.locks import Locks
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.parsing import Parsed, ProjectCopy
from weirline.dbt.engine.publishing import gate, restoring
from weirline.dbt.engine.publishing.gate import Gate
from weirline.dbt.engine.queries import Direct, Session, Warehouse
from weirline.dbt.engine.reader_grants import ReaderGrants
from weirline.dbt.engine.recorder import Recorder
from weirline.dbt.engine.retry import Retry
from weirline.dbt.engine.saved_progress import Progress
from weirline.dbt.engine.selecting import Selected
from weirline.dbt.engine.sessions import Sessions
from weirline.dbt.engine.stored_state import StoredState
from weirline.dbt.engine.tracker import Tracker
from weirline.dbt.engine.waves import Waves
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.job import SECRET, is_own
from weirline.dbt.overlay.copy import Overlay
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.dbt.overlay.names import Names
from weirline.dbt.plan import candidates, locks, retries, selection
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import START, Project
from weirline.dbt.plan.retries import Action, EarlierTries, RetryPlan, ThisTry
from weirline.dbt.results import UNCHANGED
from weirline.errors import BadInput
from weirline.warm import messages

VERBS = WRITES | {"source freshness"}
_STOPS_AFTER_START = "skip_nodes_if_on_run_start_fails"  # on by default since dbt 1.12


def overlay_of(space: Workspace) -> Overlay:
    job, root = space.job, ProjectFolder.read(space.source)
    # A retry could not carry over what was built on start hooks that had failed.
    builds_on_regardless = not root.flags.get(_STOPS_AFTER_START, versions.dbt() >= (1, 12))
    will_retry = job.attempt and job.attempt.will_retry
    # dbt refuses `flags` beside a `config` in profiles.yml. Without them a retry only builds more.
    may_have_flags = root.flags or job.profile.folder is None
    must_stop = builds_on_regardless and will_retry and may_have_flags
    settings = {_STOPS_AFTER_START: True} if must_stop else {}
    names, redirects = Names(job.own_schema), job.test_first and job.command.verb == "build"
    return Overlay(takes_orders=True, flags=settings, names=names, redirects=redirects)


def prepare(space: Workspace) -> None:
    """Find out ahead of the job all that the warm process can keep for it."""
    copy, command = ProjectCopy(space, overlay_of(space)), space.job.command
    project = copy.parse(command, {"templates": True}).project
    included, excluded = selection.terms(project, command.select, command.exclude, command.selector)
    if copy.dbt.parse.is_steady and not selection.comparisons([*included, *excluded]):
        copy.selected(command, included, state=())


class Build:
    def __init__(
        self,
        space: Workspace,
        warehouse: Warehouse,
        lease: Lease | None,
        sessions: Sessions,
        progress: Progress | None,
        recorder: Recorder | None,
    ) -> None:
        self._space, self._job, self._command = space, space.job, space.job.command
        self._warehouse, self._lease, self._sessions = warehouse, lease, sessions
        self._progress, self._recorder = progress, recorder
        self._full_refresh = self._command.full_refresh or space.is_set("DBT_FULL_REFRESH")
        asked = flags.has(self._command.flags, "--store-failures")
        self._store_failures = asked or space.is_set("DBT_STORE_FAILURES")

    def run(self) -> bool:
        """Say whether every node passed. A failure that is no node's is raised."""
        with ExitStack() as self._undo:
            return self._run()

    def _run(self) -> bool:
        copy, parsed = self._parse()
        project = parsed.project
        state = StoredState(self._space, self._recorder.artifacts if self._recorder else {})
        selected = selecting.select(self._space, copy, parsed, state)
        if self._job.restore:
            return self._restore(copy, project, restoring.tables(project, selected.nodes))
        if copy.overlay.redirects:
            gate.check(project, selected.nodes, "This task")
            if views := candidates.views_between(project, selected.nodes):
                selected = Selected(selected.nodes | views, selected.left_out - views)
        nodes = {id for id in selected.nodes if project[id].has_result}
        messages.send("planned", sorted(nodes | selected.left_out))

        held = Locks(self._lease, project, self._store_failures)
        tests_again = self._lock(copy, project, nodes, held)
        is_writing = nodes and self._command.verb in WRITES
        as_airflow = self._warehouse.as_airflow(copy.dbt.parse) if is_writing else None
        plan = self._plan(project, nodes, held, as_airflow)

        group = GroupHooks(self._space.bucket, self._job) if self._job.group.id else None
        others = project.resources.keys() - nodes if self._job.group.build_task else ()
        hooks = Hooks(project, plan, self._progress, group, project.tables(others))
        to_run = plan.those_to(Action.RUN) | tests_again
        gated = self._gate(copy, project, to_run, as_airflow)
        observers = [
            *self._observers(copy, project, as_airflow, gated),
            hooks,
            self._sessions,
            held,
        ]
        tries = None
        if self._progress:
            tries = Retry(self._job, project, self._progress, plan, copy.wrapped, as_airflow)
            tries.begin(self._invocation(project))
            observers.append(tries)
        owed = self._owed_windows(project, to_run, observers)

        tracker = Tracker(self._job, project, observers, gated.names if gated else ())
        for id in sorted(selected.left_out):
            why = "The selection does not include it in this run."
            tracker.report(replace(tracker.described(id, UNCHANGED, reason=why), relation=None))
        _report_what_will_not_run(tracker, plan, tries)
        command = self._command.with_flags(*state.to_defer())
        copy = copy.to_build(project, to_run)
        waves = Waves(self._space, copy, project, selected, command, hooks, observers, tracker)

        def publish() -> None:
            assert gated
            receipts = tries.receipts if tries else {}
            for node in gated.publish(tracker.ended, copy.dbt.target, receipts, held.tend):
                tracker.release(node)

        try:
            waves.run(to_run, owed, publish if gated else None)
        except StartHookWroteAgain:
            self._forget_hooks()
            raise
        for observer in observers:
            observer.finish()
        return not tracker.failed

    def _restore(self, copy: ProjectCopy, project: Project, nodes: set[str]) -> bool:
        held = Locks(self._lease, project, store_failures=False)
        self._lock(copy, project, nodes, held)
        as_airflow = self._warehouse.as_airflow(copy.dbt.parse)
        session = self._session(as_airflow)
        observers = self._observers(copy, project, as_airflow, None)
        for observer in observers:
            observer.orders(nodes)
        tracker = Tracker(self._job, project, observers)
        for node in restoring.restore(
            self._space, project, nodes, copy.wrapped, session, held.tend
        ):
            tracker.report(node)
        for observer in observers:
            observer.finish()
        return True

    def _gate(
        self, copy: ProjectCopy, project: Project, nodes: set[str], as_airflow: Direct | None
    ) -> Gate | None:
        if not (copy.overlay.redirects and any(project[id].is_built for id in nodes)):
            return None
        session = self._session(as_airflow)
        return Gate(self._space, project, nodes, copy.wrapped, session, self._progress)

    def _session(self, as_airflow: Direct | None) -> Session:
        if not (as_airflow and self._job.attempt):
            raise BadInput(
                "test_first works only in a weirline stack, as its own warehouse user. "
                "Leave out `conn_id` and `profiles_dir`."
            )
        session = self._undo.enter_context(as_airflow.session())
        self._undo.enter_context(self._sessions.of_the_engine(session))
        return session

    def _parse(self) -> tuple[ProjectCopy, Parsed]:
        overlay = overlay_of(self._space)
        copy = ProjectCopy(self._space, overlay)
        parsed = copy.parse(self._command)
        if self._progress:
            self._progress.load()
            earlier = retry.earlier_tries(self._progress)
            if kept := retries.renamed(parsed.project, self._invocation(parsed.project), earlier):
                overlay = replace(overlay, names=replace(overlay.names, kept=kept))
                copy = ProjectCopy(self._space, overlay)
                parsed = copy.parse(self._command)
        if self._recorder:
            self._recorder.parsed = parsed
            self._recorder.changes = Changes(self._space, parsed.project)
        return copy, parsed

    def _lock(self, copy: ProjectCopy, project: Project, nodes: set[str], held: Locks) -> set[str]:
        """Take the locks. Return the tests of earlier tasks whose pass no longer holds."""
        if self._command.verb not in WRITES:
            return set()
        if self._job.own_schema:
            _check_own_schema(project, nodes, self._job.own_schema, self._store_failures)
        read = project.inputs(nodes)
        passed = (id for id in self._job.group.passed_tests if id in project.resources)
        tests = {id for id in passed if read.intersection(project[id].parents)} - nodes
        held.take(nodes | tests, recover=self._sessions.end_those)
        if self._progress:
            self._progress.load()  # An earlier try's process may have held the locks until now.
            noted = nodes & self._progress.entries.keys()
            retry.note_rewritten(self._progress, held.rewritten(noted))
        if not self._job.own_schema:
            owners.claim(self._space, project, nodes, self._warehouse.queries, copy.dbt.parse)
        return {id for id in tests if held.rewritten(project.inputs([id]))}

    def _plan(
        self, project: Project, nodes: set[str], held: Locks, as_airflow: Direct | None
    ) -> RetryPlan:
        earlier = EarlierTries()
        if self._progress:
            if as_airflow:
                retry.read_receipts(self._progress, as_airflow)
            written = self._progress.entries.get(gate.UNDONE) or ()
            if not retry.earlier_tries(self._progress).passed.keys() >= set(written):
                self._forget_hooks()  # What they did to those twins was never published.
            earlier = retry.earlier_tries(self._progress)
        rewritten = held.rewritten(nodes & earlier.passed.keys())
        now = ThisTry(nodes, self._invocation(project), self._full_refresh, rewritten)
        return retries.plan(project, now, earlier)

    def _invocation(self, project: Project) -> str:
        job = self._job
        # With this flag dbt reads another run's table for each node that it is not given.
        favors_state = flags.has(job.command.flags, "--favor-state")
        favors_state |= self._space.is_set("DBT_FAVOR_STATE")
        asked = replace(job.command, nodes=()), job.profile, job.env_digest, favors_state and job.id
        return digest(asked, self._space.release or project.files)

    def _observers(
        self, copy: ProjectCopy, project: Project, as_airflow: Direct | None, gated: Gate | None
    ) -> list[Observer]:
        found: list[Observer | None] = [self._recorder]
        if as_airflow and not self._job.own_schema:
            sees_roles = bool(copy.folders[0].flags.get("redshift_grants_extended"))
            found.append(ReaderGrants.of(project, as_airflow, sees_roles))
            if self._space.bucket and (release := self._space.release):
                own_env = (
                    n for n in self._job.env_names if not n.startswith(("WEIRLINE_", SECRET))
                )
                bucket, has_vars = self._space.bucket, bool(self._command.vars or any(own_env))
                found.append(BuiltRecord(bucket, release, project, as_airflow, has_vars))
        found.append(gated)
        if self._job.only_changed and self._command.verb in {*BUILDS, "test"}:
            found.append(only_changed.observer(self._space, copy, project, self._warehouse, gated))
        return [observer for observer in found if observer]

    def _owed_windows(
        self, project: Project, nodes: set[str], observers: list[Observer]
    ) -> dict[str, datetime]:
        is_bounded = saved_progress.period(self._job) or "DBT_EVENT_TIME_START" in self._space.env
        if is_bounded or self._command.verb not in ("run", "build"):
            return {}
        if not self._job.attempt:
            return {
                id: datetime.fromisoformat(start).replace(tzinfo=None)
                for id, start in self._job.failed_from.items()
                if not project[id].refreshes(self._full_refresh)
            }
        observers.append(windows := Windows(self._space.bucket, self._job, project))
        return windows.owed(nodes, self._full_refresh, self._warehouse.queries)

    def _forget_hooks(self) -> None:
        """The next try then runs the start hooks, and so carries nothing over."""
        if self._progress:
            started = [id for id in self._progress.entries if f"-{START}-" in id]
            self._progress.note(dict.fromkeys(started), now=True)
            for id in started:  # The last try saves nothing.
                self._progress.entries.pop(id, None)


def _report_what_will_not_run(tracker: Tracker, plan: RetryPlan, tries: Retry | None) -> None:
    if tries and (carried := plan.those_to(Action.CARRY)):
        report.say(f"{len(carried)} passed in an earlier try, and will not run again.")
        for id in sorted(carried):
            tracker.report(tracker.described(id, earlier=True, **tries.result_of(id)))
    for id in sorted(plan.those_to(Action.REFUSE)):
        report.say(plan.steps[id].reason, "error", id)
        tracker.report(tracker.described(id, "error", plan.steps[id].reason))


def _check_own_schema(project: Project, nodes: set[str], schema: str, store_failures: bool) -> None:
    for node in (project[id] for id in sorted(nodes)):
        is_written = locks.written_by(node, store_failures)
        if node.relation and is_written and not is_own(node.relation.schema, schema):
            raise BadInput(
                f"{node.id} would be built in {node.relation.schema}, outside --schema {schema}. "
                "Give it `schema` in place of `target_schema`, or exclude it."
            )
