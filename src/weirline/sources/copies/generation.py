"""A whole load of a copy and the loads that follow it, which together make the table."""

import uuid
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from botocore.exceptions import ClientError

from weirline import threads
from weirline.config import LoadOptions
from weirline.sources import entry_files
from weirline.sources.copies import columns, parts
from weirline.sources.copies.differences import Hashes
from weirline.sources.copies.parts import Parts
from weirline.sources.copies.records import Copied
from weirline.sources.log import Entry, Log
from weirline.sources.types import BIGINT

# Past any of these, a generation is restated as one load, so that the landing stays bounded.
MAX_LOADS = 48
MAX_CHANGES = 1_000_000  # rows, and no more than the table has if that is over SMALL
SMALL = 10_000
TOUCHED = {columns.ROW: BIGINT}


def new_id() -> str:
    return uuid.uuid4().hex[:16]


def entry_of(id: str, copied: Copied, whole: bool = False, **counts: int) -> Entry:
    entry = Entry(id=id, files=[], options=LoadOptions(), headers=[], copied=copied)
    return entry.but(replace=whole, whole=whole, **counts)


def of(entry: Entry) -> Copied:
    assert entry.copied
    return entry.copied


class Generation:
    """As the log stood when it was made."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._numbers = range(max(1, log.summary.start), log.summary.length + 1)
        newest = log.last_change()
        self.last = newest[1].copied if newest else None

    @cached_property
    def entries(self) -> list[Entry]:
        found = threads.each(
            lambda n: list(self.log.among([n])), self._numbers, entry_files.DOWNLOADS
        )
        return [entry for each in found for _, entry in each]

    @property
    def loads(self) -> list[str]:
        return [entry.id for entry in self.entries]

    @property
    def is_long(self) -> bool:
        changes = sum(of(entry).size for entry in self.entries[1:])
        most = min(MAX_CHANGES, max(SMALL, self.last.rows if self.last else 0))
        return len(self.entries) > MAX_LOADS or changes > most

    def hashes(self, scratch: Path) -> list[Path]:
        def download(key: str) -> Path:
            try:
                self.log.landing.download(key, path := scratch / f"{parts.load_of(key)}.parquet")
            except ClientError as error:
                if error.response["Error"]["Code"] != "NoSuchKey":
                    raise
                raise parts.deleted(key) from None
            return path

        keys = filter(None, (of(entry).hashes for entry in self.entries))
        return threads.each(download, keys, entry_files.DOWNLOADS)

    def rows(self, wanted: np.ndarray | None = None) -> Iterator[dict[str, pa.Array]]:
        """The table's rows, or those with these hashes."""
        landing, gone = self.log.landing, np.empty(0, np.int64)
        for copied in map(of, reversed(self.entries)):
            for _, rows in Parts(landing, copied.parts, columns.types(copied.shape)).read():
                hashes = row_hashes(rows)
                stands = ~np.isin(hashes, gone)
                stands &= True if wanted is None else np.isin(hashes, wanted)
                if stands.any():
                    yield parts.arrays(rows.filter(stands))
            touched = Parts(landing, copied.touched, TOUCHED).read()
            gone = np.concatenate([gone, *(row_hashes(rows) for _, rows in touched)])

    def restated(self) -> Entry:
        """Land one whole load with the same rows."""
        assert self.last
        id, landing = new_id(), self.log.landing
        folder = parts.folder(self.log.table, id)
        writer = parts.Writer(landing, f"{folder}rows/", columns.types(self.last.shape))
        for rows in self.rows():
            writer.add(rows)
        with (
            entry_files.scratch_folder() as scratch,
            closing(Hashes(scratch, self.hashes(scratch), None)) as hashes,
        ):
            hashes.restate(path := scratch / "restated.parquet")
            key = land_hashes(self.log, id, path)
        changes = {"hashes": key, "parts": writer.finish(), "earlier": self.loads}
        copied = of(self.entries[0]).model_copy(update=changes | {"is_restated": True})
        totals = {"rows": self.last.rows, "total": self.last.total}
        return entry_of(id, copied.model_copy(update=totals), whole=True)

    def prune(self, earlier_too: bool = False) -> None:
        """Delete what no load of this generation or of the one before needs, and failed tries."""
        first = [] if earlier_too else self.entries[:1]
        kept = {*self.loads, *(id for entry in first for id in of(entry).earlier)}
        keys = self.log.landing.keys(parts.folder(self.log.table))
        self.log.landing.delete([key for key in keys if parts.load_of(key) not in kept])


def row_hashes(rows: pa.Table) -> np.ndarray:
    return np.asarray(rows[columns.ROW].cast(pa.int64()))


def land_hashes(log: Log, id: str, path: Path) -> str:
    key = f"{parts.folder(log.table, id)}hashes.parquet"
    with path.open("rb") as file:
        log.landing.upload(key, file)
    return key
