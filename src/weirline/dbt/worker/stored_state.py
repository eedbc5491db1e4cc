"""What `state:`, `result:`, `source_status:` and `--defer` compare with: the task's own history.

It is read only when one of them is used, and only if the command has no `--state` of its own.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.artifacts.schemas.manifest import WritableManifest
from dbt.artifacts.schemas.results import RunStatus, TestStatus
from dbt.artifacts.schemas.run import RunResult
from dbt.contracts.graph.manifest import Manifest
from dbt.task.freshness import FreshnessRunner

from weirline.dbt import recording
from weirline.dbt.job import Job
from weirline.dbt.results import UNCHANGED, Node
from weirline.dbt.worker import report
from weirline.dbt.worker.observer import Observer
from weirline.dbt.worker.patches.selectors import everything
from weirline.dbt.worker.recorder import Recorder
from weirline.history.past import Past, Unknown

Search = Callable[..., Iterable[str]]

_LEFT_OUT = "The selection does not include it in this run."
_LOADED = "max_loaded_at"


class StoredState(Observer):
    """`patches.selectors` has dbt call `state`, `result`, `source_status` and `deferred`."""

    def __init__(self, job: Job, bucket: str | None, recorder: Recorder | None) -> None:
        self._job, self._recorder = job, recorder
        self._past = None
        if bucket and job.attempt:
            now = recording.record(job, ())
            self._past = Past(bucket, now.of, now.command)
        self._said: set[str] = set()
        self._used = False
        self._left_out: set[str] = set()

    def before_selection(self, task: Any) -> None:
        self._task = task

    def planned(self, task: Any, nodes: Mapping[str, Any], parse_key: str) -> None:
        """A group has a task for all that its selection could mean, and runs what it does mean."""
        if self._used and self._job.part and task.args.which != "freshness":
            chosen, _ = task.get_node_selector().select_nodes(task.get_selection_spec(), False)
            self._left_out = nodes.keys() - chosen - set(self._job.gates)

    def instead(self, node: Any) -> Any:
        if node.unique_id not in self._left_out:
            return None
        status = TestStatus.Pass if "test" in node.resource_type else RunStatus.Success
        return RunResult.from_node(node, status, _LEFT_OUT)

    def amended(self, node: Node) -> Node:
        if node.message != _LEFT_OUT:
            return node
        return replace(node, status=UNCHANGED, message="", reason=_LEFT_OUT, relation=None)

    def state(self, search: Search, method: Any, nodes: set[str], word: str) -> Iterable[str]:
        def compare() -> set[str]:
            method.previous_state = SimpleNamespace(manifest=self._manifest)
            # A try that failed may have left tables that other code built.
            rebuilt = nodes & self._known().built_since_green(
                self._recorder.digest if self._recorder else None
            )
            found = set(search(method, nodes, word))
            if word.startswith("modified"):
                return found | rebuilt
            return found - rebuilt if word == "unmodified" else found

        return self._select("state", search, method, nodes, word, compare)

    def result(self, search: Search, method: Any, nodes: set[str], word: str) -> Iterable[str]:
        def compare() -> set[str]:
            states = self._known().last_states
            return {id for id in nodes & states.keys() if _status(id, states[id]) == word}

        return self._select("result", search, method, nodes, word, compare)

    def source_status(self, search: Search, method: Any, nodes: set[str], word: str) -> Any:
        def compare() -> set[str]:
            now = self._loaded
            before = self._known().green.artifacts.get(_LOADED)
            if before is None:
                raise Unknown("its last green run did not look at the sources")
            fresher = {id for id, at in now.items() if at is None or at != before.get(id)}
            return nodes & fresher if word == "fresher" else set()

        return self._select("source_status", search, method, nodes, word, compare)

    def deferred(self, given: Callable[[Any], Any], task: Any) -> Any:
        if task.previous_defer_state or task.previous_state:
            return given(task)
        try:
            return self._manifest
        except Unknown as lack:
            self._say(f"There is nothing to defer to, since {lack}.")
            return None

    def _select(
        self,
        name: str,
        search: Search,
        method: Any,
        nodes: set[str],
        word: str,
        compare: Callable[[], set[str]],
    ) -> Iterable[str]:
        self._used = True
        if self._task.previous_state:
            return search(method, nodes, word)
        try:
            return compare()
        except Unknown as lack:
            self._say(f"{name}: has nothing to compare with, since {lack}. Everything is selected.")
            return everything(nodes, word)

    def _known(self) -> Past:
        if self._past is None:
            raise Unknown("history is kept only for tasks of a deployment")
        return self._past

    @cached_property
    def _manifest(self) -> Any:
        saved = self._known().manifest()
        try:
            manifest = Manifest.from_writable_manifest(WritableManifest.from_dict(saved))
        except Exception:
            raise Unknown("this dbt cannot read the manifest of its last green run") from None
        self._say(f"Comparing with the run {self._known().green.of.run}.")
        return manifest

    @cached_property
    def _loaded(self) -> Mapping[str, float | None]:
        """When each source was last loaded, as this run first saw it. None if that is unknown."""
        task = self._task

        def measure(source: Any) -> float | None:
            runner = FreshnessRunner(task.config, get_adapter(task.config), source, 1, 1)
            loaded = getattr(runner.safe_run(task.manifest), _LOADED, None)
            return loaded and loaded.timestamp()

        found: dict[str, float | None] | None
        found = self._past.of_own_run(_LOADED) if self._past else None
        if found is None:
            sources = [source for source in task.manifest.sources.values() if source.has_freshness]
            with ThreadPoolExecutor(task.config.threads) as pool:
                asked = [pool.submit(copy_context().run, measure, source) for source in sources]
            found = {s.unique_id: each.result() for s, each in zip(sources, asked, strict=True)}
        if self._recorder:
            self._recorder.artifacts[_LOADED] = found
        return found

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            report.say(text)


def _status(id: str, state: str) -> str:
    return ("pass" if id.startswith("test.") else "success") if state == UNCHANGED else state
