"""A copy's rows in the landing, as files of CSV that the warehouse can COPY as they are.

copies/SCHEMA.TABLE/LOAD/rows/plain/00001.csv     null is an empty cell
copies/SCHEMA.TABLE/LOAD/rows/marked/00002.csv    some text is empty, so null is written LOAD
copies/SCHEMA.TABLE/LOAD/rows/insert/00003.csv    the same, with empty bytes, which COPY makes null
copies/SCHEMA.TABLE/LOAD/touched/plain/…          the hashes whose rows are deleted first
copies/SCHEMA.TABLE/LOAD/hashes.parquet           see differences.py
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from redshift_connector import Connection

from weirline.sources import inserts, staging
from weirline.sources.copies.columns import VARBYTE
from weirline.sources.copies.server import TableFailed
from weirline.sources.landing import ROOT, Landing
from weirline.sources.types import Type

COPIES = "copies/"
PLAIN, MARKED, INSERT = "plain", "marked", "insert"


def folder(table: str, load: str = "") -> str:
    return f"{COPIES}{table}/{load}{'/' if load else ''}"


def load_of(key: str) -> str:
    return key.split("/")[2]


class Writer:
    def __init__(self, landing: Landing, prefix: str, types: Mapping[str, Type]) -> None:
        self._landing, self._prefix, self._types = landing, prefix, types
        self._held = {kind: bytearray() for kind in (PLAIN, MARKED, INSERT)}
        self._keys: list[str] = []

    def add(self, rows: Mapping[str, pa.Array]) -> None:
        """Each column is text."""
        for name in (name for name, type in self._types.items() if type == VARBYTE):
            if (is_empty := pc.fill_null(pc.equal(rows[name], ""), False)).true_count:
                self._hold({n: values.filter(is_empty) for n, values in rows.items()}, INSERT)
                rows = {n: values.filter(pc.invert(is_empty)) for n, values in rows.items()}
        texts = (rows[name] for name, type in self._types.items() if type.is_character)
        has_empty = any(pc.min(pc.binary_length(values)).as_py() == 0 for values in texts)
        self._hold(rows, MARKED if has_empty else PLAIN)

    def _hold(self, rows: Mapping[str, pa.Array], kind: str) -> None:
        self._held[kind] += csv(rows, self._types, _null(f"{self._prefix}{kind}/"))
        if len(self._held[kind]) > staging.PART_BYTES:
            self._flush(kind)

    def finish(self) -> list[str]:
        for kind in self._held:
            self._flush(kind)
        return self._keys

    def _flush(self, kind: str) -> None:
        if held := self._held[kind]:
            self._keys.append(f"{self._prefix}{kind}/{len(self._keys) + 1:05}.csv")
            self._landing.write(self._keys[-1], bytes(held))
            held.clear()


@dataclass(frozen=True)
class Parts:
    """Some files with the same columns."""

    landing: Landing
    keys: Sequence[str]
    columns: Mapping[str, Type]
    role: str | None = None  # with which the warehouse may read them

    def send(self, connection: Connection, table: str) -> None:
        copied = {key for key in self.keys if self.role and _kind(key) != INSERT}
        if others := [key for key in self.keys if key not in copied]:
            types = {name: str(type) for name, type in self.columns.items()}
            pieces = Parts(self.landing, others, self.columns).read()
            inserts.insert(connection, table, types, (rows for _, rows in pieces))
        if not (copied and self.role):
            return
        self.check_all_there()
        for prefix in sorted({key.rpartition("/")[0] + "/" for key in copied}):
            url = f"s3://{self.landing.bucket}/{ROOT}{prefix}"
            staging.Staged(url, list(self.columns), _null(prefix), self.role).send(
                connection, table
            )

    def check_all_there(self) -> None:
        """COPY takes whatever it finds under a prefix."""
        folders = {key.rsplit("/", 2)[0] + "/" for key in self.keys}
        there = {key for each in folders for key in self.landing.keys(each)}
        for key in sorted(set(self.keys) - there):
            raise deleted(key)

    def read(self) -> Iterator[tuple[str, pa.Table]]:
        for key in self.keys:
            if (text := self.landing.read(key)) is None:
                raise deleted(key)
            if text:
                yield key, parse(text, dict.fromkeys(self.columns, pa.string()), _null(key))

    def replace(self, key: str, rows: pa.Table) -> None:
        self.landing.write(key, bytes(csv(arrays(rows), self.columns, _null(key))))


def deleted(key: str) -> TableFailed:
    return TableFailed(
        f"landing/{key} was deleted. Restore its version, or name the table in the DAG's param "
        "`afresh`, which gives up any deleted rows that it has kept."
    )


def arrays(rows: pa.Table) -> dict[str, pa.Array]:
    return {name: rows[name].combine_chunks() for name in rows.column_names}


def csv(rows: Mapping[str, pa.Array], types: Mapping[str, Type], null: str) -> pa.Buffer:
    cells = [staging.quoted(rows[n]) if t.kind == "text" else rows[n] for n, t in types.items()]
    return staging.as_bytes(staging.lines(cells, null))


def parse(text: bytes, types: Mapping[str, Any], null: str = "") -> pa.Table:
    """A quoted cell is never null."""
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(
            column_names=list(types), use_threads=False, block_size=len(text) + 1
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[null],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _kind(key: str) -> str:
    return key.split("/")[4]


def _null(key: str) -> str:
    return "" if _kind(key) == PLAIN else load_of(key)
