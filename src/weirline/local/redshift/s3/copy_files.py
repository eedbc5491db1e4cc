"""The files of a COPY, as the CSV that PostgreSQL reads: there, an empty bare field is null."""

import bz2
import codecs
import gzip
import json
import mmap
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

from botocore.exceptions import ClientError

from weirline.local.redshift.dialect.copy import Column, Transfer
from weirline.local.redshift.dialect.refusals import not_served
from weirline.local.redshift.dialect.tokens import Refused
from weirline.local.redshift.s3 import conversions, parquet_csv, records
from weirline.local.redshift.s3.conversions import NULL
from weirline.local.redshift.s3.objects import Objects, save

BATCH_ROWS = 2000
CHUNK_BYTES = 2**20
_FIELD, _ROW = "\ud801", "\ud802"
_REPLACEMENTS = (('"', '""'), (_FIELD, '","'), (_ROW, '"\n"'))
_NEED_READING = {"blanksasnull", "ignoreheader", "delimiter", "quote", "truncatecolumns"}
_NEED_READING |= {"trimblanks", "fillrecord", "ignoreblanklines", "acceptinvchars", "encoding"}

# ACCEPTINVCHARS replaces each byte that is not UTF-8. This marks them.
codecs.register_error("weirline", lambda e: (conversions.INVALID * (e.end - e.start), e.end))


def chunks(objects: Objects, copy: Transfer, table: Sequence[Column]) -> Iterator[bytes]:
    options, by_name = copy.options, {column.name: column for column in table}
    columns = [by_name[name] for name in copy.names] or table
    if not copy.names and "explicit_ids" not in options and any(c.identity for c in table):
        raise not_served("COPY with no list of columns into a table with an IDENTITY column")
    paths = records.paths(objects, copy, columns) if "json" in options else []
    with TemporaryDirectory() as folder:
        path = Path(folder, "file")
        for body in _files(objects, copy):
            save(body, path)
            if not path.stat().st_size:
                continue
            if "parquet" in options:
                yield from _whole_lines(parquet_csv.to_csv(path, copy, columns))
            elif _is_ready(path, copy, columns):
                yield from _whole_lines(path)
            else:
                encoding = options.get("encoding", "utf8").replace("utf16", "utf-16-").rstrip("-")
                errors = "weirline" if "acceptinvchars" in options else "strict"
                with path.open(encoding=encoding, errors=errors, newline="") as text:
                    if "json" in options:
                        rows = records.from_json(text, copy, columns, paths)
                    else:
                        rows = records.delimited(text, copy, len(columns))
                    yield from _csv(conversions.convert(rows, copy, columns))


def _files(objects: Objects, copy: Transfer) -> Iterator[IO[bytes]]:
    if "manifest" in copy.options:
        entries = json.load(objects.open(copy.url))["entries"]
    elif not (entries := [{"url": url, "mandatory": True} for url in objects.under(copy.url)]):
        prefix = copy.url.removeprefix("s3://").partition("/")[2]
        raise Refused(f"The specified S3 prefix '{prefix}' does not exist")
    found = False
    for entry in entries:
        try:
            body = objects.open(entry["url"])
        except ClientError as error:
            if entry.get("mandatory") or error.response["Error"]["Code"] != "NoSuchKey":
                raise Refused(f"{entry['url']}: {error}") from None
            continue
        found = True
        if "gzip" in copy.options:
            body = cast(IO[bytes], gzip.GzipFile(fileobj=body))
        yield bz2.BZ2File(body) if "bzip2" in copy.options else body
    if not found:
        raise Refused("None of the manifest's files exists")


def _is_ready(path: Path, copy: Transfer, columns: Sequence[Column]) -> bool:
    """Whether PostgreSQL's own reader gives Redshift's result, at a third of the cost."""
    options = copy.options
    if not ("csv" in options and options.get("null") == "" and copy.names):
        return False
    if options.keys() & _NEED_READING or any(conversions.time_format(copy, c) for c in columns):
        return False
    if any(column.type == "bytea" for column in columns):
        return False
    # PostgreSQL ends the data at a lone \., wants one kind of line end, and rounds decimals.
    signs = [rb"\\\.", rb"\r"]
    scales = [column.scale for column in columns if column.type == "numeric"]
    if scales and "roundec" not in options:
        signs += [rb"\.\d{%d}" % (min(scales) + 1), rb"e-\d", rb"E-\d"]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return not any(re.search(sign, data) for sign in signs)


def _whole_lines(path: Path) -> Iterator[bytes]:
    """The file's bytes, with an end to its last line, so that the next file does not join it."""
    last = b"\n"
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield (last := chunk)
    if not last.endswith(b"\n"):
        yield b"\n"


def _csv(rows: Iterator[list[str]]) -> Iterator[bytes]:
    while batch := list(islice(rows, BATCH_ROWS)):
        text = _ROW.join(map(_FIELD.join, batch))
        for old, new in _REPLACEMENTS:
            text = text.replace(old, new)
        yield f'"{text}"\n'.replace(f'"{NULL}"', "").encode()
