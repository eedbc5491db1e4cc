"""Locks on relations, so that no job, on any worker, builds one that another builds or reads.

A job takes all that it needs at once, and gives each back when no node that is left needs it. So
a table stays as its tests saw it until the last model has read it. The warehouse is not involved:
a job that waits does not keep Serverless awake.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from weirline.aws.lease import Lease
from weirline.dbt.job import Job
from weirline.dbt.worker import report
from weirline.dbt.worker.fingerprints import digest

KEY = "locks/dbt.json"


def lease(bucket: str, job: Job) -> Lease:
    if not (attempt := job.attempt):
        return Lease(bucket, KEY, "dbt", id=job.id)
    who = f"{attempt.dag_id}.{attempt.task_id} ({attempt.run_id})"
    run = digest(attempt.dag_id, attempt.run_id)[:16]
    return Lease(bucket, KEY, who, id=job.id, group=run)


class Locks:
    """With no lease, as where there is no bucket, this locks nothing."""

    def __init__(self, lease: Lease | None) -> None:
        self._lease = lease
        self._task: Any = None
        self._left: dict[str, Any] = {}
        self._kept = 0  # how many nodes were left when the names were last worked out
        self._changing = threading.Lock()

    def take(self, task: Any, nodes: Mapping[str, Any], recover: Callable[[Any], None]) -> None:
        """Wait for all. `recover` gets the note of each dead job whose locks are taken over."""
        if self._lease and nodes:
            self._lease.take(
                *names(task, nodes.values()),
                on_wait=lambda name, who: report.say(
                    f"Waiting for {name}, which {who} has locked."
                ),
                recover=recover,
            )
            with self._changing:
                self._task, self._left, self._kept = task, dict(nodes), len(nodes)

    def rewritten(self, nodes: Iterable[Any]) -> set[str]:
        """Those whose relations another run may have written since this DAG run did."""
        if not self._lease:
            return set()
        safe = self._lease.undisturbed
        return {node.unique_id for node in nodes if (name := _name(node)) and name not in safe}

    def ended(self, id: str) -> None:
        with self._changing:
            self._left.pop(id, None)

    def tend(self) -> None:
        """Let go of what is no longer needed, and raise if the lease is running out."""
        if self._lease:
            self._lease.check()
            with self._changing:
                left = list(self._left.values())
                changed, self._kept = len(left) != self._kept, len(left)
            if changed:
                self._lease.keep(*names(self._task, left))


def names(task: Any, nodes: Iterable[Any]) -> tuple[set[str], set[str]]:
    """The relations that `nodes` write, and the others that they read.

    Replacing a relation drops the views that are bound to it. Redshift fails one of two
    transactions that drop the same view, and dbt-redshift prevents that between its threads only.
    """
    nodes = list(nodes)
    written = [node for node in nodes if _name(node) and node.resource_type != "source"]

    def dropped_with(node: Any) -> Iterable[Any]:
        children = map(task.manifest.nodes.get, task.graph.graph.successors(node.unique_id))
        return (
            c for c in children if c and _stores_nothing(c) and c.config.get("bind") is not False
        )

    write = {_name(node) for node in _reach(written, dropped_with)} - {""}
    return write, {_name(node) for node in inputs(task, nodes)} - write - {""}


def inputs(task: Any, nodes: Iterable[Any]) -> Iterable[Any]:
    """What `nodes` select from, through views and ephemeral models."""

    def parents(node: Any) -> Iterable[Any]:
        return map(task.manifest.expect, getattr(node, "depends_on_nodes", ()))

    direct = [parent for node in nodes for parent in parents(node)]
    return _reach(direct, lambda node: parents(node) if _stores_nothing(node) else ())


def _reach(start: list[Any], step: Callable[[Any], Iterable[Any]]) -> Iterable[Any]:
    found = {node.unique_id: node for node in start}
    stack = list(found.values())
    while stack:
        for node in step(stack.pop()):
            if node.unique_id not in found:
                found[node.unique_id] = node
                stack.append(node)
    return found.values()


def _stores_nothing(node: Any) -> bool:
    kind = node.config.materialized if node.resource_type == "model" else ""
    return kind == "ephemeral" or "view" in kind


def _name(node: Any) -> str:
    """A test has a relation only if it stores its failures."""
    if node.resource_type == "source":
        return f"{node.database}.{node.schema}.{node.identifier}".lower()
    if getattr(node, "is_relational", False) and not node.is_ephemeral_model:
        return f"{node.database}.{node.schema}.{node.alias}".lower()
    return ""
