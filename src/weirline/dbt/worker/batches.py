"""The batches that a microbatch model still owes its DAG run.

Once its table exists, dbt builds only the newest batches, so those that failed would be missing
from a green retry. They are kept by DAG run, so a cleared task with a mended model builds them too.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dbt.task.run import MicrobatchBatchRunner

from weirline.dbt.job import Job
from weirline.dbt.worker import report, saved_progress
from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.folder import run_prefix

Batch = tuple[datetime, datetime]


@dataclass
class _Owed:
    key: str
    planned: set[Batch]
    left: set[Batch]
    saved: float = 0


class Batches:
    def __init__(self, bucket: str | None, job: Job) -> None:
        attempt = job.attempt
        assert attempt
        self._bucket, self._period = bucket, saved_progress.period(job)
        self._run = run_prefix(attempt).rsplit("/", 2)[0]  # without its start, which a clear moves
        self._map_index = attempt.map_index
        self._tries = digest(attempt.run_started, attempt.task_id, attempt.max_tries)
        self._owed: dict[str, _Owed] = {}
        self._resumed: set[str] = set()
        self.afresh: Collection[str] = ()  # models whose finished batches may be out of date

    def choose(self, choose: Callable[..., Any], runner: Any, model: Any) -> dict[int, Batch]:
        planned = left = set(choose(runner, model).values())
        name = digest(model.relation_name, model.config.batch_size, self._period, self._map_index)
        key = f"{self._run}/batches/{name}.json"
        earlier = saved_progress.read(self._bucket, key)
        if earlier and runner._has_relation(model):
            before, owed = _batches(earlier["planned"]), _batches(earlier["left"])
            retry = earlier["tries"] == self._tries
            if retry and owed != before and model.unique_id not in self.afresh:
                planned, left = before, owed or {max(before)}
                self._resumed.add(model.unique_id)
                model.config.pre_hook = []  # it ran with the first batch
                report.say(f"{len(before - left)} batches were built in an earlier try.")
            elif runner._is_incremental(model):
                planned = left = planned | (before if retry else owed)
        self._owed[model.unique_id] = _Owed(key, set(planned), set(left))
        self._save(self._owed[model.unique_id])
        return dict(enumerate(sorted(left)))

    def is_incremental(self, ask: Callable[..., bool], runner: Any, model: Any) -> bool:
        """A full refresh has replaced the table already, and must not drop the batches in it."""
        return model.unique_id in self._resumed or ask(runner, model)

    def run(self, call: Callable[..., Any], task: Any, runner: Any, *rest: Any) -> Any:
        result = call(task, runner, *rest)
        if owed := self._owed.get(runner.node.unique_id):
            owed.left -= set(result.batch_results.successful if result.batch_results else ())
            if not isinstance(runner, MicrobatchBatchRunner) or time.time() - owed.saved > 5:
                # Losing this costs the retry some batches that are built already.
                with saved_progress.may_fail():
                    self._save(owed)
        return result

    def _save(self, owed: _Owed) -> None:
        owed.saved = time.time()
        lists = {"planned": _texts(owed.planned), "left": _texts(owed.left.copy())}
        saved_progress.write(self._bucket, owed.key, {"tries": self._tries, **lists})


def _texts(batches: set[Batch]) -> list[tuple[str, str]]:
    return sorted((start.isoformat(), end.isoformat()) for start, end in batches)


def _batches(texts: list[list[str]]) -> set[Batch]:
    return {(datetime.fromisoformat(start), datetime.fromisoformat(end)) for start, end in texts}
