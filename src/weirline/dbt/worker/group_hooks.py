"""The start hooks of a group whose tasks each run dbt.

A hook that clears a day's rows would clear them again in each task, after their model was built.
So one that changes the warehouse runs in the DAG run's first task, while the others wait.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from weirline.dbt.job import Job
from weirline.dbt.worker import locks, report, saved_progress
from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.folder import run_prefix


class GroupHooks:
    def __init__(self, bucket: str | None, job: Job) -> None:
        assert job.attempt
        self._bucket, self._job, self._attempt = bucket, job, job.attempt
        name = digest(job.group, job.attempt.map_index)
        self._key = f"{run_prefix(job.attempt)}hooks/{name}.json"

    @contextmanager
    def starting(self) -> Iterator[dict[str, bool]]:
        """The hooks that have passed, and whether each wrote. Add those that pass now."""
        with self._record() as record:
            tasks, attempt = record["tasks"], self._attempt
            cleared = tasks.setdefault(attempt.task_id, attempt.max_tries) != attempt.max_tries
            tasks[attempt.task_id] = attempt.max_tries
            if record["undone"] and any(record["build"].values()):
                report.say(
                    "on-run-end may undo on-run-start, so both run in each task. "
                    "Leave out per_task to run them once.",
                    "warn",
                )
            # A hook that does nothing in a check of freshness may yet have work to do in a build.
            own = "freshness" if self._job.command.verb == "source freshness" else "build"
            wrote = {id: True for id, once in record["freshness"].items() if once}
            passed = {} if cleared or record["undone"] else record[own] | record["build"] | wrote
            yield passed
            record[own] |= passed

    def undone(self) -> None:
        """An end hook has removed something, which a start hook may have made."""
        with self._record() as record:
            record["undone"] = True

    @contextmanager
    def _record(self) -> Iterator[dict[str, Any]]:
        own = replace(self._job, id=f"{self._job.id}-hooks", attempt=None)
        with locks.lease(self._bucket, own) if self._bucket else nullcontext() as lease:
            if lease:
                lease.take([self._key])
            new = {"build": {}, "freshness": {}, "tasks": {}, "undone": False}
            record = saved_progress.read(self._bucket, self._key) or new
            yield record
            saved_progress.write(self._bucket, self._key, record)


def reads_the_selection(manifest: Any, id: str) -> bool:
    """Whether a hook may do something else in each task."""
    hook = manifest.nodes[id]
    code, macros, stack = [hook.raw_code], set(), list(hook.depends_on.macros)
    while stack:
        if (name := stack.pop()) not in macros:
            macros.add(name)
            code.append(manifest.macros[name].macro_sql)
            stack += manifest.macros[name].depends_on.macros
    return any("selected_resources" in text for text in code)
