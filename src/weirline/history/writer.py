"""Store a try. Nothing here raises, since history must never change a run's verdict."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from weirline.aws import s3
from weirline.history import keys
from weirline.history.record import RUNNING, Record, pack, unpack
from weirline.warm import memory

DAY = 86_400_000
TRIES = 8  # to update an index that other tasks are updating too


class Writer:
    def __init__(self, bucket: str, of: keys.Try, warn: Callable[[str], None]) -> None:
        self._bucket, self._of, self._warn = bucket, of, warn
        self._lock = threading.Lock()
        self._warned = False

    def begin(self, run_started: int) -> None:
        """Leave a trace, so that a try with no record is not taken for one that never ran."""
        of = self._of
        with self.harmless():
            try:
                s3.put(self._bucket, of.marker, b"")
            except Exception:
                s3.put(self._bucket, of.gap, b"%d" % of.started)
                raise
            if not self._recall(key := keys.recent(run_started, of.dag, of.run)):
                s3.put_if(self._bucket, key, b"", None)
                self._remember(key, b"1")

    def save(self, record: Record) -> None:
        """Store the record as it stands. A later call replaces it."""
        with self._lock, self.harmless():
            stored = self._without_shared(record)
            s3.put(self._bucket, self._of.record, pack(stored.to_json()))
            self._index(record)
        if record.state != RUNNING:
            self.announce(record)

    def announce(self, record: Record) -> None:
        """Tell the monitors of a try that has ended. By itself, this adds nothing to history."""
        if not record.results:
            return
        nodes = tuple(
            replace(node, sql=None, parents=(), message="", reason=None) for node in record.nodes
        )
        results = replace(record, nodes=nodes, artifacts={}, error=None)
        with self.harmless():
            key = keys.ended(int(time.time() * 1000), self._of)
            s3.put(self._bucket, key, pack(results.to_json()))

    def share(self, digest: str, make: Callable[[], object]) -> str | None:
        """Store what `make` gives, unless a try of this month has. Return its key."""
        with self.harmless():
            key = keys.shared(self._of.started, digest)
            if not self._recall(key) and not s3.exists(self._bucket, key):
                s3.put(self._bucket, key, pack(make()))
            self._remember(key, b"1")
            return key
        return None

    @contextmanager
    def harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                self._warn(f"This try's history could not be stored: {error}")
            self._warned = True

    def _without_shared(self, record: Record) -> Record:
        """The month's first try of these nodes stores their SQL. Later ones store what differs."""
        if not any(node.sql or node.parents for node in record.nodes):
            return record
        shape = record.manifest, sorted((n.id, n.parents, n.sql is None) for n in record.nodes)
        key = keys.shared(self._of.started, _digest(shape))
        body = self._recall(key)
        if body is None:
            body = pack({node.id: [node.sql, node.parents] for node in record.nodes})
            if not s3.put_if(self._bucket, key, body, None):
                body, _ = s3.get(self._bucket, key) or (body, "")
            self._remember(key, body)
        shared = unpack(body)
        nodes = tuple(
            replace(node, parents=(), sql=None if node.sql == shared[node.id][0] else node.sql)
            for node in record.nodes
        )
        return replace(record, nodes=nodes, shared_sql=key)

    def _index(self, record: Record) -> None:
        """A command that gives no results is listed by its own name, so that its runs are found."""
        key, task, day = keys.index(self._of.dag), self._of.task, self._of.started // DAY
        names = sorted({node.name for node in record.results} or {record.command})
        known = f"{key}/{_digest((task, day, names))}"
        if self._recall(known):
            return
        for attempt in range(TRIES):
            found = s3.get(self._bucket, key)
            index: dict[str, dict[str, int]] = unpack(found[0]) if found else {}
            behind = [name for name in names if index.setdefault(name, {}).get(task, 0) < day]
            for name in behind:
                index[name][task] = day
            if not behind or s3.put_if(self._bucket, key, pack(index), found[1] if found else None):
                self._remember(known, b"1")
                return
            time.sleep(0.02 * attempt)

    def _recall(self, key: str) -> bytes | None:
        return memory.recall(f"{self._bucket}/{key}")

    def _remember(self, key: str, value: bytes) -> None:
        memory.keep(f"{self._bucket}/{key}", value)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
