"""What a retry carries over, so that a task's tries leave what one clean run would.

A node that passed is not run again while nothing that it was built from has changed. Otherwise it
is, unless it appends: running that twice doubles its rows, so it is carried over or it fails.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import redshift_connector
from dbt.artifacts.schemas.results import RunStatus, TestStatus
from dbt.artifacts.schemas.run import RunResult
from dbt_common.exceptions import DbtRuntimeError

from weirline.dbt.job import Job
from weirline.dbt.results import Node
from weirline.dbt.worker import fingerprints, report, saved_progress
from weirline.dbt.worker.batches import Batches
from weirline.dbt.worker.hooks import END, START, Hooks, writes
from weirline.dbt.worker.locks import Locks
from weirline.warehouse.sql import first_word

_ASKED = "asked"  # the entry that is no node's
_REPLACES = {"table", "view", "materialized_view", "ephemeral"}
_KEPT = ("status", "seconds", "rows", "table_rows", "started", "thread")
_PLACE = ("database", "schema", "alias", "relation_name")
_CLEAR = "Check its table, then clear the task to run it again."
_HALF_DONE = (
    "An earlier try may have committed this model's rows before it failed, and running it again "
    f"would append them twice. {_CLEAR}"
)
_OUT_OF_DATE = (
    "An earlier try appended this model's rows. Its code, its inputs or a start hook's work have "
    f"changed since, so they can neither be kept nor appended again. {_CLEAR}"
)
_UNKNOWN = (
    "An earlier try ran on another worker, and with no bucket nothing tells what it wrote to this "
    f"incremental model. {_CLEAR}"
)


class Retry:
    def __init__(
        self, bucket: str | None, job: Job, release: str | None, record: saved_progress.Progress
    ) -> None:
        self._job, self._release, self._progress = job, release, record
        self.hooks, self.batches = Hooks(bucket, job, record), Batches(bucket, job)
        self.carried: dict[str, dict[str, Any]] = {}
        self._refused: dict[str, str] = {}
        self._appends: dict[str, str] = {}  # their fingerprints
        self._spoiled: set[str] = set()  # failed, or built on what failed
        self._building = threading.local()

    def plan(self, task: Any, nodes: Mapping[str, Any], locks: Locks) -> None:
        """Decide on each node and hook."""
        self._progress.load()
        earlier, job = self._progress.entries.copy(), self._job
        inputs = replace(job.command, nodes=()), job.profile, job.env_digest
        asked = fingerprints.digest(inputs, self._release or fingerprints.of_project(task))
        passed = {id for id in nodes if "status" in earlier.get(id, ())}
        changed = earlier.get(_ASKED, asked) != asked
        for id in () if changed else passed:
            # A name that is made from the clock stays what it was when its table was built.
            vars(nodes[id]).update(earlier[id]["place"])
        start, end = (_hooks(task, kind) for kind in (START, END))
        appending = [id for id, node in nodes.items() if _appends(task, node)]
        prints = fingerprints.of_nodes(task, [*appending, *start, *end], asked)
        self._appends = {id: prints[id] for id in appending}

        left = nodes.keys() - passed
        stale = set(nodes) if changed else set()
        stale |= locks.rewritten(nodes[id] for id in passed) if left else set()
        same = {id for id in prints if earlier.get(id, {}).get("fingerprint") == prints[id]}
        once = {id for id in (*start, *end) if earlier.get(id, {}).get("once")}
        # More work after the end hooks is a new run, if they may have undone the start's.
        reopened = (left or stale) and job.command.verb != "source freshness"
        undone = once & start and any(earlier[id]["removed"] for id in once & end)
        restart = not same.issuperset(start) or bool(reopened and undone)
        done = (same & (start | end)) - (end if reopened else set())
        # Until all start hooks have passed nothing is built, so one that only read may now write.
        done &= done if earlier.keys() >= start else once
        if restart and (passed or once & end):
            stale, done = set(nodes), set()
        behind = _descendants(task, left | stale)
        keep = passed - stale - behind | (set() if restart else passed & same)

        for id in appending:
            if id in earlier and id not in keep:
                self._refused[id] = earlier[id].get("refuse", _OUT_OF_DATE)
        if self._progress.lost:
            batched = [id for id, node in nodes.items() if _in_batches(node)]
            self._refused = dict.fromkeys([*appending, *batched], _UNKNOWN)
        self.carried = {id: earlier[id] for id in keep}
        self.hooks.passed = {id: id in once for id in done}
        self.hooks.fingerprints = prints
        self.batches.afresh = stale | behind
        # What is done again is forgotten first, in case this try is cut short.
        changes: dict[str, Any] = dict.fromkeys(
            (passed - keep) | (((start | end) & earlier.keys()) - done)
        )
        changes |= {id: {"refuse": reason} for id, reason in self._refused.items()}
        self._progress.note({_ASKED: asked} | changes, now=bool(changes))
        if keep:
            report.say(f"{len(keep)} passed in an earlier try, and will not run again.")

    def instead(self, node: Any) -> Any:
        """dbt's result for a node that is not to run, so that hooks see the whole run."""
        assert self._job.attempt
        if self.hooks.start_failed and self._job.attempt.will_retry:
            return RunResult.from_node(node, RunStatus.Skipped, "An on-run-start hook failed.")
        if not (entry := self.carried.get(node.unique_id)):
            return None
        kind = TestStatus if "test" in node.resource_type else RunStatus
        result = RunResult.from_node(node, kind(entry["status"]), entry["message"])
        result.execution_time, result.failures = entry["seconds"], entry["failures"]
        result.adapter_response = {} if entry["rows"] is None else {"rows_affected": entry["rows"]}
        return result

    def as_before(self, state: Node) -> Node:
        entry = self.carried.get(state.id)
        if not entry or not state.passed:
            return state
        return replace(state, earlier=True, **{name: entry[name] for name in _KEPT})

    def ended(self, result: Any, state: Node) -> None:
        # With `on_error: continue`, dbt builds on a model that has failed.
        parents = getattr(result.node, "depends_on_nodes", ())
        if not state.passed or not self._spoiled.isdisjoint(parents):
            self._spoiled.add(state.id)
        elif not state.earlier and result.node.resource_type not in ("source", "operation"):
            entry = {name: getattr(state, name) for name in _KEPT}
            entry |= {"message": state.message, "failures": result.failures}
            place = {name: getattr(result.node, name) for name in _PLACE if state.relation}
            entry |= {"fingerprint": self._appends.get(state.id), "place": place}
            with saved_progress.may_fail():
                self._progress.note({state.id: entry}, now=state.id in self._appends)

    def build(self, build: Callable[..., Any], runner: Any, node: Any, manifest: Any) -> Any:
        if reason := self._refused.get(node.unique_id):
            raise DbtRuntimeError(reason)
        self._building.node = node if node.unique_id in self._appends else None
        try:
            return build(runner, node, manifest)
        finally:
            self._building.node = None

    def execute(
        self, send: Callable[..., Any], cursor: Any, sql: str, *rest: Any, **named: Any
    ) -> Any:
        """Before rows are appended for good, leave word of it."""
        node = getattr(self._building, "node", None)
        # dbt sets the path just before it sends the model's main statement.
        if not (node and node.build_path and _commits(cursor._c, sql)):
            return send(cursor, sql, *rest, **named)
        self._progress.note({node.unique_id: {"refuse": _HALF_DONE}}, now=True)
        self._building.node = None
        try:
            return send(cursor, sql, *rest, **named)
        except redshift_connector.Error as error:
            # The warehouse refused. A session that ends, or a cut connection, leaves it unknown.
            if error.args and isinstance(error.args[0], dict) and error.args[0].get("S") == "ERROR":
                self._progress.note({node.unique_id: None})
                self._building.node = node
            raise


