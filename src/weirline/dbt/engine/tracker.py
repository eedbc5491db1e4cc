"""Turn dbt's events and artifacts into the state of each node, and report it."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from weirline.dbt.command import WRITES
from weirline.dbt.engine import report
from weirline.dbt.engine.dbt import Dbt
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.job import Job
from weirline.dbt.plan import state
from weirline.dbt.plan.project import Project, Resource
from weirline.dbt.results import Node, held_by
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.warehouse import advice

Json = Mapping[str, Any]

RUN_RESULTS = "run_results.json"


class Tracker:
    def __init__(
        self, job: Job, project: Project, observers: Sequence[Observer], gated: Collection[str] = ()
    ) -> None:
        """That one of the `gated` nodes has passed is reported only when it is released."""
        self._gated = gated
        self.ended: dict[str, Node] = {}
        self._job, self._project, self._observers = job, project, observers
        self._started: dict[str, float] = {}
        self._open: Counter[str] = Counter()  # Each batch starts and ends under its model's id.
        self._errors: dict[str, str] = {}
        self._failed_batches: dict[str, str | None] = {}  # the SQL of each model's first
        self._table_rows: dict[str, int] = {}
        self._results: dict[str, Json] = {}  # as dbt wrote them, in any of the job's calls
        self._last_artifact: Json = {}
        self._held_by: dict[str, list[str]] = defaultdict(list)  # the names of failed nodes

    @property
    def failed(self) -> set[str]:
        return {id for id, node in self.ended.items() if not node.passed}

    def hear(self, event: Event, dbt: Dbt) -> None:
        id = event.node or ""
        if id not in self._project.resources or id in self.ended:
            return
        match event.name:
            case "NodeStart":
                self._open[id] += 1
                self._check_place(self._project[id], event, dbt)
            case "LogStartLine":
                self._start(id, event)
            case "GenericExceptionOnRun":  # A batch's error is not in its model's result.
                self._errors.setdefault(id, event.data["exc"])
                self._failed_batches.setdefault(id, _sql(self._project[id], dbt.target))
            case "weirline.count":
                self._table_rows[id] = event.data
            case "NodeFinished":
                self._open[id] -= 1
                result = event.data["run_result"] | {"thread_id": event.thread}
                # Only sources.json says how fresh a source is, and it lacks those that failed.
                comes_later = id.startswith("source.") and result["status"] != "runtime error"
                if not self._open[id] and not comes_later:
                    self._end(id, result, dbt.target)

    def read_results(self, artifact: Json, target: Path, held: Collection[str] = ()) -> None:
        """Report what no event has: hooks, sources, and the nodes that dbt never reached.

        `held` are hooks that dbt takes to have passed, and that were left for later.
        """
        for result in artifact["results"]:
            self._results[id := result["unique_id"]] = result
            if id not in held and id not in self.ended:
                self._end(id, result, target)
        if "args" in artifact:  # sources.json has none.
            self._last_artifact = artifact
            for observer in self._observers:
                observer.results_written(self.run_results)

    @property
    def run_results(self) -> Json:
        """One run_results.json for all the job's calls. It is empty if dbt has written none."""
        last = self._last_artifact
        return last and {**last, "results": list(self._results.values())}

    def hold_back(self, id: str) -> None:
        """It is skipped for a failure in an earlier call, which dbt does not know of."""
        self._results[id] = state.result(id, "skipped")
        self.report(self.described(id, "skipped"))

    def described(self, id: str, status: str, message: str = "", **known: Any) -> Node:
        """A node's state, with all that the project says of it."""
        node = self._project.resources.get(id) or Resource(id)
        is_built = node.is_built and self._job.command.verb in WRITES
        children = self._project.children[id] if is_built else ()
        return Node(
            id,
            status,
            message,
            relation=str(node.relation) if is_built else None,
            package=None if node.package == self._project.name else node.package,
            tests=sorted(child for child in children if child.startswith("test.")),
            parents=node.parents,
            **known,
        )

    def report(self, node: Node) -> None:
        for observer in self._observers:
            node = observer.amended(node)
        if node.status == "skipped" and not node.reason:
            node = replace(node, reason=self._why_skipped(node.id))
        elif node.failed and node.id in self._project.resources:
            for held in self._project.held_back_by([node.id]):
                self._held_by[held].append(self._project[node.id].name)
        node = replace(node, reason=report.tidy(node.reason)) if node.reason else node
        self.ended[node.id] = node
        if not (node.passed and node.id in self._gated):
            self._announce(node)

    def release(self, node: Node) -> None:
        """Report how a gated node has ended after all."""
        self.ended[node.id] = node
        if not node.passed:
            self._results[node.id] = state.result(node.id, node.status)
            for observer in self._observers:
                observer.results_written(self.run_results)
        self._announce(node)

    def _announce(self, node: Node) -> None:
        report.node(node)
        for observer in self._observers:
            observer.node_ended(node)

    def _why_skipped(self, id: str) -> str:
        """dbt does not say. It also skips what is left after a hook fails, or under --fail-fast."""
        if causes := self._held_by[id]:
            return held_by(causes)
        return "Not run, since dbt stopped at an earlier failure."

    def _start(self, id: str, event: Event) -> None:
        if id not in self._started and self._project[id].has_result:
            self._started[id] = event.seconds
            report.node(running := Node(id, "running", started=event.seconds, thread=event.thread))
            for observer in self._observers:
                observer.node_started(running)

    def _end(self, id: str, result: Json, target: Path) -> None:
        node = self._project.resources.get(id) or Resource(id)
        if not node.has_result:
            return
        status = result["status"]
        message = report.tidy(_message(result, self._errors.get(id, "")))[: report.LONGEST]
        if status in ("error", "runtime error") and _is_airflows(self._job):
            place = node.relation if node.is_built else None
            message += advice.on_denial(message, (place.schema, place.name) if place else ())
        rows = (result.get("adapter_response") or {}).get("rows_affected")
        sql = None if status == "skipped" else self._failed_batches.get(id) or _sql(node, target)
        known = {
            "seconds": round(result.get("execution_time") or 0, 3),
            "rows": int(rows) if isinstance(rows, int | float) and rows >= 0 else None,
            "failures": result.get("num_failures", result.get("failures"))
            if node.is_test
            else None,
            "sql": sql and report.scrub(sql),
            "thread": result.get("thread_id"),
            "started": self._started.get(id) or _first_time(result),
            "table_rows": self._table_rows.get(id) if status == "success" else None,
        }
        self.report(self.described(id, status, message, **known))

    def _check_place(self, node: Resource, event: Event, dbt: Dbt) -> None:
        """Its lock was taken under the name that the job's first call of dbt gave it."""
        place = event.data["node_info"]["node_relation"]
        if node.is_built and node.relation:
            planned = dbt.events.masked(f"{node.relation.schema}.{node.relation.name}")
            if planned != (found := dbt.events.masked(f"{place['schema']}.{place['alias']}")):
                raise WeirlineError(
                    f"{node.id} was named {planned}, and then {found}. If the project was edited "
                    "meanwhile, run it again."
                )


def read_artifact(path: Path) -> Any:
    """None if dbt has not written it, or was stopped while it did."""
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _sql(node: Resource, target: Path) -> str | None:
    """As dbt has compiled it. Each batch has a file of its own, and the newest is taken."""
    file = target / node.compiled_file
    if node.batching:
        file = max(file.with_suffix("").glob("*.sql"), default=file)
    return file.read_text("utf-8", errors="replace") if file.is_file() else None


def _first_time(result: Json) -> float | None:
    times = (each["started_at"] for each in result.get("timing") or () if each.get("started_at"))
    return next((datetime.fromisoformat(at).timestamp() for at in times), None)


def _message(result: Json, error: str) -> str:
    if loaded := result.get("max_loaded_at"):
        return f"Its newest row is from {datetime.fromisoformat(loaded):%Y-%m-%d %H:%M:%S %Z}."
    message = str(result.get("message") or result.get("error") or "")
    return message if error in message else f"{message}: {error}"


def _is_airflows(job: Job) -> bool:
    """Whether it logs in as the user whom the stack's settings give grants to."""
    profile = job.profile
    if profile.folder is not None or profile.warehouse or "host" in profile.settings:
        return False
    return not job.writable or Deployment.current().env == "local"
