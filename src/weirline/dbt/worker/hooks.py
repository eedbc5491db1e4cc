"""on-run-start and on-run-end, when a task's tries make one run between them.

A hook that has changed the warehouse is not run again, and one that has not is kept from doing so
later: neither can undo a model that is carried over. The end hooks wait for the try that
finishes the work, or for the last.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from dbt.artifacts.schemas.results import RunStatus

from weirline.dbt.job import Job
from weirline.dbt.worker import report
from weirline.dbt.worker.group_hooks import GroupHooks, reads_the_selection
from weirline.dbt.worker.saved_progress import Progress
from weirline.warehouse.sql import first_word

START, END = "on-run-start", "on-run-end"
_HARMLESS = {"set", "reset", "show", "explain", "begin", "start", "commit", "end", "rollback"}
_ADDS = {"insert", "copy", "create", "grant", "comment", "analyze", "vacuum", "unload"}
_CHANGES = re.compile(r"\b(?:into|insert|update|delete)\b", re.IGNORECASE)
_TEMPORARY = re.compile(r"\btemp(?:orary)?\s+table\b|\b(?:table|into)\s+#", re.IGNORECASE)


def writes(sql: str) -> bool:
    word = first_word(sql)
    return bool(_CHANGES.search(sql)) if word in ("select", "with") else word not in _HARMLESS


class Hooks:
    def __init__(self, bucket: str | None, job: Job, progress: Progress) -> None:
        assert job.attempt
        self._progress, self._incomplete = progress, job.incomplete
        # A check of freshness is a run of its own, whose end must come before the build's start.
        self._may_wait = job.attempt.will_retry and job.command.verb != "source freshness"
        self._group = GroupHooks(bucket, job) if job.group else None
        self.passed: dict[str, bool] = {}  # earlier, and whether each is not to run at all
        self.fingerprints: Mapping[str, str] = {}
        self.start_failed = False
        self._current: str | None = None
        self._passed: dict[str, Any] = {}  # but not yet for good
        self._ran: dict[str, Any] = {}
        self._wrote = self._removed = self._temporary = False
        self._graph = 0
        self._handle: Any = None

    def run_all(
        self, run: Callable[..., Any], task: Any, adapter: Any, kind: str, context: Any
    ) -> Any:
        if kind == END and self._may_wait and self._unfinished(task):
            if task.get_hooks_by_type(kind):
                report.say("on-run-end waits for the retry, which will finish this run.")
            return RunStatus.Success
        nodes = task.manifest.nodes
        if not self._group or not any(START in nodes[id].tags for id in self.fingerprints):
            return self._run_all(run, task, adapter, kind, context)
        if kind == END:
            try:
                return self._run_all(run, task, adapter, kind, context)
            finally:
                if self._removed:
                    self._group.undone()
        with self._group.starting() as shared:
            self.passed = shared | self.passed
            status = self._run_all(run, task, adapter, kind, context)
            for id, entry in self._ran.items():
                final = entry["once"] or status == RunStatus.Success
                if final and not reads_the_selection(task.manifest, id):
                    shared[id] = entry["once"]
        return status

    def _run_all(
        self, run: Callable[..., Any], task: Any, adapter: Any, kind: str, context: Any
    ) -> Any:
        self._temporary, self._removed, self._passed = False, False, {}
        try:
            status = run(task, adapter, kind, context)
            if status == RunStatus.Success:
                self._pass(task, whole=True)
            self.start_failed |= kind == START and status != RunStatus.Success
            return status
        finally:
            self._current = None

    def render(
        self, render: Callable[..., str], task: Any, adapter: Any, hook: Any, *rest: Any
    ) -> str:
        self._pass(task)  # dbt renders a hook only if the one before it has passed
        if self.passed.get(hook.unique_id):
            self._passed[hook.unique_id] = self._entry(hook.unique_id, once=True)
            report.say(f"{hook.name} has run in this DAG run, and is not run again.")
            return ""
        self._current, self._wrote = hook.unique_id, False
        self._graph = len(task.manifest.flat_graph)
        return render(task, adapter, hook, *rest)

    def execute(
        self, send: Callable[..., Any], cursor: Any, sql: str, *rest: Any, **named: Any
    ) -> Any:
        if self._current:  # no node runs meanwhile
            self._handle = cursor._c
            if self._current in self.passed and writes(sql):
                return send(cursor, "select 1 where false")
            self._wrote |= (wrote := writes(sql))
            self._removed |= wrote and first_word(sql) not in _ADDS
            self._temporary |= bool(_TEMPORARY.search(sql))
        return send(cursor, sql, *rest, **named)

    def _unfinished(self, task: Any) -> bool:
        return self._incomplete or not task.interpret_results(task.node_results)

    def _entry(self, id: str, once: bool) -> dict[str, Any]:
        removed = self._removed or (self._progress.entries.get(id) or {}).get("removed")
        return {"once": once, "removed": removed, "fingerprint": self.fingerprints[id]}

    def _pass(self, task: Any, whole: bool = False) -> None:
        if self._current:
            # Packages keep their state in `graph`, which a new process lacks.
            once = self._wrote and self._graph == len(task.manifest.flat_graph)
            self._passed[self._current] = self._entry(self._current, once)
            self._current = None
        # If a later hook fails, an open transaction and temporary tables go with the session.
        if whole or not (self._temporary or (self._handle and self._handle.in_transaction)):
            self._progress.note(self._passed, now=any(e["once"] for e in self._passed.values()))
            self._ran |= self._passed
            self._passed = {}
