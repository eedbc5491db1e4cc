"""Store a job's history from its own process, in which boto3 is already warm."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from weirline.aws import s3
from weirline.dbt import recording
from weirline.dbt.engine import lookups, report
from weirline.dbt.engine.changes import Changes
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.parsing import Parsed
from weirline.dbt.engine.tracker import RUN_RESULTS
from weirline.dbt.job import Job
from weirline.dbt.overlay.orders import Order
from weirline.dbt.results import Node
from weirline.graphs import reach
from weirline.history.change import Change
from weirline.history.record import Record
from weirline.history.writer import Writer

EVERY = 10  # seconds between saves, for when the whole worker is lost


class Recorder(Observer):
    def __init__(
        self, job: Job, bucket: str, release: str | None, release_env: Mapping[str, str]
    ) -> None:
        self.artifacts: dict[str, Any] = {}
        self.parsed: Parsed | None = None
        self.changes: Changes | None = None
        self._job, self._release, self._release_env = job, release, release_env
        self._writer = Writer(bucket, recording.try_of(job), partial(report.say, level="warn"))
        self._nodes: dict[str, Node] = {}
        self._lookups = lookups.Lookups()
        self._begun, self._over = threading.Event(), threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, daemon=True)

    def __enter__(self) -> Self:
        s3.client()  # Threads may share a client, but not make one.
        self._saver.start()
        return self

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        self._begun.wait()  # A try leaves its trace before it builds anything.
        return {}

    def hear(self, event: Event) -> None:
        with self._writer.harmless():
            if self.changes:
                self.changes.hear(event)
            self._lookups.hear(event)

    def node_started(self, node: Node) -> None:
        self._nodes[node.id] = node

    def node_ended(self, node: Node) -> None:
        self._nodes[node.id] = node

    def results_written(self, artifact: Mapping[str, Any]) -> None:
        """Each node's SQL is in its own record."""
        results = [each | {"compiled_code": None} for each in artifact["results"]]
        for each in results:
            each["message"] = each["message"] and report.tidy(each["message"])
        self.artifacts[RUN_RESULTS] = report.scrub_all({**artifact, "results": results})

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._over.set()
        self._saver.join()
        with self._writer.harmless():
            nodes = [node if node.done else node.stopped() for node in self._nodes.copy().values()]
            passed = not (error or self._job.incomplete) and all(node.passed for node in nodes)
            stopped = isinstance(error, KeyboardInterrupt)
            said = "It was stopped." if stopped else report.tidy(str(error)) if error else None
            self._writer.save(
                replace(
                    self._record(nodes, self._changes_of(nodes)),
                    state="success" if passed else "failed",
                    error=said and said[: report.LONGEST],
                    manifest=self._stored_manifest(),
                    artifacts=self.artifacts | self._stored_lookups(),
                )
            )

    def _keep_saving(self) -> None:
        self._writer.begin(recording.run_started(self._job))
        self._begun.set()
        while not self._over.wait(EVERY):
            with self._writer.harmless():
                self._writer.save(self._record(list(self._nodes.copy().values()), {}))

    def _changes_of(self, nodes: list[Node]) -> Mapping[str, Change]:
        """The record is worth storing even if these cannot be worked out."""
        with self._writer.harmless():
            return self.changes.of(nodes, self._release_env) if self.changes else {}
        return {}

    def _record(self, nodes: list[Node], changes: Mapping[str, Change]) -> Record:
        ran = {node.id for node in nodes if node.started}
        linked = (replace(node, parents=self._parents(node, ran)) for node in nodes)
        return replace(recording.record(self._job, linked, changes), release=self._release)

    def _parents(self, node: Node, ran: set[str]) -> list[str]:
        """What it waited for. dbt keeps the order of nodes even if those between do not run."""
        if not self.parsed or not node.parents:
            return []
        project = self.parsed.project
        parents = project.named_parents(node.id)
        if project[node.id].is_test:
            return sorted(parents)
        behind = reach(parents, lambda id: () if id in ran else project[id].parents)
        return sorted(parents | (behind & ran))

    def _stored_lookups(self) -> dict[str, Any]:
        known = self.parsed.project.resources.values() if self.parsed else ()
        sent = self._lookups.by_node({node.relation.schema for node in known if node.relation})
        return {lookups.ARTIFACT: report.scrub_all(sent)} if sent else {}

    def _stored_manifest(self) -> str | None:
        if not (parsed := self.parsed):
            return None
        return self._writer.share(parsed.digest, lambda: report.scrub_all(parsed.manifest()))
