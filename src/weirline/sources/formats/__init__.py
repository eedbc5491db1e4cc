"""Open a file of any format that loads, gzipped or not, in bounded memory."""

import gzip
import json
import zlib
from pathlib import Path, PurePosixPath

import charset_normalizer

from weirline.progress import say
from weirline.sources.formats import delimited, json_records, parquet
from weirline.sources.log import MAX_FILE_BYTES, TOO_LARGE
from weirline.sources.rows import Rows, Unreadable

_BLOCK = 2**20
_DELIMITED = {"csv", "tsv", "tab", "psv"}
_JSON = {"json", "jsonl", "ndjson"}
_OTHERS = {"parquet", "pq", "parq", "txt", "dat", "data", "log"}
_WAY_OUT = "Save it as CSV, TSV, JSON, JSON Lines or Parquet."


def read(path: Path, name: str) -> Rows:
    """`path` is a scratch copy, which is changed. `name` is what its owner calls it."""
    ending = PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix[1:]
    if _head(path).startswith(b"\x1f\x8b"):
        _unzip(path)
    if _head(path).startswith(b"PAR1") and ending not in _DELIMITED:
        return parquet.read(path)
    if ending.isalpha() and ending not in _DELIMITED | _JSON | _OTHERS:
        raise Unreadable(f"is a .{ending} file, which does not load. {_WAY_OUT}")
    _to_utf8(path, name)
    head = _head(path).lstrip()
    if b"\0" in head and b"\0" in head.splitlines()[0]:
        raise Unreadable(f"is not text. {_WAY_OUT}")
    if not head:
        raise Unreadable("is empty.")
    if ending in _JSON or (head[0] in b"[{" and ending not in _DELIMITED):
        return json_records.read(path, name, is_lines=ending in ("jsonl", "ndjson"))
    return delimited.read(path, name)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _unzip(path: Path) -> None:
    try:
        with gzip.open(path) as packed, path.with_suffix(".new").open("wb") as plain:
            while block := packed.read(_BLOCK):
                if plain.tell() > MAX_FILE_BYTES:
                    raise Unreadable(TOO_LARGE)
                plain.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Unreadable("is a gzip file that is cut off or damaged.") from None
    path.with_suffix(".new").replace(path)


def _to_utf8(path: Path, name: str) -> None:
    try:
        _recode(path, json.detect_encoding(_head(path)))  # UTF-8, 16 or 32, by its first bytes
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 2000) : error.start + 2000]
        try:
            if not charset_normalizer.from_bytes(near, cp_isolation=["cp1252"]):
                raise error
            _recode(path, "cp1252")
        except UnicodeDecodeError:
            raise Unreadable(f"is not text in UTF-8, UTF-16 or Windows-1252. {_WAY_OUT}") from None
        say(f"{name} is not UTF-8, and is read as Windows-1252.")


def _recode(path: Path, encoding: str) -> None:
    with (
        path.open(encoding=encoding, newline="") as text,
        path.with_suffix(".new").open("w", encoding="utf-8", newline="") as copy,
    ):
        while block := text.read(_BLOCK):
            copy.write(block)
    path.with_suffix(".new").replace(path)
