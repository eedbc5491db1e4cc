"""The files of an UNLOAD, from the rows that PostgreSQL copies out as text."""

import bz2
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import quote

from weirline.local.redshift.dialect.copy import Column, Transfer
from weirline.local.redshift.dialect.tokens import Refused
from weirline.local.redshift.s3 import parquet_csv
from weirline.local.redshift.s3.objects import Objects

Row = Sequence[str | None]

_ESCAPES = dict(zip("bfnrtv\\", "\b\f\n\r\t\v\\", strict=True))
_COMPRESSION: dict[str, tuple[Callable[..., Any], str]] = {
    "gzip": (gzip.open, ".gz"),
    "bzip2": (bz2.open, ".bz2"),
}
_BARE_IN_JSON = {"int2", "int4", "int8", "numeric", "float4", "float8", "super"}


def write(objects: Objects, unload: Transfer, columns: Sequence[Column], rows: IO[bytes]) -> None:
    """`rows` begins with the line that names the columns."""
    rows.seek(0)
    options, names = unload.options, rows.readline()[:-1].decode().split("\t")
    columns = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    if unknown := set(unload.names) - set(names):
        raise Refused(f"The partition column {min(unknown)} is not in the query's result")
    if options.keys() & {"json", "parquet"} and len(set(names)) < len(names):
        raise Refused("Column names must be unique in JSON and Parquet")
    kept = [i for i, name in enumerate(names) if "include" in options or name not in unload.names]
    partitions = _partitions(unload, columns, rows)
    existing = [url for prefix in partitions for url in objects.under(prefix)]
    if "cleanpath" in options:
        for url in existing:
            objects.delete(url)
    elif existing and "allowoverwrite" not in options:
        raise Refused(
            "Specified unload destination on S3 is not empty. Consider using a different bucket / "
            "prefix, manually removing the target files in S3, or using the ALLOWOVERWRITE option."
        )
    entries = []
    with TemporaryDirectory() as folder:
        for prefix, offsets in partitions.items():
            part = ([row[i] for i in kept] for row in _read(rows, offsets, columns))
            path, suffix = _file(Path(folder, "part"), unload, [columns[i] for i in kept], part)
            if "extension" in options:
                suffix = "." + options["extension"].lstrip(".")
            serial = options.get("parallel") in ("off", "false")
            objects.put(url := prefix + ("000" if serial else "0000_part_00") + suffix, path)
            entries.append({"url": url, "meta": {"content_length": path.stat().st_size}})
        if "manifest" in options:
            (path := Path(folder, "manifest")).write_text(json.dumps({"entries": entries}))
            objects.put(unload.url + "manifest", path)


def _partitions(
    unload: Transfer, columns: Sequence[Column], rows: IO[bytes]
) -> dict[str, list[int]]:
    """For each prefix that gets a file, where its rows begin."""
    found = defaultdict[str, list[int]](list, {} if unload.names else {unload.url: []})
    offset = rows.tell()
    for line in rows:
        prefix = unload.url
        if unload.names:
            row = dict(zip((c.name for c in columns), _row(line, columns), strict=True))
            prefix = prefix.removesuffix("/") + "/"
            for name in unload.names:
                value = row[name]
                folder = "__HIVE_DEFAULT_PARTITION__" if value is None else quote(value, safe=" ")
                prefix += f"{name}={folder}/"
        found[prefix].append(offset)
        offset += len(line)
    return found


def _read(rows: IO[bytes], offsets: Iterable[int], columns: Sequence[Column]) -> Iterator[Row]:
    for offset in offsets:
        rows.seek(offset)
        yield _row(rows.readline(), columns)


def _row(line: bytes, columns: Sequence[Column]) -> Row:
    def field(text: str, column: Column) -> str | None:
        if text == "\\N":
            return None
        if column.type == "bytea":
            return text.removeprefix("\\\\x")
        return re.sub(r"\\(.)", lambda found: _ESCAPES[found[1]], text) if "\\" in text else text

    return list(map(field, line[:-1].decode().split("\t"), columns))


def _file(
    path: Path, unload: Transfer, columns: Sequence[Column], rows: Iterable[Row]
) -> tuple[Path, str]:
    """The file, and the end of its name."""
    options = unload.options
    opener, suffix = next((how for c, how in _COMPRESSION.items() if c in options), (open, ""))
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        if "parquet" in options:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        elif "json" in options:
            file.writelines("{" + ",".join(map(_member, row, columns)) + "}\n" for row in rows)
            suffix = ".json" + suffix
        else:
            line = _delimited(unload)
            if "header" in options:
                file.write(line([column.name for column in columns]))
            file.writelines(map(line, rows))
    if "parquet" in options:
        return parquet_csv.from_json_lines(path, columns), ".parquet"
    return path, suffix


def _member(value: str | None, column: Column) -> str:
    bare = value and column.type in _BARE_IN_JSON and not value.endswith(("NaN", "Infinity"))
    return f"{json.dumps(column.name)}:{value if bare else json.dumps(value, ensure_ascii=False)}"


def _delimited(unload: Transfer) -> Callable[[Row], str]:
    options, mark = unload.options, unload.delimiter
    quotes = '"' if "csv" in options else "\"'" * ("addquotes" in options)
    special = re.compile(
        "[" + re.escape(f"{mark}\r\n{quotes}" + "\\" * ("escape" in options)) + "]"
    )

    def field(value: str | None) -> str:
        if value is None:
            value = options.get("null", "")
        elif "escape" in options:
            value = special.sub(r"\\\g<0>", value)
        elif "csv" in options and special.search(value):
            return '"' + value.replace('"', '""') + '"'
        return f'"{value}"' if "addquotes" in options else value

    return lambda row: mark.join(map(field, row)) + "\n"
