"""Store a job's history from its own process, in which boto3 is already warm."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from dbt.artifacts.schemas.run import RunResultsArtifact
from dbt.utils import args_to_dict

from weirline.aws import s3
from weirline.dbt import recording
from weirline.dbt.job import Job
from weirline.dbt.results import Node
from weirline.dbt.worker import report
from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.observer import Observer
from weirline.history.record import Record
from weirline.history.writer import Writer

EVERY = 10  # seconds between saves, for when the whole worker is lost


class Recorder(Observer):
    def __init__(self, job: Job, bucket: str, release: str | None) -> None:
        self.artifacts: dict[str, Any] = {}
        self.digest = ""  # equal for manifests that are
        self._job, self._release = job, release
        self._writer = Writer(bucket, recording.try_of(job), partial(report.say, level="warn"))
        self._task: Any = None
        self._nodes: dict[str, Node] = {}
        self._begun, self._over = threading.Event(), threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, daemon=True)

    def __enter__(self) -> Self:
        s3.client()  # threads may share a client, but not make one
        self._saver.start()
        return self

    def before_selection(self, task: Any) -> None:
        self._task = task
        with self._writer.harmless():
            self.digest = _digest(task.manifest)

    def planned(self, task: Any, nodes: Mapping[str, Any], parse_key: str) -> None:
        self._begun.wait()

    def node_started(self, node: Node) -> None:
        self._nodes[node.id] = node

    def node_ended(self, node: Node) -> None:
        self._nodes[node.id] = node

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._over.set()
        self._saver.join()
        with self._writer.harmless():
            if self._task and self._task.args.which != "freshness":
                self.artifacts["run_results.json"] = self._run_results()
        with self._writer.harmless():
            nodes = [node if node.done else node.stopped() for node in self._nodes.copy().values()]
            passed = not (error or self._job.incomplete) and all(node.passed for node in nodes)
            stopped = isinstance(error, KeyboardInterrupt)
            said = "It was stopped." if stopped else report.scrub(str(error)) if error else None
            manifest = self.digest and self._writer.share(self.digest, self._manifest)
            self._writer.save(
                replace(
                    self._record(nodes),
                    state="success" if passed else "failed",
                    error=said and said[: report.LONGEST],
                    manifest=manifest or None,
                    artifacts=self.artifacts,
                )
            )

    def _keep_saving(self) -> None:
        self._writer.begin(recording.run_started(self._job))
        self._begun.set()
        while not self._over.wait(EVERY):
            with self._writer.harmless():
                self._writer.save(self._record(list(self._nodes.copy().values())))

    def _record(self, nodes: list[Node]) -> Record:
        linked = (replace(node, parents=sorted(set(self._parents(node.parents)))) for node in nodes)
        return replace(recording.record(self._job, linked), release=self._release)

    def _parents(self, ids: Any) -> Iterator[str]:
        """Those behind ephemeral models, which have no result."""
        for id in ids:
            parent = self._task and self._task.manifest.nodes.get(id)
            if parent and parent.is_ephemeral_model:
                yield from self._parents(parent.depends_on_nodes)
            else:
                yield id

    def _manifest(self) -> Any:
        whole = self._task.manifest.writable_manifest().to_dict(omit_none=False)
        for node in whole["nodes"].values():  # the SQL differs from run to run, and is in each
            for name in node.keys() & {"compiled", "compiled_code"}:
                del node[name]
            node |= {"extra_ctes": []} if "extra_ctes" in node else {}
        return report.scrub_all(whole)

    def _run_results(self) -> Any:
        results = list(self._task.node_results)
        elapsed = recording.try_of(self._job).seconds()
        asked = args_to_dict(self._task.args)
        made = RunResultsArtifact.from_execution_results(results, elapsed, datetime.now(UTC), asked)
        whole = made.to_dict(omit_none=False)
        for result in whole["results"]:
            result["compiled_code"] = None
        return report.scrub_all(whole)


def _digest(manifest: Any) -> str:
    """Of the files, and of what rendering them gave. Writing the manifest out would take longer."""
    files = sorted((name, file.checksum.checksum) for name, file in manifest.files.items())
    nodes = sorted(
        (id, node.relation_name, repr(node.config), repr(node.depends_on_nodes))
        for id, node in (manifest.nodes | manifest.sources).items()
    )
    settings = manifest.metadata.dbt_version, repr(manifest.state_check.project_hashes)
    return digest(settings, files, nodes)