def _hooks(task: Any, kind: str) -> set[str]:
    if task.args.which == "freshness" and not task.args.source_freshness_run_project_hooks:
        return set()
    nodes = task.manifest.nodes.values()
    return {n.unique_id for n in nodes if n.resource_type == "operation" and kind in n.tags}


def _in_batches(node: Any) -> bool:
    return bool(node.resource_type == "model" and node.config.incremental_strategy == "microbatch")


def _appends(task: Any, node: Any) -> bool:
    if node.resource_type != "model" or node.config.materialized in _REPLACES:
        return False
    config = node.config
    if config.materialized != "incremental":
        return True  # a materialization of the project's own may
    asked = getattr(task.args, "FULL_REFRESH", False)
    if _in_batches(node) or (asked if config.full_refresh is None else config.full_refresh):
        return False
    return config.incremental_strategy == "append" or not config.unique_key


def _commits(handle: Any, sql: str) -> bool:
    if handle.in_transaction or not handle.autocommit:
        return first_word(sql) in ("commit", "end", "truncate")
    return writes(sql)


def _descendants(task: Any, ids: Iterable[str]) -> set[str]:
    found: set[str] = set()
    stack = list(ids)
    while stack:
        children = set(task.graph.graph.successors(stack.pop())) - found
        found |= children
        stack += children
    return found
