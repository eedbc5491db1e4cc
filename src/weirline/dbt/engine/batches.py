"""Keep the start of each microbatch model's window until the model has passed.

It is kept by DAG run, so a cleared task with a mended model builds that window too.
"""

from collections.abc import Collection
from datetime import UTC, datetime

from weirline.dbt.engine import report, saved_progress
from weirline.dbt.engine.folder import run_prefix
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.queries import Queries, kind_of
from weirline.dbt.job import Job
from weirline.dbt.plan import batches
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import Project, Relation, Resource
from weirline.dbt.results import Node


class Windows(Observer):
    def __init__(self, bucket: str | None, job: Job, project: Project) -> None:
        assert job.attempt
        self._bucket, self._project, self._map_index = bucket, project, job.attempt.map_index
        # This leaves out the run's start, which a clear moves.
        self._run = run_prefix(job.attempt).rsplit("/", 2)[0]
        if job.test_first:  # Batches that were held back are owed by whichever run comes next.
            self._run = "locks/held"
        self._keys: dict[str, str] = {}

    def owed(
        self, nodes: Collection[str], full_refresh: bool, queries: Queries
    ) -> dict[str, datetime]:
        """Save where each window starts, and return those that differ from dbt's own."""
        now, owed = datetime.now(UTC).replace(tzinfo=None), {}
        for node in (self._project[id] for id in nodes):
            if not node.batching or not node.relation:
                continue
            key = self._keys[node.id] = self._key(node.relation)
            grows = not node.refreshes(full_refresh) and kind_of(queries, node.relation) == "r"
            usual = batches.usual_start(node.batching, now, is_incremental=grows)
            saved = saved_progress.read(self._bucket, key)
            start = datetime.fromisoformat(saved) if saved and grows else usual
            # A first build begins at `begin`, even where dbt would now look further back.
            if start < usual or (start > usual and start == node.batching.begin):
                owed[node.id] = start
                report.say(f"{node.name} did not finish, and starts at {start} again.")
            else:
                saved_progress.write(self._bucket, key, usual.isoformat())
        return owed

    def go_back(self, node: Resource, built: datetime) -> None:
        """Its table is again as it was when it was `built`, so it owes the batches since."""
        assert node.batching
        assert node.relation
        start = batches.usual_start(node.batching, built, is_incremental=True).isoformat()
        key = self._key(node.relation)
        saved_progress.write(
            self._bucket, key, min(start, saved_progress.read(self._bucket, key) or start)
        )

    def _key(self, relation: Relation) -> str:
        return f"{self._run}/windows/{digest(relation.key, self._map_index)}.json"

    def node_ended(self, node: Node) -> None:
        if node.passed and node.id in self._keys:
            with saved_progress.may_fail():  # A clear then builds more batches than it need.
                saved_progress.delete(self._bucket, self._keys[node.id])
