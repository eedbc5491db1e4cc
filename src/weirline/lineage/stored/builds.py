"""Each model's compiled SQL, from the newest try that built it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

from weirline.aws import s3
from weirline.dbt.engine import lookups
from weirline.history import keys
from weirline.history.reader import Reader
from weirline.history.record import NodeRun, Record
from weirline.lineage.stored.jinja import plainly_rendered

LOOKED_BACK = 50  # the tries of a task in which a build is looked for


@dataclass(frozen=True)
class Build:
    sql: str
    record: Record
    definition: str  # empty in the history of an earlier weirline
    is_first: bool  # It made its table anew, so `is_incremental()` was false.
    # The queries that its Jinja sent, with None for any that history has not kept. This is empty
    # in the history of an earlier weirline too.
    lookups: Sequence[str | None]
    is_taken_back: bool  # `weirline restore` has since put other rows in its table.


class Builds:
    def __init__(self, bucket: str) -> None:
        self._bucket, self._reader = bucket, Reader(bucket)
        self.read = cache(self._reader.read)
        self._markers = cache(self._newest_markers)
        self._try = cache(self._read_try)

    def of(self, id: str) -> Iterator[Build]:
        """Newest first. A record is read only when the caller asks for more."""
        tries = (each for task in self._tasks.get(_name(id), ()) for each in self._markers(*task))
        newest = sorted(tries, key=lambda each: -each.started)
        is_restored = False
        for position, each in enumerate(newest):
            if not (found := self._passed(id, each)):
                continue
            record, node = found
            if record.command == "restore":
                is_restored = True
                continue
            shared = (self.read(record.shared_sql) if record.shared_sql else None) or {}
            if sql := node.sql or shared.get(id, [None])[0] or self._as_written(id, record):
                change, older = node.change, islice(newest, position + 1, None)
                intent = change and change.intent
                # History calls a first build a full refresh, unless its run was a backfill.
                is_first = intent == "full refresh" or (
                    intent == "backfill" and not any(self._passed(id, e) for e in older)
                )
                definition = change.own_definition if change else ""
                yield Build(sql, record, definition, is_first, sent_by(id, record), is_restored)

    def has_load_of(self, table: str) -> bool:
        return table in self._tasks

    def manifest(self, record: Record) -> Any:
        """None while the try is under way, or if its worker was lost."""
        return self.read(record.manifest) if record.manifest else None

    def _passed(self, id: str, one: keys.Try) -> tuple[Record, NodeRun] | None:
        record, nodes = self._try(one.record)
        return (record, node) if record and (node := nodes.get(id)) and node.passed else None

    def _as_written(self, id: str, record: Record) -> str | None:
        """dbt 1.11 leaves no SQL of a snapshot, whose Jinja as a rule only names a table."""
        manifest = self.manifest(record) if id.startswith("snapshot.") else None
        node = manifest and manifest["nodes"].get(id)
        return plainly_rendered(node["raw_code"], node, manifest) if manifest and node else None

    @cached_property
    def newest_manifest(self) -> Any:
        tasks = {task for tasks in self._tasks.values() for task in tasks}
        tries = (each for task in tasks for each in self._markers(*task))
        newest = sorted(tries, key=lambda each: -each.started)
        records = (self._try(each.record)[0] for each in newest)
        return next(filter(None, (self.manifest(each) for each in records if each)), None)

    @cached_property
    def _tasks(self) -> dict[str, list[tuple[str, str]]]:
        """By a node's name, each DAG and task that has run it."""
        found: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for key in s3.keys(self._bucket, keys.INDEXES):
            dag = unquote(key.removeprefix(keys.INDEXES))
            for name, tasks in (self._reader.read(key) or {}).items():
                found[name] += [(dag, task) for task in tasks]
        return found

    def _newest_markers(self, dag: str, task: str) -> list[keys.Try]:
        return list(
            islice(self._reader.markers(dag, task, keys.END_OF_TIME, LOOKED_BACK), LOOKED_BACK)
        )

    def _read_try(self, key: str) -> tuple[Record | None, dict[str, NodeRun]]:
        record = self._reader.record(key)
        return record, {node.id: node for node in (record.results if record else ())}


def sent_by(id: str, record: Record) -> list[str | None]:
    return list(record.artifacts.get(lookups.ARTIFACT, {}).get(id, ()))


def _name(id: str) -> str:
    return id.split(".", 2)[2]
