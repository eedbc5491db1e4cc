"""Open a file of any format that loads, gzipped or not, in bounded memory.

A file's first reading is worked out from its bytes, its name and the options, and is checked
against the whole file. Later the stored reading is followed, and nothing is checked again.
"""

import gzip
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import chardet

from weirline.config import LoadOptions
from weirline.sources.formats import cleaned, delimited, dialect, json_records, parquet, workbook
from weirline.sources.log import MAX_FILE_BYTES, TOO_LARGE
from weirline.sources.reading import Reading
from weirline.sources.rows import Rows, Unreadable, option

DELIMITED = {"csv", "tsv", "tab", "psv"}
JSON_LINES = {"jsonl", "ndjson"}
JSON = {"json", "geojson", *JSON_LINES}
_OTHERS = {"parquet", "pq", "parq", "txt", "dat", "data", "log"}
_WAY_OUT = "Save it as CSV, TSV, Excel's .xlsx, JSON, JSON Lines or Parquet."
_BLOCK = 2**20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")
# Text in these would pass for Windows-1252. They are too like others to be taken unasked.
_SUSPECTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030")
_SUSPICION = 0.025  # a lone accent seldom scores this much as another script; its words do


def read(path: Path, name: str, options: LoadOptions) -> Rows:
    """`path` is a scratch copy, which is changed. `name` is what its owner calls it."""
    unzip(path)
    named, start = ending(name), head(path)
    if start.startswith(cleaned.START):
        return cleaned.read(path, None)
    if start.startswith(b"PAR1") and named not in DELIMITED:
        return parquet.read(path, Reading(format="parquet"), is_first=True)
    if start.startswith(workbook.XLS) or (start.startswith(b"PK") and zipfile.is_zipfile(path)):
        return workbook.read(path, workbook.reading(path, options), options)
    if named in ("xlsx", "xlsm", "parquet") and not options.separator:
        raise Unreadable(f"is cut off or damaged, or is no .{named} file. {_WAY_OUT}")
    is_known = named in DELIMITED | JSON | _OTHERS or not named.isalpha()
    if not (is_known or options.separator or options.records):
        raise Unreadable(
            f"is a .{named} file, which does not load. {_WAY_OUT} If it is text in columns, "
            f"say so with {option('separator', 'C')}."
        )
    encoding = options.encoding or _encoding(path)
    if options.encoding or encoding != "ascii":
        recode(path, encoding)
    start = head(path).lstrip()
    if not start:
        raise Unreadable("is empty.")
    if b"\0" in start.splitlines()[0]:
        raise Unreadable(
            f"is not text in {encoding}. {_WAY_OUT} Or name its own with "
            f"{option('encoding', 'NAME')}, such as utf-16-be."
        )
    if start.lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise Unreadable(f"is a web page or XML, as a failed download often is. {_WAY_OUT}")
    if named in JSON or (start[0] in b"[{" and named not in DELIMITED and not options.separator):
        reading = json_records.reading(path, options, is_lines=named in JSON_LINES)
        return json_records.read(path, reading.but(encoding=encoding), is_first=True)
    reading = dialect.reading(path, named, options)
    return delimited.read(path, reading.but(encoding=encoding), options)


def read_again(path: Path, reading: Reading) -> Rows:
    unzip(path)
    if head(path).startswith(cleaned.START):
        return cleaned.read(path, reading)
    if reading.encoding:
        recode(path, reading.encoding)
    match reading.format:
        case "parquet":
            return parquet.read(path, reading, is_first=False)
        case "json":
            return json_records.read(path, reading, is_first=False)
        case "workbook":
            return workbook.read(path, reading, None)
        case "delimited":
            return delimited.read(path, reading, None)


def ending(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix[1:]


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def unzip(path: Path) -> None:
    if not head(path).startswith(b"\x1f\x8b"):
        return
    try:
        with gzip.open(path) as packed, path.with_suffix(".new").open("wb") as plain:
            while block := packed.read(_BLOCK):
                if plain.tell() > MAX_FILE_BYTES:
                    raise Unreadable(TOO_LARGE)
                plain.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Unreadable("is a gzip file that is cut off or damaged.") from None
    path.with_suffix(".new").replace(path)


def recode(path: Path, encoding: str) -> None:
    """Write the file again in UTF-8, with no byte order mark."""
    try:
        with (
            path.open(encoding=encoding, newline="") as text,
            path.with_suffix(".new").open("w", encoding="utf-8", newline="") as copy,
        ):
            copy.write(text.read(1).removeprefix("\N{BYTE ORDER MARK}"))
            while block := text.read(_BLOCK):
                copy.write(block)
    except UnicodeError:
        raise Unreadable(
            f"is not text in {encoding}. Name its own with {option('encoding', 'NAME')}, "
            "such as cp1252, cp1250 or mac-roman."
        ) from None
    path.with_suffix(".new").replace(path)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        lines = next((one for one in blocks if not one.isascii()), b"").splitlines(keepends=True)
    # Lines of plain ASCII tell nothing, unless its letters lie between the zeros of UTF-16.
    sample = b"".join([line for line in lines if not line.isascii()][:30])
    if not sample and head(path)[1:2] != b"\0":
        return "ascii"
    found = chardet.detect(
        sample or head(path), include_encodings=_ENCODINGS + _SUSPECTS, compat_names=False
    )
    if found["encoding"] in (*_ENCODINGS, None):
        return found["encoding"] or "utf-8"
    if found["confidence"] < _SUSPICION:
        return "cp1252"
    raise Unreadable(
        "is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with "
        f"{option('encoding', found['encoding'])}, if that is the one."
    )
