"""The nodes that dbt is to run: checked and locked before it starts, and reported as it goes."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

import redshift_connector
from dbt.artifacts.schemas.results import TestStatus
from dbt.artifacts.schemas.run import RunResult
from dbt.task.run import MicrobatchBatchRunner

from weirline.dbt.command import BUILDS
from weirline.dbt.job import Job
from weirline.dbt.results import UNCHANGED, Node
from weirline.dbt.worker import locks, report, selection
from weirline.dbt.worker.observer import Observer
from weirline.dbt.worker.patches import parse_cache
from weirline.dbt.worker.patches.sessions import Sessions
from weirline.dbt.worker.retry import Retry
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.warehouse import advice
from weirline.warm import messages

WRITES = {*BUILDS, "test", "clone"}  # a test may store its failures
_TABLES = {"table", "incremental", "snapshot", "seed"}


class Tracker:
    """`patches.tracking` has dbt call `select`, `begin`, `start`, `build` and `finish`."""

    def __init__(
        self,
        job: Job,
        held: locks.Locks,
        sessions: Sessions,
        retry: Retry | None,
        observers: Sequence[Observer],
    ) -> None:
        self.failure: BaseException | None = None  # ours, which dbt would hide or hang on
        self.failed = False
        self._job, self._locks, self._sessions = job, held, sessions
        self._retry, self._observers = retry, observers
        self._exact = set(job.command.nodes)
        self._gates = set(job.gates) - self._exact if self._exact else set()
        self._standing: set[str] = set()  # gates whose earlier pass still holds
        self._task: Any = None
        self._started: dict[str, float] = {}
        self._ended: set[str] = set()
        self._errors: dict[str, str] = {}
        self._batch_sql: dict[str, str] = {}
        self._table_rows: dict[str, int] = {}
        self._writes = self._over = False

    def close(self, _: object, error: BaseException | None, __: object) -> None:
        self._over = True
        for observer in self._observers if self._task else ():
            observer.ended(self._task, error)

    def overhear(self, event: Any) -> None:
        """The error of a microbatch model's batch is in an event, and not in its result."""
        if event.info.name == "GenericExceptionOnRun":
            self._errors.setdefault(event.data.unique_id, event.data.exc)

    def select(self, select: Callable[..., Any], selector: Any, *rest: Any, **named: Any) -> Any:
        if not self._exact:
            return select(selector, *rest, **named)
        return selector.filter_selection((self._exact | self._gates) & set(selector.graph.nodes()))

    def begin(self, initialize: Callable[[Any], None], task: Any) -> None:
        try:
            self._begin(initialize, task)
        except WeirlineError as error:
            self.failure = error
            raise

    def _begin(self, initialize: Callable[[Any], None], task: Any) -> None:
        self._task, self._writes = task, task.args.which in WRITES
        for observer in self._observers:
            observer.before_selection(task)
        if self._gates:
            own = filter(None, map(task.manifest.nodes.get, self._exact))
            read = {node.unique_id for node in locks.inputs(task, own)}
            tests = filter(None, map(task.manifest.nodes.get, self._gates))
            self._gates = {t.unique_id for t in tests if read.intersection(t.depends_on_nodes)}
        initialize(task)
        nodes = {node.unique_id: node for node in task._flattened_nodes}
        for model, tests in getattr(task, "model_to_unit_test_map", {}).items():
            if model in nodes:
                nodes |= {test: task.manifest.unit_tests[test] for test in tests}
        problem = self._job.part and selection.undrawn(task, self._exact, self._job.part)
        if problem := problem or selection.problem(task, self._exact, set(nodes)):
            raise BadInput(problem)
        nodes = {id: node for id, node in nodes.items() if _counts(node)}
        messages.send("planned", [id for id in nodes if id not in self._gates])
        if self._writes:
            credentials = task.config.credentials
            self._locks.take(task, nodes, lambda note: self._sessions.end_those(note, credentials))
        for id in self._gates.intersection(nodes):
            tables = (n for n in locks.inputs(task, [nodes[id]]) if n.resource_type != "source")
            if not self._locks.rewritten(tables):
                self._standing.add(id)
        if self._retry:
            asked = {id: node for id, node in nodes.items() if id not in self._gates}
            self._retry.plan(task, asked, self._locks)
        for observer in self._observers:
            observer.planned(task, nodes, parse_cache.identity)

    def start(self, call: Callable[..., Any], task: Any, runner: Any, *rest: Any) -> Any:
        if self._over:
            threading.Event().wait()
        node = runner.node
        if isinstance(runner, MicrobatchBatchRunner):
            failed_before = node.unique_id in self._errors
            result = call(task, runner, *rest)
            if node.compiled_code and not failed_before:
                self._batch_sql[node.unique_id] = node.compiled_code
            return result
        if runner.skip or not _counts(node):
            return call(task, runner, *rest)
        if result := self._instead(node):
            return result
        self._started[node.unique_id] = now = time.time()
        thread = threading.current_thread().name
        report.node(running := Node(node.unique_id, "running", started=now, thread=thread))
        for observer in self._observers:
            observer.node_started(running)
        return call(task, runner, *rest)

    def _instead(self, node: Any) -> Any:
        if node.unique_id in self._standing:
            return RunResult.from_node(node, TestStatus.Pass, None)
        try:
            for source in filter(None, (self._retry, *self._observers)):
                if result := source.instead(node):
                    return result
        except Exception as error:
            self.failure = error
        return None

    def build(self, build: Callable[..., Any], runner: Any, node: Any, manifest: Any) -> Any:
        """Count a table's rows while its session is open, and its lock held."""
        result = build(runner, node, manifest)
        kind = getattr(node.config, "materialized", None)
        batch = isinstance(runner, MicrobatchBatchRunner)
        built = result.status == "success" and result.message != UNCHANGED
        if self._writes and kind in _TABLES and built and not batch:
            rows = _rows(result)
            if rows is None or kind not in ("table", "seed") or node.config.post_hook:
                # A hook may have dropped it.
                with suppress(redshift_connector.Error, OSError):
                    handle = runner.adapter.acquire_connection(node.unique_id).handle
                    with handle.cursor() as cursor:
                        cursor.execute(f"select count(*) from {node.relation_name}")
                        self._table_rows[node.unique_id] = cursor.fetchone()[0]
            else:
                self._table_rows[node.unique_id] = rows
        return result

    def finish(self, handle: Callable[[Any, Any], None], task: Any, result: Any) -> None:
        try:
            self.record(result)
        except Exception as error:
            self.failure = error
        handle(task, result)

    def record(self, result: Any) -> None:
        """Report one of dbt's results, unless that has been done."""
        node = getattr(result, "node", None)
        id = node.unique_id if node else result.unique_id
        if id in self._ended or self._over:
            return
        self._ended.add(id)
        state = self._state(id, node, result)
        if self._retry and node and id not in self._gates:
            state = self._retry.as_before(state)
            self._retry.ended(result, state)
        if id not in self._standing and (not node or _counts(node)):
            self.failed |= not state.passed
            for observer in self._observers:
                state = observer.amended(state)
            report.node(state)
            for observer in self._observers:
                observer.node_ended(state)
        self._locks.ended(id)

    def _state(self, id: str, node: Any, result: Any) -> Node:
        task = self._task
        built = (
            task and self._writes and node and node.resource_type in ("model", "seed", "snapshot")
        )
        children = task.graph.graph.successors(id) if built else ()
        timed = [each.started_at for each in result.timing if each.started_at]
        sql = self._batch_sql.get(id) or getattr(node, "compiled_code", None)
        own = not node or not task or node.package_name == task.config.project_name
        message = report.tidy(_message(result, self._errors.get(id, "")))[: report.LONGEST]
        if result.status in ("error", "runtime error") and _as_airflow(self._job):
            message += advice.on_denial(message, (node.schema, node.alias) if built else ())
        return Node(
            id,
            str(result.status),
            message,
            round(result.execution_time, 3),
            _rows(result),
            f"{node.database}.{node.schema}.{node.alias}" if built else None,
            package=None if own else node.package_name,
            tests=sorted(child for child in children if child.startswith("test.")),
            parents=getattr(node, "depends_on_nodes", ()),
            sql=sql and report.scrub(sql),
            thread=result.thread_id,
            started=self._started.get(
                id, timed[0].replace(tzinfo=UTC).timestamp() if timed else None
            ),
            table_rows=self._table_rows.get(id),
        )


def _as_airflow(job: Job) -> bool:
    """Whether it logs in as the user whom the stack's settings give grants to."""
    profile = job.profile
    if profile.folder is not None or profile.warehouse or "host" in profile.settings:
        return False
    return not job.writable or Deployment.current().env == "local"


def _counts(node: Any) -> bool:
    return not node.is_ephemeral_model and node.resource_type != "exposure"


def _rows(result: Any) -> int | None:
    rows = (result.adapter_response or {}).get("rows_affected")
    return rows if isinstance(rows, int) and rows >= 0 else None


def _message(result: Any, error: str) -> str:
    if not result.message and getattr(result, "max_loaded_at", None):
        return f"Its newest row is from {result.max_loaded_at:%Y-%m-%d %H:%M:%S %Z}."
    message = str(result.message or "")
    return message if error in message else f"{message}: {error}"
