"""Parquet. Each column keeps its type, and what is nested becomes JSON text."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
from pyarrow import types

from weirline.sources.formats import json_records
from weirline.sources.rows import Chunk, Rows, Unreadable, column_names

CHUNK_BYTES = 4 * 2**20


def read(path: Path) -> Rows:
    return Rows(_chunks(path), lambda row: f"row {row + 1}")


def _chunks(path: Path) -> Iterator[Chunk]:
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            names = column_names(file.schema_arrow.names)
            kinds = dict(zip(names, map(_kinds, file.schema_arrow.types), strict=True))
            yield Chunk(0, dict.fromkeys(names, pa.array([], pa.string())), kinds)
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                size = CHUNK_BYTES * group.num_rows // max(1, group.total_byte_size)
                size = max(1, min(size, 200_000 // max(1, len(names))))
                for batch in file.iter_batches(size, [index], use_threads=False):
                    texts = dict(zip(names, map(_text, batch.columns), strict=True))
                    yield Chunk(len(batch), texts, kinds)
    except (pa.ArrowException, OSError, TypeError, ValueError, OverflowError) as error:
        raise Unreadable(f"cannot be read as Parquet: {error!s:.200}") from None


def _kinds(type: pa.DataType) -> set[str]:
    if types.is_dictionary(type):
        return _kinds(type.value_type)
    if types.is_timestamp(type) or types.is_date(type):
        return {"zoned" if getattr(type, "tz", None) else "time"}
    if types.is_floating(type):
        return {"number", "float"}
    if types.is_integer(type) or types.is_decimal(type):
        return {"number"}
    return {"boolean"} if types.is_boolean(type) else set()


def _text(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ExtensionArray) and column.type != pa.uuid():
        column = column.storage
    type = column.type
    if types.is_timestamp(type):
        zone = type.tz and "UTC"
        column = column.cast(pa.timestamp(type.unit, zone))
        with suppress(pa.ArrowInvalid):  # nanoseconds, which only text can hold
            column = column.cast(pa.timestamp("us", zone))
    if type == pa.uuid():
        return pa.array([one and str(one) for one in column.to_pylist()], pa.string())
    if types.is_nested(type):
        values = column.to_pylist(maps_as_pydicts="strict")
        return pa.array([v if v is None else json_records.text(v) for v in values], pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:  # bytes that are not text
        return pa.array([v if v is None else v.hex() for v in column.to_pylist()], pa.string())
