"""Every use of what Airflow does not promise to keep, behind a check of its version.

The rest of weirline keeps to Airflow's public interface, and tests/airflow/test_internals.py holds
it to that. On a version that is not tested, nothing here touches Airflow's internals:

- What only saves time, or mends the screens, is marked `@_skipped_if_untested` and does nothing.
- What gives an answer is marked `@_refused_if_untested`. Its callers ask `is_tested` first, and
  take a public way.

Every Airflow process loads this file, so each function imports what it needs when it is called.
"""

import copy
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import airflow
import airflow.sdk

# The minor versions that the tests run. The task SDK is a package of its own.
TESTED_AIRFLOW, TESTED_SDK = "3.3", "1.3"
KEPT_DAGS = 4  # in the triggerer
EVENTS_PAGE = 50

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Place = tuple[str, int]  # of a task in a run: its id and its map index


def is_tested() -> bool:
    core, sdk = airflow.__version__, airflow.sdk.__version__
    return core.startswith(f"{TESTED_AIRFLOW}.") and sdk.startswith(f"{TESTED_SDK}.")


def _skipped_if_untested(use: Callable[Arguments, None]) -> Callable[Arguments, None]:
    @wraps(use)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if is_tested():
            use(*args, **kwargs)

    return checked


def _refused_if_untested(use: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    @wraps(use)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        if not is_tested():
            from weirline.errors import BadInput

            raise BadInput(
                f"weirline needs Airflow {TESTED_AIRFLOW} with its task SDK {TESTED_SDK} for this, "
                f"and has found {airflow.__version__} with {airflow.sdk.__version__}."
            )
        return use(*args, **kwargs)

    return checked


# Secrets


class Masker:
    """Airflow's own knowledge of secrets, in this process."""

    @_refused_if_untested
    def __init__(self) -> None:
        from airflow.sdk._shared.secrets_masker.secrets_masker import (
            SECRETS_TO_SKIP_MASKING,
            _secrets_masker,
        )

        self._masker: Any = _secrets_masker()
        self._never_masked = SECRETS_TO_SKIP_MASKING
        self.deepest: int = self._masker.MAX_RECURSION_DEPTH  # below it, Airflow searches no text

    def is_sensitive(self, name: str) -> bool:
        return bool(self._masker.should_hide_value_for_key(name))

    def can_mask(self, text: str) -> bool:
        """A very short secret would be found in every line, so Airflow leaves it."""
        long_enough = len(text.strip()) >= self._masker.min_length_to_mask
        return long_enough and text.lower() not in self._never_masked

    def known_in(self, text: str) -> set[str]:
        """The secrets in `text` that Airflow knows already, such as a connection's password."""
        matches = (re.search(pattern, text) for pattern in self._masker.patterns)
        return {match[0] for match in matches if match}

    def try_longest_first(self) -> None:
        """Airflow tries secrets in any order, so one that begins another would leave its end."""
        patterns = sorted(self._masker.patterns, key=len, reverse=True)
        self._masker.replacer = re.compile("|".join(patterns))

    def redact(self, value: Any) -> Any:
        return self._masker.redact(value)


class RenderingHook:
    """A base for operators that must act before and after all of their templates are rendered.

    The public `render_template_fields` will not do, since a mapped task never calls it.
    """

    def while_rendering(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def _do_render_template_fields(self, *args: Any, **kwargs: Any) -> None:
        with self.while_rendering() if is_tested() else nullcontext():
            super()._do_render_template_fields(*args, **kwargs)  # type: ignore[misc]


# Drawing a group


@_refused_if_untested
def twin(task: Any, name: str) -> Any:
    """The same task under another name, with no edges, in a third of the constructor's time."""
    group, made = task.task_group, object.__new__(type(task))
    state = vars(made)
    for key, value in vars(task).items():
        state[key] = value.copy() if type(value) in (dict, list, set) else value
    state.update(upstream_task_ids=set(), downstream_task_ids=set(), task_group=None)
    made.params, made.task_id = copy.copy(task.params), group.child_id(name)
    group.add(made)
    task.dag.add_task(made)
    return made


@_refused_if_untested
def draw_edges(upstream: Iterable[Any], task: Any) -> None:
    """Like `set_upstream` for tasks of one group, without its checks."""
    for other in upstream:
        other.downstream_task_ids.add(task.task_id)
        task.upstream_task_ids.add(other.task_id)


@_refused_if_untested
def take_no_pool_slot(task: Any) -> None:
    """The constructor refuses 0, but the scheduler honours it."""
    task.pool_slots = 0


# Running a group's tasks


@_refused_if_untested
def created_at(ti: Any) -> float:
    """Airflow gives a task a new UUIDv7 when it is cleared, and such an id begins with the time."""
    return float(ti.id.int >> 80) / 1000


@_refused_if_untested
def in_dag_test() -> bool:
    """Whether this task runs under `airflow dags test`."""
    from airflow.sdk.execution_time import supervisor, task_runner

    comms = getattr(task_runner, "SUPERVISOR_COMMS", None)
    return isinstance(comms, supervisor.InProcessSupervisorComms)


@_refused_if_untested
def has_work_at_end(task: Any, state: str) -> bool:
    """Whether a task, in the form that the triggerer has, calls or emits anything in that state."""
    if state == "success":
        return bool(task.has_on_success_callback or task.has_on_execute_callback or task.outlets)
    return bool(task.has_on_failure_callback or (task.email and task.email_on_failure))


@_refused_if_untested
def asset_event_extras(asset: Any, since: datetime) -> Iterator[dict[str, Any]]:
    """In a task. The public `inlet_events` has only assets that the DAG file has named."""
    from airflow.sdk.execution_time.context import InletEventsAccessor

    while True:
        events = (
            InletEventsAccessor(asset.name, asset.uri).after(since.isoformat()).limit(EVENTS_PAGE)
        )
        yield from (event.extra or {} for event in events)
        if len(events) < EVENTS_PAGE:
            return
        since = events[-1].timestamp + timedelta(microseconds=1)


# Airflow's database

_READ = ("id", "task_id", "map_index", "operator", "try_number")
_WRITTEN = ("state", "start_date", "end_date", "duration")


@dataclass
class TaskRow:
    """A copy of a task's row in Airflow's database."""

    id: Any
    task_id: str
    map_index: int
    operator: str | None
    try_number: int
    state: str | None
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    xcoms: dict[str, Any] = field(default_factory=dict)  # those that were asked for
    note: str | None = None  # to be written

    def written(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _WRITTEN}


def _rows(database: Any, xcom_keys: Collection[str], *, lock: bool, **where: Any) -> list[TaskRow]:
    """With `lock`, a row that is being cleared or marked is left out."""
    from airflow.models.taskinstance import TaskInstance
    from airflow.models.xcom import XComModel
    from sqlalchemy import select

    tasks: Any = TaskInstance.__table__
    wanted = select(*(tasks.c[name] for name in (*_READ, *_WRITTEN))).filter_by(**where)
    found = database.execute(wanted.with_for_update(skip_locked=True) if lock else wanted)
    rows = {(row["task_id"], row["map_index"]): TaskRow(**row) for row in found.mappings()}
    if xcom_keys:
        xcoms = select(XComModel.task_id, XComModel.map_index, XComModel.key, XComModel.value)
        xcoms = xcoms.filter_by(**where).where(XComModel.key.in_(xcom_keys))
        for id, index, key, value in database.execute(xcoms).all():
            if (id, index) in rows:
                rows[id, index].xcoms[key] = value
    return list(rows.values())


def _write(database: Any, rows: list[TaskRow], before: list[dict[str, Any]]) -> None:
    from airflow.models.taskinstance import TaskInstance, TaskInstanceNote
    from sqlalchemy import bindparam, insert, select, update

    tasks: Any = TaskInstance.__table__
    notes: Any = TaskInstanceNote.__table__
    for row in rows:
        # A note that a person has written stays.
        if row.note and not database.scalar(select(notes.c.ti_id).filter_by(ti_id=row.id)):
            database.execute(insert(notes).values(ti_id=row.id, content=row.note))
    changed = (row for row, old in zip(rows, before, strict=True) if row.written() != old)
    if values := [{"ti": row.id} | row.written() for row in changed]:
        database.execute(update(tasks).where(tasks.c.id == bindparam("ti")), values)


def _drawn(run: Any) -> list[Any]:
    """The tasks of a run's DAG. Only the scheduler has always read those already."""
    from airflow.models.dagbag import DBDagBag
    from sqlalchemy.orm import object_session

    if not run.dag and (session := object_session(run)):
        run.dag = DBDagBag().get_dag_for_run(run, session=session)
    return list(run.dag.tasks) if run.dag else []


def _place(ti: Any) -> dict[str, Any]:
    return {name: getattr(ti, name) for name in ("dag_id", "run_id", "task_id", "map_index")}


@_skipped_if_untested
def forget_end_when_deferred(operators: Collection[str]) -> None:
    """In the scheduler. A task that starts in the triggerer keeps the end of its last try."""
    from airflow.models.taskinstance import TaskInstance

    defer = TaskInstance.defer_task

    @wraps(defer)
    def defer_afresh(ti: Any, **arguments: Any) -> bool:
        if (deferred := defer(ti, **arguments)) and ti.operator in operators:
            ti.end_date = ti.duration = None
        return deferred

    TaskInstance.defer_task = defer_afresh  # type: ignore[method-assign,assignment]


@_skipped_if_untested
def correct_ends_of_triggers(
    operators: Collection[str], xcom_key: str, correct: Callable[[TaskRow], None]
) -> None:
    """In the triggerer. A task whose trigger ends it with that XCom ends as `correct` has it.

    Airflow would commit its own state first, and a page that has shown an end never asks again.
    """
    from airflow.models import trigger
    from airflow.models.xcom import XComModel
    from airflow.utils.state import TaskInstanceState

    submit = trigger.handle_event_submit

    def submit_corrected(event: Any, *, task_instance: Any, session: Any) -> None:
        xcoms, ti = getattr(event, "xcoms", None) or {}, task_instance
        if xcom_key not in xcoms or ti.operator not in operators:
            return submit(event, task_instance=ti, session=session)
        row = TaskRow(**{name: getattr(ti, name) for name in (*_READ, *_WRITTEN)}, xcoms=xcoms)
        row.state = event.task_instance_state.value
        correct(row)
        changed = {"task_instance_state": TaskInstanceState(row.state), "xcoms": None}
        submit(event.model_copy(update=changed), task_instance=ti, session=session)
        XComModel.set(xcom_key, xcoms[xcom_key], **_place(ti), serialize=False, session=session)
        ti.start_date, ti.end_date, ti.duration = row.start_date, row.end_date, row.duration
        return None

    trigger.handle_event_submit = submit_corrected  # type: ignore[assignment]


@_skipped_if_untested
def correct_ends_on_workers(
    operators: Collection[str], xcom_key: str, correct: Callable[[TaskRow], None]
) -> None:
    """In the web server. A task that a worker ends has its row stored as `correct` has it."""

    def corrected(ti: Any, state: str, session: Any) -> dict[str, Any]:
        (row,) = _rows(session, [xcom_key], lock=False, **_place(ti))
        row.state = state
        correct(row)
        return row.written()

    _when_worker_ends_task(operators, corrected)


@_skipped_if_untested
def rewrite_when_task_fails(
    operators: Collection[str], other: str, correct: Callable[[str, TaskRow], None]
) -> None:
    """In the web server. `correct` gets the task's id, and each row of the `other` operator."""

    def rewrite(ti: Any, state: str, session: Any) -> dict[str, Any]:
        if state == "failed":
            run = {"dag_id": ti.dag_id, "run_id": ti.run_id, "map_index": ti.map_index}
            rows = _rows(session, (), lock=False, operator=other, **run)
            before = [row.written() for row in rows]
            for row in rows:
                correct(ti.task_id, row)
            _write(session.connection(), rows, before)
        return {}

    _when_worker_ends_task(operators, rewrite)


def _when_worker_ends_task(
    operators: Collection[str], call: Callable[[Any, str, Any], dict[str, Any]]
) -> None:
    """`call` runs in the transaction that ends the task, and gives further values for its row."""
    from airflow.api_fastapi.execution_api.routes import task_instances as routes
    from airflow.models.taskinstance import TaskInstance

    make_update = routes._create_ti_state_update_query_and_update_state

    def make_and_call(*, task_instance_id: Any, session: Any, **others: Any) -> Any:
        update, state, calls = make_update(
            task_instance_id=task_instance_id, session=session, **others
        )
        ti = session.get(TaskInstance, task_instance_id)
        has_ended = ti and ti.operator in operators and state in ("success", "failed", "skipped")
        if has_ended and (values := call(ti, state.value, session)):
            update = update.values(values)
        return update, state, calls

    routes._create_ti_state_update_query_and_update_state = make_and_call


@_skipped_if_untested
def rewrite_tasks(
    run: Any,
    last_task_type: str,
    xcom_keys: Collection[str],
    correct: Callable[[Any, dict[str, TaskRow]], None],
) -> None:
    """Store what `correct` changes in the states and times of a run's task groups.

    `correct` is called for each copy of each group that has a task of `last_task_type`, with the
    group and its rows by task id. This runs in the transaction that ends the run, but apart from
    its objects.
    """
    from sqlalchemy.orm import object_session

    groups = [task.task_group for task in _drawn(run) if task.task_type == last_task_type]
    if not groups or not (session := object_session(run)):
        return
    session.flush()
    with (database := session.connection()).begin_nested():
        rows = _rows(database, xcom_keys, lock=True, dag_id=run.dag_id, run_id=run.run_id)
        before = [row.written() for row in rows]
        for group in groups:
            own = [row for row in rows if row.task_id in group.children]
            for index in {row.map_index for row in own}:
                correct(group, {row.task_id: row for row in own if row.map_index == index})
        _write(database, rows, before)


@_refused_if_untested
def tasks_of(run: Any) -> list[tuple[TaskRow, Collection[str]]]:
    """Each task of a run, as its transaction has it, with the ids of those that it waits for."""
    from sqlalchemy.orm import object_session

    if not (session := object_session(run)):
        return []
    session.flush()
    rows = _rows(session.connection(), (), lock=False, dag_id=run.dag_id, run_id=run.run_id)
    upstream = {task.task_id: task.upstream_task_ids for task in _drawn(run)}
    return [(row, upstream.get(row.task_id, ())) for row in rows]


@_refused_if_untested
def with_run(dag_id: str, run_id: str, look: Callable[[Any], Answer]) -> Answer | None:
    """In the web server: what `look` makes of a run, or None if Airflow has no such run."""
    from airflow.models.dagrun import DagRun
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session(scoped=False) as session:
        if run := session.scalar(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id)):
            return look(run)
    return None


@_skipped_if_untested
def when_run_is_queued(call: Callable[[Any], None]) -> None:
    """No listener hears that a run was made or cleared, and it may then wait for long."""
    from airflow.models.dagrun import DagRun
    from sqlalchemy import event, inspect

    def written(_: object, __: object, run: Any) -> None:
        if run.state == "queued" and inspect(run).attrs["_state"].history.has_changes():
            call(run)

    event.listen(DagRun, "after_insert", written)
    event.listen(DagRun, "after_update", written)


@_skipped_if_untested
def before_commit(run: Any, call: Callable[[Any], None]) -> None:
    """Call this with the run once, when its transaction has made all of its changes."""
    from sqlalchemy import event
    from sqlalchemy.orm import object_session

    if (session := object_session(run)) and (run.id, call) not in session.info:
        session.info[run.id, call] = True
        event.listen(session, "before_commit", lambda _: call(run), once=True)


@_skipped_if_untested
def delete_xcom(ti: Any, operator: str, key: str) -> None:
    """In the web server's transaction that changes `ti`, if the task is of that operator."""
    from airflow.models.xcom import XComModel
    from sqlalchemy import delete
    from sqlalchemy.orm import object_session

    if ti.operator == operator and (session := object_session(ti)):
        session.execute(delete(XComModel).filter_by(key=key, **_place(ti)))


@_refused_if_untested
def failed_tasks(
    dag_id: str, run_id: str, keys: Collection[str]
) -> list[tuple[Place, str | None, dict[str, Any]]]:
    """Each failed task of a run, first to last, with its operator and its XComs of those keys."""
    from airflow.models.taskinstance import TaskInstance
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    where = {"dag_id": dag_id, "run_id": run_id}
    xcoms: dict[Place, dict[str, Any]] = {}
    with create_session(scoped=False) as session:
        tasks = session.execute(
            select(TaskInstance.task_id, TaskInstance.map_index, TaskInstance.operator)
            .filter_by(state="failed", **where)
            .order_by(TaskInstance.end_date)
        ).all()
        wanted = select(XComModel).filter_by(**where).where(XComModel.key.in_(keys))
        for xcom in session.scalars(wanted):
            xcoms.setdefault((xcom.task_id, xcom.map_index), {})[xcom.key] = xcom.value
    return [((id, index), operator, xcoms.get((id, index), {})) for id, index, operator in tasks]


# The plugin


@_refused_if_untested
def is_loaded_for_tasks(plugin: Any) -> bool:
    """Airflow's core and its task SDK each load a plugin, and each keep their own listeners."""
    return type(plugin.source).__module__.startswith("airflow.sdk.")


@_skipped_if_untested
def drop_listener_in_forks(listener: object) -> None:
    def drop() -> None:
        from airflow.listeners.listener import get_listener_manager

        manager = get_listener_manager().pm
        if manager.is_registered(listener):
            manager.unregister(listener)

    os.register_at_fork(after_in_child=drop)


@_refused_if_untested
def login_check() -> Callable[..., Any]:
    """A FastAPI dependency that admits whoever may open Airflow's UI."""
    from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
    from airflow.api_fastapi.core_api.security import requires_access_view

    return requires_access_view(AccessView.WEBSITE)


@_refused_if_untested
def current_user() -> Callable[..., Any]:
    """A FastAPI dependency that gives the user who is logged in."""
    from airflow.api_fastapi.core_api.security import get_user

    return get_user


@_refused_if_untested
def check_may_read_logs(dag_id: str, request: Any, user: Any) -> None:
    """Raise FastAPI's error 403 unless the user may."""
    from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
    from airflow.api_fastapi.core_api.security import requires_access_dag

    requires_access_dag("GET", DagAccessEntity.TASK_LOGS, dag_id)(request, user)


# The triggerer


@_skipped_if_untested
def build_api_at_boot(is_wanted: Callable[[], bool]) -> None:
    """The triggerer takes seconds, and 130 MB, to build its tasks' API when first asked."""
    from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor

    run = TriggerRunnerSupervisor.run

    def ask_then_run(supervisor: Any) -> None:
        with suppress(Exception):  # nothing is published yet, or a trigger will meet it too
            if is_wanted():
                supervisor.client.get("health")
        run(supervisor)

    TriggerRunnerSupervisor.run = ask_then_run  # type: ignore[method-assign,assignment]


@_skipped_if_untested
def share_dags() -> None:
    """The triggerer builds the whole DAG twice for each trigger. This has it build each once."""
    from airflow.serialization.serialized_objects import DagSerialization

    from_dict = DagSerialization.from_dict

    @lru_cache(KEPT_DAGS)
    def from_text(text: str) -> Any:
        return from_dict(json.loads(text))

    def shared(serialized_obj: Any) -> Any:
        return from_text(json.dumps(serialized_obj))

    DagSerialization.from_dict = staticmethod(shared)  # type: ignore[method-assign]


# Checking DAG files before a release


@_refused_if_untested
def import_dag_folder(folder: Path) -> tuple[list[Any], list[Any], dict[str, str]]:
    """The DAGs of a folder, every task that its files made, and the error of each broken file."""
    from unittest.mock import patch

    from airflow.dag_processing.dagbag import BundleDagBag
    from airflow.serialization.serialized_objects import DagSerialization

    kind = airflow.sdk.DAG
    with patch.object(kind, "add_task", autospec=True, side_effect=kind.add_task) as added:
        bag = BundleDagBag(dag_folder=folder, bundle_path=folder)
    errors = dict(bag.import_errors)
    for dag in bag.dags.values():
        try:
            DagSerialization.to_dict(dag)
        except Exception as error:
            errors[str(dag.relative_fileloc)] = f"{error} {error.__cause__ or ''}"
    return list(bag.dags.values()), [call.args[1] for call in added.call_args_list], errors


@_refused_if_untested
def has_pre_execute(task: Any) -> bool:
    """`run_if` and `skip_if` give a task one too."""
    return bool(getattr(task, "_pre_execute_hook", None))


@_refused_if_untested
def mapped_parts(task: Any) -> tuple[object, dict[str, Any], object]:
    """A mapped task's operator class, what `partial` was given, and what it is expanded over."""
    return task.operator_class, task.partial_kwargs, task.expand_input.value
