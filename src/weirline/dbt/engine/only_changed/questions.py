"""A node's question, which comes through dbt's log, and its answer, which goes by a named pipe."""

import csv
import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from weirline.dbt.engine.queries import Rows
from weirline.dbt.overlay.orders import name_of


class Questions:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.pipes = f"{folder}/"
        self._rows: dict[str, SimpleQueue[Rows]] = defaultdict(SimpleQueue)
        self._thread = threading.local()

    def expect(self, ids: Iterable[str]) -> None:
        for pipe in (Path(self.pipes + name_of(id)) for id in ids):
            if not pipe.exists():
                os.mkfifo(pipe, 0o600)

    def answer(self, id: str, think: Callable[[], Mapping[str, Any]]) -> None:
        """In a thread of its own, since that may take a scan. The node waits meanwhile."""

        def work() -> None:
            self._thread.node, answer = id, {}
            try:
                answer = dict(think())
            finally:
                self._send(id, answer)  # With no answer, the node is built.

        threading.Thread(target=work, daemon=True).start()

    @property
    def is_answering(self) -> bool:
        return hasattr(self._thread, "node")

    def query(self, sql: str) -> Rows:
        """Have the waiting node run a query on its own session."""
        id = self._thread.node
        self._send(id, {"query": sql})
        return self._rows[id].get()

    def rows_came(self, id: str, rows: Rows) -> None:
        self._rows[id].put(rows)

    def _send(self, id: str, message: Mapping[str, Any]) -> None:
        """As the header of a CSV file, which is what the macro can read."""
        with Path(self.pipes + name_of(id)).open("w", encoding="utf-8", newline="") as pipe:
            csv.writer(pipe).writerow([json.dumps(message)])
