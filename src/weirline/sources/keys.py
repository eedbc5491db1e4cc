"""Which rows of a load count, when a later row replaces an earlier one with the same key."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weirline.sources.file import File, FileRefused
from weirline.sources.notations import Misfit
from weirline.sources.types import Type

# A fraction that is not all zeros, and a time that is finer than Redshift's microseconds.
_FRACTION = r"\.\d*[1-9]"
_NANOSECONDS = r":\d\d[.,]\d{6}\d*[1-9]"


def bounded_database(scratch: Path) -> duckdb.DuckDBPyConnection:
    """It sorts and joins on disk what would not fit in a little memory."""
    limits = {"memory_limit": "128MB", "threads": "1", "temp_directory": str(scratch)}
    return duckdb.connect(config=dict(limits))


def latest(
    files: Sequence[File], key: Mapping[str, Type], scratch: Path, *, is_checked: bool = True
) -> np.ndarray:
    """For each row, whether no later one has its key."""
    size = sum(file.size for file in files)
    if not (key and size):
        return np.broadcast_to(True, size)
    kept = np.zeros(size, bool)
    tables, path = _keys(files, key, is_checked), str(scratch / "keys")
    with pa.ipc.new_stream(path, (first := next(tables)).schema) as spool:
        spool.write(first)
        for table in tables:
            spool.write(table)
    with bounded_database(scratch) as database, pa.OSFile(path) as spooled:
        database.register("keys", pa.ipc.open_stream(spooled))
        query = f"select max(n) from keys group by {', '.join(first.column_names[1:])}"
        for last in database.sql(query).to_arrow_reader(2**17):
            kept[last.column(0).to_numpy()] = True
    return kept


def between(
    files: Sequence[File], name: str, type: Type, low: int | None, high: int | None
) -> np.ndarray:
    """For each row, whether its integer in a column of the key lies within these."""
    if low is None or high is None:
        return np.zeros(sum(file.size for file in files), bool)
    keys = (table.column(1).to_numpy() for table in _keys(files, {name: type}, is_checked=False))
    return np.concatenate([(low <= values) & (values <= high) for values in keys])


def blurred(file: File, column: str, type: Type, stored: Type | None) -> Misfit | None:
    """A value of a key that this type could take for another, as a number takes 1.10 for 1.1."""
    profile = file.profiles[column]
    if type.kind in ("time", "zoned"):
        pattern = _NANOSECONDS
    elif (
        type.kind != "number" or type.is_integer or (profile.declared and "number" in profile.kinds)
    ):
        return None
    elif stored is None or stored.is_integer:
        pattern = _FRACTION
    else:  # The column has fractions already. A last 0 is safe only if all have as many places.
        pattern = rf"{_FRACTION}\d*0$"
    found, places = None, {type.scale}
    for start, batch in file.chunks():
        if column not in batch.columns:
            continue
        is_time = pattern == _NANOSECONDS
        values = batch.columns[column] if is_time else file.values(batch, column, type)
        row = pc.match_substring_regex(values, pattern).index(True).as_py()
        if row >= 0 and not found:
            found = Misfit(start + row, batch.columns[column][row].as_py())
        fractions = pc.replace_substring_regex(values, r"^[^.]*\.?", "")
        places |= set(pc.binary_length(fractions).drop_null().unique().to_pylist())
    is_even = pattern not in (_NANOSECONDS, _FRACTION) and stored == type and len(places) == 1
    return None if is_even else found


def _keys(files: Sequence[File], key: Mapping[str, Type], is_checked: bool) -> Iterator[pa.Table]:
    count = 0
    for file in files:
        for start, chunk in file.chunks():
            columns = {"n": np.arange(count, count := count + chunk.size)}
            for name, type in key.items():
                if is_checked and name not in file.profiles:
                    has = ", ".join(file.profiles)
                    raise FileRefused(
                        file.name, f"lacks the key's column {name}. It has {has:.300}."
                    )
                if (values := file.values(chunk, name, type)).null_count and is_checked:
                    row = start + values.is_null().index(True).as_py()
                    raise file.refuse(name, Misfit(row, ""), "is no value, and a key needs one.")
                columns[f"key{len(columns)}"] = type.comparable(type.write(values))
            yield pa.table(columns)
