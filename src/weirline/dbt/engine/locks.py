"""Locks on relations, so that no job, on any worker, builds one that another builds or reads.

A job takes all that it needs at once, and gives each back when no node that is left needs it. So
a table stays as its tests saw it until the last model has read it. The warehouse is not involved:
a job that waits does not keep Serverless awake.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from weirline.aws.lease import Lease
from weirline.dbt.engine import report
from weirline.dbt.engine.observer import Observer
from weirline.dbt.job import Job
from weirline.dbt.plan import locks
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import Project
from weirline.dbt.results import Node

KEY = "locks/dbt.json"
# Seconds between two reckonings of what is still needed. Each walks all the nodes that are left,
# and counts only from the lease's next renewal.
RECKON = 1


def lease(bucket: str, job: Job) -> Lease:
    if not (attempt := job.attempt):
        return Lease(bucket, KEY, "dbt", id=job.id)
    who = f"{attempt.dag_id}.{attempt.task_id} ({attempt.run_id})"
    # Another task of the same DAG run may build the same tables with other vars.
    task = job.group.id or job.group.drives or attempt.task_id
    work = digest(attempt.dag_id, attempt.run_id, task, attempt.map_index)[:16]
    return Lease(bucket, KEY, who, id=job.id, group=work)


class Locks(Observer):
    """With no lease, as where there is no bucket, this locks nothing."""

    def __init__(self, lease: Lease | None, project: Project, store_failures: bool) -> None:
        self._lease, self._project, self._store_failures = lease, project, store_failures
        self._left: set[str] = set()
        self._kept = 0  # how many nodes were left when the names were last worked out
        self._reckoned = 0.0  # and when that was
        self._changing = threading.Lock()

    def take(self, nodes: Collection[str], recover: Callable[[Any], None]) -> None:
        """Wait for all. `recover` gets the note of each dead job whose locks are taken over."""
        if self._lease and nodes:
            self._lease.take(
                *locks.needed(self._project, nodes, self._store_failures),
                on_wait=lambda name, who: report.say(
                    f"Waiting for {name}, which {who} has locked."
                ),
                recover=recover,
            )
            self._left, self._kept = set(nodes), len(nodes)

    def rewritten(self, nodes: Iterable[str]) -> set[str]:
        """Those whose relations another may have written since this task, or its group, did."""
        if not self._lease:
            return set()
        names = {id: locks.written_by(self._project[id], self._store_failures) for id in nodes}
        return {id for id, name in names.items() if name and name not in self._lease.undisturbed}

    def node_ended(self, node: Node) -> None:
        # The query of a node that has failed may still be running.
        if node.passed or node.status == "skipped":
            with self._changing:
                self._left.discard(node.id)

    def tend(self) -> None:
        """Let go of what is no longer needed, and raise if the lease is running out."""
        if self._lease:
            self._lease.check()
            with self._changing:
                left = set(self._left)
            if len(left) != self._kept and time.monotonic() - self._reckoned >= RECKON:
                self._kept, self._reckoned = len(left), time.monotonic()
                self._lease.keep(*locks.needed(self._project, left, self._store_failures))
