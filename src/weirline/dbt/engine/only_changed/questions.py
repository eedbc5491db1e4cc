"""A node's question, which comes through dbt's log, and its answer, which goes by a named pipe."""

import csv
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from weirline.dbt.engine.queries import QueryFailed, Rows
from weirline.dbt.overlay.orders import name_of


class Questions:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.pipes = f"{folder}/"
        # For each node that may still ask, the rows that it has sent. None says that it has ended.
        self._rows: dict[str, SimpleQueue[Rows | None]] = {}
        self._thread = threading.local()

    def expect(self, ids: Iterable[str]) -> None:
        for id in set(ids) - self._rows.keys():
            os.mkfifo(self._pipe(id), 0o600)
            self._rows[id] = SimpleQueue()

    def close(self, ids: Iterable[str]) -> None:
        """These will ask no more. Wake any thread that waits for one to read or to reply."""
        for id in self._rows.keys() & set(ids):
            reader = os.open(self._pipe(id), os.O_RDONLY | os.O_NONBLOCK)
            self._pipe(id).unlink()
            os.close(reader)
            self._rows.pop(id).put(None)

    def answer(self, id: str, think: Callable[[], Mapping[str, Any]]) -> None:
        """In a thread of its own, since that may take a scan. The node waits meanwhile."""
        rows = self._rows[id]

        def work() -> None:
            self._thread.node, self._thread.rows, answer = id, rows, {}
            try:
                answer = dict(think())
            finally:
                with suppress(OSError):  # It has ended.
                    self._send(id, answer)  # With no answer, the node is built.

        threading.Thread(target=work, daemon=True).start()

    @property
    def is_answering(self) -> bool:
        return hasattr(self._thread, "node")

    def query(self, sql: str) -> Rows:
        """Have the waiting node run a query on its own session."""
        self._send(self._thread.node, {"query": sql})
        rows: Rows | None = self._thread.rows.get()
        if rows is None:
            raise QueryFailed("the query failed")
        return rows

    def rows_came(self, id: str, rows: Rows) -> None:
        self._rows[id].put(rows)

    def _send(self, id: str, message: Mapping[str, Any]) -> None:
        """As the header of a CSV file, which is what the macro can read."""
        descriptor = os.open(self._pipe(id), os.O_WRONLY)
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as pipe:
            csv.writer(pipe).writerow([json.dumps(message)])

    def _pipe(self, id: str) -> Path:
        return Path(self.pipes + name_of(id))
