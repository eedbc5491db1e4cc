"""Split COPY's text files into rows of fields: delimited text, CSV and JSON."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

from weirline.local.redshift.dialect.copy import Column, Transfer
from weirline.local.redshift.dialect.names import shorten
from weirline.local.redshift.dialect.tokens import Refused
from weirline.local.redshift.s3.conversions import NULL
from weirline.local.redshift.s3.objects import Objects

MAX_ROW = 4 * 2**20  # Redshift's own limit

JsonPath = Sequence[str | int]

_STEP = re.compile(r"""\.([^.\[*]+)|\['([^']*)'\]|\["([^"]*)"\]|\[(\d+)\]""")
_BLANK = re.compile(r"\s*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))


class _Number(str):
    """A JSON number as it was written, since a float would lose digits."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number)


def delimited(text: IO[str], copy: Transfer, width: int) -> Iterator[list[str]]:
    options = copy.options
    if options.keys() & {"removequotes", "escape"}:
        rows = _escaped(text.read(), copy)
    else:
        rows = csv.reader(
            text,
            delimiter=copy.delimiter,
            quotechar=options.get("quote", '"'),
            quoting=csv.QUOTE_MINIMAL if "csv" in options else csv.QUOTE_NONE,
            strict=True,
        )
    fill = "fillrecord" in options
    for row in islice(rows, int(options.get("ignoreheader", 0)), None):
        if row or "ignoreblanklines" not in options:
            yield row + [""] * (width - len(row)) if fill else row or [""]


def _escaped(text: str, copy: Transfer) -> Iterator[list[str]]:
    """Text with ESCAPE or REMOVEQUOTES, whose rules are not CSV's."""
    escape, mark = "escape" in copy.options, re.escape(copy.delimiter)

    def up_to(ends: str) -> str:
        return rf"((?:[^{ends}\\]|\\.)*+)" if escape else f"([^{ends}]*+)"

    bare = up_to(mark + r"\r\n")
    if "removequotes" in copy.options:
        double, single = up_to('"'), up_to("'")
        bare = f""""{double}"|'{single}'|(?!["']){bare}"""
    field = re.compile(rf"(?:{bare})(?=({mark}|\r?\n|\Z))", re.DOTALL)
    row: list[str] = []
    position = 0
    while position < len(text) or row:
        if not (found := field.match(text, position)):
            line = text.count("\n", 0, position) + 1
            raise Refused(f"Invalid quote formatting in line {line}")
        *forms, end = found.groups()
        value = next(form for form in forms if form is not None)
        row.append(re.sub(r"(?s)\\(.)", r"\1", value) if escape and value != "\\N" else value)
        position = found.end() + len(end)
        if end != copy.delimiter:
            yield row if row != [""] else []
            row = []


def paths(objects: Objects, copy: Transfer, columns: Sequence[Column]) -> list[JsonPath]:
    """Where in each JSON document the columns' values are."""
    option = copy.options["json"]
    if option in ("", "auto", "auto ignorecase"):
        return [[column.name] for column in columns]
    if option != "noshred" and not option.startswith("s3://"):
        raise Refused("JSON takes 'auto', 'auto ignorecase', 'noshred' or a JSONPaths file in S3")
    written = ["$"] if option == "noshred" else json.load(objects.open(option))["jsonpaths"]
    if len(written) != len(columns):
        raise Refused("Number of jsonpaths and the number of columns should match")
    for path in written:
        if _STEP.sub("", path) != "$":
            raise Refused(f"Invalid JSONPath format: {path}")
    return [
        [int(step[4]) if step[4] else step[step.lastindex or 0] for step in _STEP.finditer(path)]
        for path in written
    ]


def from_json(
    text: IO[str], copy: Transfer, columns: Sequence[Column], places: Sequence[JsonPath]
) -> Iterator[list[str]]:
    for _ in range(int(copy.options.get("ignoreheader", 0))):
        text.readline()
    fold = copy.options["json"] == "auto ignorecase"
    long = copy.options["json"] in ("", "auto") and any("$" in c.name for c in columns)
    wanted = [(path, column.type == "super") for path, column in zip(places, columns, strict=True)]
    for document in _documents(text):
        if (fold or long) and isinstance(document, dict):
            document = {shorten(key.lower() if fold else key): v for key, v in document.items()}
        yield [_field(document, path, is_super) for path, is_super in wanted]


def _documents(text: IO[str]) -> Iterator[Any]:
    held = ""
    while True:
        more = text.read(MAX_ROW)
        held, position = held + more, 0
        # A document that begins near the end of what is held may go on beyond it.
        end = len(held) - MAX_ROW if more else len(held)
        while (blank := _BLANK.match(held, position)) and (position := blank.end()) < end:
            if held[position] not in "{[":
                raise Refused(f"Invalid JSON: {held[position:][:20]!r} begins no object or array")
            document, position = _DECODER.raw_decode(held, position)
            yield document
        if not more:
            return
        held = held[position:]


def _field(value: Any, path: JsonPath, is_super: bool) -> str:
    for step in path:
        if isinstance(step, int):
            if not isinstance(value, list) or step >= len(value):
                raise Refused("Invalid JSONPath format: Not an array or index out of range")
            value = value[step]
        elif not isinstance(value, dict):
            raise Refused("Invalid JSONPath format: Member is not an object")
        elif (value := value.get(step)) is None:
            break
    if value is None:
        return NULL
    if isinstance(value, str) and not is_super:
        return value
    return "ft"[value] if isinstance(value, bool) and not is_super else _serialize(value)


def _serialize(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_serialize(k)}:{_serialize(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_serialize, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
