"""The nodes that dbt is to run: checked and locked before it starts, and reported as it goes."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

from dbt.adapters.sql import SQLAdapter
from dbt.graph.selector import NodeSelector
from dbt.task.runnable import GraphRunnableTask
from dbt_common.exceptions import DbtDatabaseError

from weirline.dbt.command import BUILDS
from weirline.dbt.job import Job
from weirline.dbt.results import Node
from weirline.dbt.worker import report, selection
from weirline.dbt.worker.locks import Lease
from weirline.dbt.worker.patch import around
from weirline.dbt.worker.progress import Progress
from weirline.errors import BadInput

WRITES = {*BUILDS, "test", "clone"}  # a test may store its failures


class Plan:
    def __init__(self, job: Job, lease: Lease, progress: Progress) -> None:
        self.refusal: BadInput | None = None
        self.failed = False
        self._exact, self._drawn = set(job.command.nodes), job.part
        self._root = ""  # the project's own name
        self._lease, self._progress = lease, progress
        self._selected: set[str] = set()
        self._started: set[str] = set()
        self._ended: set[str] = set()
        self._needs: dict[str, set[str]] = {}  # the lock names of each node still to run
        self._errors: dict[str, str] = {}
        self._writes = self._over = False

    def __enter__(self) -> Self:
        around(NodeSelector, "get_selected")(self._select)
        around(GraphRunnableTask, "_runtime_initialize")(self._begin)
        around(GraphRunnableTask, "call_runner")(self._start)
        around(GraphRunnableTask, "_handle_result")(self._finish)
        around(SQLAdapter, "create_schema")(_create_schema)
        return self

    def __exit__(self, *_: object) -> None:
        self._over = True

    def overhear(self, event: Any) -> None:
        """The error of a microbatch model's batch is in an event, and not in its result."""
        if event.info.name == "GenericExceptionOnRun":
            self._errors.setdefault(event.data.unique_id, event.data.exc)

    def record(self, result: Any) -> None:
        """Report one of dbt's results, unless that has been done."""
        node = getattr(result, "node", None)
        name = node.unique_id if node else result.unique_id
        if name in self._ended or self._over or (node and not _counts(node)):
            return
        self._ended.add(name)
        rows = (result.adapter_response or {}).get("rows_affected")
        state = Node(
            name,
            str(result.status),
            _message(result, self._errors.get(name, "")),
            round(result.execution_time, 3),
            rows if isinstance(rows, int) and rows >= 0 else None,
            self._relation(node),
            package=self._package(node),
        )
        # Hooks run in every try, so they are never carried over.
        if state.passed and self._needs.pop(name, None) is not None:
            self._progress.passed.add(name)
        self.failed |= not state.passed
        report.node(state)

    def _select(
        self, select: Callable[..., set[str]], selector: Any, *rest: Any, **named: Any
    ) -> set[str]:
        if self._exact:
            chosen = selector.filter_selection(self._exact & set(selector.graph.nodes()))
        else:
            chosen = select(selector, *rest, **named)
        self._selected |= chosen
        left = chosen - self._progress.earlier
        # If every node has passed, a hook failed, and it needs their `results` and `schemas`.
        unfinished = any(_counts(selector.manifest.expect(name)) for name in left)
        return set(left if unfinished else chosen)

    def _begin(self, initialize: Callable[[Any], None], task: Any) -> None:
        initialize(task)
        self._root = task.config.project_name
        self._writes = task.args.which in WRITES
        nodes = {node.unique_id: node for node in task._flattened_nodes}
        for model, tests in getattr(task, "model_to_unit_test_map", {}).items():
            if model in nodes:
                nodes |= {test: task.manifest.unit_tests[test] for test in tests}
        carried = (self._selected & self._progress.earlier) - set(nodes)
        problem = self._drawn and selection.undrawn(task, self._exact, self._drawn)
        if problem := problem or selection.problem(task, self._exact, {*nodes, *carried}):
            self.refusal = BadInput(problem)
            raise self.refusal
        planned = [name for name, node in nodes.items() if _counts(node)]
        for start in range(0, len(planned), 50):
            report.send("planned", planned[start : start + 50])
        for name in sorted(carried):
            node = task.manifest.nodes.get(name)
            state = Node(name, "success", "Passed in an earlier try.", earlier=True)
            report.node(replace(state, relation=self._relation(node), package=self._package(node)))
        if carried:
            report.say(f"{len(carried)} passed in an earlier try, and will not run again.")
        if self._writes:
            self._needs = {name: set(_locks(task, nodes[name])) for name in planned}
            self._lease.take(self._needed)

    def _needed(self) -> set[str]:
        return set().union(*self._needs.copy().values())

    def _start(self, call: Callable[..., Any], task: Any, runner: Any, *rest: Any) -> Any:
        if self._over:
            threading.Event().wait()
        name = runner.node.unique_id
        # Each batch of a microbatch model comes through here too.
        if name not in self._started and _counts(runner.node) and not runner.skip:
            self._started.add(name)
            report.node(Node(name, "running"))
        return call(task, runner, *rest)

    def _finish(self, handle: Callable[[Any, Any], None], task: Any, result: Any) -> None:
        self.record(result)
        handle(task, result)

    def _relation(self, node: Any) -> str | None:
        built = self._writes and node and node.resource_type in ("model", "seed", "snapshot")
        return _name(node) if built else None

    def _package(self, node: Any) -> str | None:
        return node.package_name if node and node.package_name != self._root else None


def _create_schema(create: Callable[..., None], adapter: Any, relation: Any) -> None:
    try:
        create(adapter, relation)
    except DbtDatabaseError:  # IF NOT EXISTS fails when another job makes it at the same moment
        create(adapter, relation)


def _counts(node: Any) -> bool:
    return not node.is_ephemeral_model and node.resource_type != "exposure"


def _name(node: Any) -> str:
    return f"{node.database}.{node.schema}.{node.alias}"


def _message(result: Any, error: str) -> str:
    if not result.message and getattr(result, "max_loaded_at", None):
        return f"Its newest row is from {result.max_loaded_at:%Y-%m-%d %H:%M:%S %Z}."
    message = str(result.message or "")
    return message if error in message else f"{message}: {error}"


def _locks(task: Any, node: Any) -> Iterator[str]:
    """The node's relation, and the views that replacing it drops.

    Redshift fails one of two transactions that drop the same view by CASCADE. dbt-redshift
    prevents that between its own threads only.
    """
    if not getattr(node, "is_relational", False):
        return
    yield _name(node).lower()
    seen, parents = set(), [node.unique_id]
    while parents:
        for name in task.graph.graph.successors(parents.pop()):
            child = task.manifest.nodes.get(name)
            if name in seen or child is None or child.resource_type != "model":
                continue
            seen.add(name)
            if child.is_ephemeral_model:
                parents.append(name)
            elif "view" in child.get_materialization() and child.config.get("bind") is not False:
                parents.append(name)
                yield _name(child).lower()
