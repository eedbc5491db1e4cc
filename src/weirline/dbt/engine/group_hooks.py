"""The start hooks of a group whose tasks each run dbt.

A hook that clears a day's rows would clear them again in each task, after their model was built.
So one that changes the warehouse runs in the DAG run's first task, while the others wait.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any

from weirline.dbt.engine import locks, report, saved_progress
from weirline.dbt.engine.folder import run_prefix
from weirline.dbt.job import Job
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.hooks import PassedHook, is_undone
from weirline.dbt.plan.project import Resource


class GroupHooks:
    def __init__(self, bucket: str | None, job: Job) -> None:
        assert job.attempt
        self._bucket, self._job, self._attempt = bucket, job, job.attempt
        name = digest(job.group.id, job.attempt.map_index)
        self._key = f"{run_prefix(job.attempt)}start-hooks/{name}.json"
        self._turn = ExitStack()
        self._shared: set[str] = set()  # the hooks that the other tasks wait to hear of
        self._passed: dict[str, Any] = {}  # in the record: each hook as a dictionary

    def begin(
        self, hooks: Collection[Resource], prints: Mapping[str, str]
    ) -> dict[str, PassedHook]:
        """The hooks that other tasks have passed. If any is left, those wait until `end`."""
        record = self._turn.enter_context(self._record())
        tasks, attempt = record["tasks"], self._attempt
        cleared = tasks.setdefault(attempt.task_id, attempt.max_tries) != attempt.max_tries
        tasks[attempt.task_id] = attempt.max_tries
        # A hook that does nothing in a check of freshness may yet have work to do in a build.
        is_a_check = self._job.command.verb == "source freshness"
        self._passed = record["freshness" if is_a_check else "build"]
        wrote = {id: hook for id, hook in record["freshness"].items() if hook["wrote"]}
        saved = {} if cleared else self._passed | record["build"] | wrote
        passed = {
            id: replace(PassedHook(**hook), fingerprint=prints[id])
            for id, hook in saved.items()
            if id in prints
        }
        for id in [id for id, hook in passed.items() if is_undone(hook, record["removed"])]:
            del passed[id]
            report.say(
                f"on-run-end may undo {id.rpartition('.')[2]}, so both run in each task. "
                "Leave out per_task to run them once.",
                "warn",
            )
        # One that reads the selection may do something else in each task.
        self._shared = {hook.id for hook in hooks if "selected_resources" not in hook.words}
        if self._shared <= passed.keys():
            self._turn.close()
        return passed

    def end(self, done: Mapping[str, PassedHook], all_passed: bool) -> None:
        """Until all have passed nothing is built, so one that only read is still free to write."""
        for id in self._shared & done.keys():
            if done[id].wrote or all_passed:
                self._passed[id] = asdict(done[id])
        self._turn.close()

    def removed(self, targets: Collection[str]) -> None:
        """An end hook has changed or dropped these, which a start hook may have made."""
        with self._record() as record:
            record["removed"] = sorted({*record["removed"], *targets})

    @contextmanager
    def _record(self) -> Iterator[dict[str, Any]]:
        own = replace(self._job, id=f"{self._job.id}-hooks", attempt=None)
        with locks.lease(self._bucket, own) if self._bucket else nullcontext() as lease:
            if lease:
                lease.take([self._key])
            new: dict[str, Any] = {"build": {}, "freshness": {}, "tasks": {}, "removed": []}
            record = saved_progress.read(self._bucket, self._key) or new
            yield record
            saved_progress.write(self._bucket, self._key, record)
