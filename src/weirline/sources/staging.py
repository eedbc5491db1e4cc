"""A load's rows on their way to the warehouse: as CSV in the bucket for COPY, or else by INSERT."""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from redshift_connector import Connection

from weirline.aws import s3
from weirline.sources import inserts
from weirline.sources.file import File
from weirline.sources.log import Log
from weirline.sources.types import Type
from weirline.warehouse.sql import identifier, literal

PART_BYTES = 16 * 2**20  # Redshift's slices each read a part


class Sendable(Protocol):
    """Rows that can be added to a table."""

    @property
    def columns(self) -> Collection[str]: ...

    def send(self, connection: Connection, table: str) -> None: ...


@dataclass(frozen=True)
class Staged:
    """Rows that wait in the bucket."""

    url: str
    columns: Sequence[str]
    null: str
    role: str

    def send(self, connection: Connection, table: str) -> None:
        connection.cursor().execute(
            f"copy {table} ({', '.join(map(identifier, self.columns))}) from {literal(self.url)} "
            f"iam_role {literal(self.role)} csv "
            f"{'' if self.null else 'emptyasnull '}null as '{self.null}' "
            "timeformat 'auto' roundec compupdate off"
        )


@dataclass(frozen=True)
class Unstaged:
    """Rows that are still in their files, and go to the warehouse by INSERT."""

    files: Sequence[File]
    columns: Mapping[str, Type]
    kept: np.ndarray

    def send(self, connection: Connection, table: str) -> None:
        types = {name: str(type) for name, type in self.columns.items()}
        inserts.insert(connection, table, types, self._pieces())

    def _pieces(self) -> Iterator[pa.Table]:
        start = 0
        for file in self.files:
            for _, chunk in file.chunks():
                columns = {
                    name: _bound(file.values(chunk, name, type), type)
                    for name, type in self.columns.items()
                }
                yield pa.table(columns).filter(self.kept[start : (start := start + chunk.size)])


def stage(
    log: Log,
    files: Sequence[File],
    types: Mapping[str, Type],
    kept: np.ndarray,
    role: str | None,
) -> Staged | Unstaged:
    """Make ready these columns of the rows that are `kept`. The bucket expires what is staged.

    Without a `role` of the stack's, the warehouse has no right to read the bucket.
    """
    if not role:
        return Unstaged(files, types, kept)
    bucket, prefix = log.landing.bucket, f"staging/{log.table}/{uuid.uuid4().hex}/"
    profiles = [file.profiles[name] for file in files for name in types if name in file.profiles]
    # Null is an empty cell, unless that could be taken for empty text or for an empty line.
    unclear = any(profile.has_empty for profile in profiles) or (
        len(types) == 1 and _has_null(files, types)
    )
    null = uuid.uuid4().hex if unclear else ""
    part, parts, start = bytearray(), 0, 0
    for file in files:
        for _, chunk in file.chunks():
            cells = [_cells(file.values(chunk, name, type), type) for name, type in types.items()]
            rows = lines(cells, null)
            if not (mine := kept[start : (start := start + chunk.size)]).all():
                rows = rows.filter(mine)
            part += as_bytes(rows)
            if len(part) > PART_BYTES or (part and start == len(kept)):
                s3.put(bucket, f"{prefix}{(parts := parts + 1):05}.csv", bytes(part))
                part.clear()
    return Staged(f"s3://{bucket}/{prefix}", list(types), null, role)


def _has_null(files: Sequence[File], types: Mapping[str, Type]) -> bool:
    ((name, type),) = types.items()
    chunks = ((file, chunk) for file in files for _, chunk in file.chunks())
    return any(file.values(chunk, name, type).null_count for file, chunk in chunks)


def _cells(values: pa.Array, type: Type) -> pa.Array:
    return quoted(values) if type.kind == "text" else type.write(values)


def quoted(values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', pc.replace_substring(values, '"', '""'), '"', "")


def lines(cells: Sequence[pa.Array], null: str) -> pa.Array:
    joined = pc.binary_join_element_wise(
        *cells, ",", null_handling="replace", null_replacement=null
    )
    return pc.binary_join_element_wise(joined, "", "\n")


def as_bytes(texts: pa.Array) -> pa.Buffer:
    """All of them, one after another."""
    return (texts.buffers()[2] or pa.py_buffer(b""))[: pc.sum(pc.binary_length(texts)).as_py() or 0]


def _bound(values: pa.Array, type: Type) -> pa.Array:
    if type.kind != "text":
        return type.write(values)
    if type.is_character:
        return values
    # COPY takes an empty cell for null in a column such as TIME or SUPER.
    return pc.if_else(pc.equal(values, ""), None, values)
