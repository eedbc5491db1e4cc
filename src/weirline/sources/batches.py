"""Load a batch into its tables: all of them, or none if one is refused."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, suppress

from weirline.config import LoadOptions
from weirline.deployment import Warehouse
from weirline.errors import BadInput
from weirline.sources import loader
from weirline.sources.journal import Batch, Journal
from weirline.sources.landing import Landing
from weirline.sources.log import Entry, Log
from weirline.sources.outcome import Rehearsed


class _GatedLog(Log):
    """An entry is appended between the warehouse's accepting it and the commit.

    A gate is called at that moment. If it raises, the load is rolled back.
    """

    gate: Callable[[], None] | None = None

    def append(self, entry: Entry) -> bool:
        if self.gate:
            self.gate()
        return super().append(entry)


def _end_rehearsal() -> None:
    raise Rehearsed


class Tables:
    """The tables of one task."""

    def __init__(self, journal: Journal, landing: Landing, warehouse: Warehouse) -> None:
        self._journal, self._landing, self.warehouse = journal, landing, warehouse
        self._logs: dict[str, _GatedLog] = {}

    def log(self, table: str) -> _GatedLog:
        if table not in self._logs:
            self._logs[table] = _GatedLog(self._landing, table)
        return self._logs[table]

    def entry(self, table: str, id: str) -> Entry | None:
        number = self.log(table).summary.entries.get(id)
        return self.log(table).entry(number) if number else None

    def begin(self, batch: Batch) -> None:
        """Commit the batch to the journal with its first table, unless a table refuses it."""
        (first, entry), *others = batch.entries.items()
        for table, other in others:
            if other.files:
                # What a rehearsal says of new columns has not happened yet.
                with suppress(Rehearsed), redirect_stderr(io.StringIO()):
                    self.load(table, other, _end_rehearsal)
        self.load(first, entry, lambda: self._journal.commit(batch))

    def finish(self, batch: Batch, options: LoadOptions) -> list[BadInput]:
        """Load a pending batch. The task's options of today can mend a late refusal.

        Rows that replace a table's are given up if it refuses them, as it does once it has
        newer ones, since the next run brings them all again. Those refusals are returned.
        """
        given_up = []
        for table, entry in batch.entries.items():
            log = self.log(table)
            if batch.id in log.summary.entries and log.is_settled:
                continue
            mended = options.model_copy(update={"key": entry.options.key})
            try:
                self.load(table, entry.but(options=mended))
            except BadInput as refusal:
                if not entry.replace:
                    raise
                given_up.append(refusal)
        self._journal.strike(batch)
        return given_up

    def load(self, table: str, entry: Entry, gate: Callable[[], None] | None = None) -> None:
        log = self.log(table)
        log.gate = gate
        with loader.opened(log, self.warehouse) as opened:
            opened.load(entry)
