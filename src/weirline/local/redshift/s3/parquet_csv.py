"""Parquet to CSV and back, by DuckDB."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from weirline.local.redshift.dialect.copy import Column, Transfer
from weirline.local.redshift.dialect.tokens import Refused, identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# For each type of column: what UNLOAD writes, and what COPY takes. Redshift converts no others.
_TYPES = {
    "int2": ("smallint", "U?(TINYINT|SMALLINT|INTEGER)"),
    "int4": ("integer", "U?(TINYINT|SMALLINT|INTEGER)"),
    "int8": ("bigint", "U?(TINYINT|SMALLINT|INTEGER|BIGINT)"),
    "float4": ("float", "FLOAT"),
    "float8": ("double", "FLOAT|DOUBLE"),
    "numeric": ("decimal", "DECIMAL.*"),
    "bool": ("boolean", "BOOLEAN"),
    "date": ("date", "DATE"),
    "time": ("time", "TIME( .*)?"),
    "timestamp": ("timestamp", "TIMESTAMP.*"),
    "timestamptz": ("timestamp", "TIMESTAMP.*"),
    "bytea": ("blob", "BLOB|VARCHAR"),
    "super": ("varchar", ".*"),
}
_TEXT = ("varchar", "VARCHAR|BLOB|JSON|UUID|ENUM.*")


def to_csv(path: Path, copy: Transfer, columns: Sequence[Column]) -> Path:
    """Columns are matched by their order, not their names."""
    with _connect() as duck:
        file = duck.read_parquet(str(path))
        missing = len(columns) - len(file.columns)
        if missing < 0 or (missing and "fillrecord" not in copy.options):
            raise Refused(
                f"Unmatched number of columns between table ({len(columns)}) "
                f"and file ({len(file.columns)})"
            )
        values = [
            _value(f"#{place}", str(kind), column, "serializetojson" in copy.options)
            for place, (kind, column) in enumerate(zip(file.types, columns, strict=False), 1)
        ]
        selected = file.project(", ".join([*values, *["null"] * missing]))
        selected.to_csv(str(target := path.with_suffix(".csv")), header=False, quoting="all")
    return target


def from_json_lines(path: Path, columns: Sequence[Column]) -> Path:
    """Each line is an array of one row's values, as text."""
    values = []
    for place, column in enumerate(columns, 1):
        kind, value = _TYPES.get(column.type, _TEXT)[0], f"fields[{place}]"
        if kind == "decimal":
            kind += f"({column.size}, {column.scale})" if column.size else "(38, 18)"
        value = {"blob": f"unhex({value})"}.get(kind, value)
        value += "::timestamptz" * (column.type == "timestamptz")
        values.append(f"{value}::{kind} as {identifier(column.name)}")
    lines = "select json::varchar[] as fields from read_json_objects(?, format = newline_delimited)"
    with _connect() as duck:
        rows = duck.sql(f"select {', '.join(values)} from ({lines})", params=[str(path)])
        rows.to_parquet(str(target := path.with_suffix(".parquet")))
    return target


def _value(field: str, kind: str, column: Column, serialize: bool) -> str:
    nested = kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))
    if nested and not serialize:
        raise Refused(f"The nested data for {column.name} needs the SERIALIZETOJSON option")
    if column.type == "super" or (nested and column.is_text):
        return f"to_json({field})::varchar"
    if kind != '"NULL"' and not re.fullmatch(_TYPES.get(column.type, _TEXT)[1], kind):
        raise Refused(
            f"The file has an incompatible Parquet schema for column {column.name}: "
            f"it holds {kind}, and the table {column.type}"
        )
    if column.type == "bytea":
        return rf"'\x' || hex({field})"
    if column.type == "timestamptz":
        return f"{field}::timestamptz"
    if column.type == "numeric":
        return f"trunc({field}, {column.scale})"
    return f"decode({field})" if kind == "BLOB" else field


def _connect() -> "DuckDBPyConnection":
    import duckdb  # slow to import, and few loads need it

    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    duck.execute("set timezone = 'UTC'; set enable_progress_bar = false")
    return duck
