"""JSON Lines, an array of objects, or objects one after another. Numbers keep every digit."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from weirline.config import LoadOptions
from weirline.progress import several
from weirline.sources.formats import envelope
from weirline.sources.json_text import Number, text
from weirline.sources.reading import Header, Reading
from weirline.sources.rows import MAX_COLUMNS, Chunk, Rows, Unreadable, option

MAX_RECORD_BYTES = 16 * 2**20
CHUNK_BYTES = 2**20
_KINDS: dict[type, set[str]] = {Number: {"number"}, bool: {"boolean"}, str: {"time", "zoned"}}

Record = tuple[str, int, Any]  # its place, its size, and itself


class _Repeated(Exception):
    pass


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(members)) < len(members):
        raise _Repeated(Counter(name for name, _ in members).most_common(1)[0][0])
    return found


_NUMBERS: Any = {"parse_int": Number, "parse_float": Number, "parse_constant": Number}
_decode = json.JSONDecoder(**_NUMBERS).decode
_decode_checked = json.JSONDecoder(**_NUMBERS, object_pairs_hook=_object).decode


def reading(path: Path, options: LoadOptions, is_lines: bool) -> Reading:
    if _is_array(path) and not _ends_array(path):
        raise Unreadable("is not JSON: its array is not closed, so the file is cut off.")
    found = Reading(format="json")
    if options.header_line in (0, 1):
        found = found.but(has_lists=True, header_line=options.header_line)
    if options.records:
        return found.but(records=envelope.path_of(options.records))
    if is_lines or _is_array(path):
        return found
    first = list(islice(documents(path, is_checked=True), 2))
    if len(first) == 1 and isinstance(whole := first[0][2], dict):
        return found.but(records=envelope.find(whole))
    return found


def read(path: Path, reading: Reading, is_first: bool) -> Rows:
    def place(row: int) -> str:
        return next(islice(_records(path, reading, is_first), row, None))[0]

    return Rows(reading, _chunks(_records(path, reading, is_first)), place)


def documents(path: Path, is_checked: bool) -> Iterator[Record]:
    """The file's values, or the members of its one array."""
    for place, source in _texts(path):
        try:
            yield place, len(source), (_decode_checked if is_checked else _decode)(source)
        except json.JSONDecodeError as error:
            raise Unreadable(
                f"{place}: it is not JSON: {error.msg}, at character {error.pos + 1}."
            ) from None
        except RecursionError:
            raise Unreadable(f"{place}: it nests too deeply.") from None
        except _Repeated as error:
            raise Unreadable(f"{place}: an object has the name {error!s:.60} twice.") from None


def _records(path: Path, reading: Reading, is_checked: bool) -> Iterator[Record]:
    found, steps = documents(path, is_checked), reading.records
    if steps and steps[0].isdecimal() and _is_array(path):
        whole = [one for _, _, one in islice(found, int(steps[0]) + 1)]
        found = iter([("", 0, whole)])
    if steps:
        rows = chain.from_iterable(envelope.rows(one, steps) for _, _, one in found)
        found = ((f"record {number}", 0, one) for number, one in enumerate(rows, 1))
    return _as_objects(found, reading)


def _as_objects(records: Iterator[Record], reading: Reading) -> Iterator[Record]:
    """Rows may be lists, if an option says whether the first of them holds the names."""
    names: list[str] | None = None
    for place, size, record in records:
        if isinstance(record, dict):
            yield place, size, record
        elif not (isinstance(record, list) and reading.has_lists):
            raise Unreadable(
                f'{place}: a row is an object, such as {{"id": 1}}. Say where the rows are with '
                f"{option('records', 'PATH')}. If they are lists, say whether the first has their "
                f"names with {option('header_line', 1, 0)}."
            )
        elif names is None and reading.header_line:
            names = list(map(str, record))
        else:
            names = names or [f"column_{number}" for number in range(1, len(record) + 1)]
            if len(set(names)) < max(len(names), len(record)):
                values = several(len(record), "value")
                raise Unreadable(f"{place}: it has {values}, and not as many names.")
            yield place, size, dict(zip(names, record, strict=False))


def _is_array(path: Path) -> bool:
    """Whether the file is one array, and not lines that each hold one."""
    with path.open(encoding="utf-8") as file:
        if not file.read(4096).lstrip().startswith("["):
            return False
        file.seek(0)
        lines = (line for line in iter(lambda: file.readline(2**16), "") if line.strip())
        first, second = next(lines), next(lines, "")
    return not (second and first.endswith("\n") and _is_json(first))


def _ends_array(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return file.read().rstrip().endswith(b"]")


def _texts(path: Path) -> Iterator[tuple[str, str]]:
    is_array = _is_array(path)
    with path.open(encoding="utf-8") as file:
        lines = enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1)
        filled = ((f"line {number}", line) for number, line in lines if line.strip())
        if not is_array and _is_json((first := next(filled))[1]):
            yield from chain([first], filled)
            return
    try:
        with duckdb.connect(config={"threads": 1}) as database:
            found = database.execute(
                "select coalesce(json, 'null') from "
                "read_json_objects(?, format = ?, maximum_object_size = ?)",
                [str(path), "array" if is_array else "unstructured", MAX_RECORD_BYTES],
            )
            for number, (one,) in enumerate(iter(found.fetchone, None), 1):
                yield f"record {number}", one
    except duckdb.Error as error:
        cause = str(error).partition(str(path))[2].lstrip('",: ').splitlines()
        raise Unreadable(
            f"is not JSON with at most {MAX_RECORD_BYTES >> 20} MB in one object: "
            f"{''.join(cause[:1]).partition('Try ')[0]:.200}"
        ) from None


def _is_json(line: str) -> bool:
    try:
        _decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _chunks(records: Iterator[Record]) -> Iterator[Chunk]:
    while True:
        columns: dict[str, dict[int, Any]] = defaultdict(dict)
        size = filled = 0
        for place, length, record in records:
            for key, value in record.items():
                columns[key][size] = value
            size, filled = size + 1, filled + length
            if len(columns) > MAX_COLUMNS:
                raise Unreadable(f"{place}: Redshift's limit is {MAX_COLUMNS:,} columns.")
            if filled + size * len(columns) > CHUNK_BYTES:
                break
        if not size:
            return
        chunk = Chunk(size, {})
        for key, column in columns.items():
            header = Header(key.encode(errors="replace").decode())
            chunk.columns[header] = _array(key, [column.get(row) for row in range(size)])
            if types := set(map(type, column.values())) - {type(None)}:
                chunk.kinds[header] = set.intersection(*(_KINDS.get(one, set()) for one in types))
        yield chunk


def _array(name: str, values: list[Any]) -> pa.Array:
    try:
        cells = [one if one is None or isinstance(one, str) else text(one) for one in values]
        return pa.array(cells, pa.string())
    except (UnicodeEncodeError, RecursionError):
        raise Unreadable(
            f"has a value under {name!r:.60} with half of a Unicode pair, or nested too deeply."
        ) from None
