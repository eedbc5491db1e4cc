"""Find and read the file as editors save it, and put each mistake in words."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from weirline.config.fields import TomlTable, nearest
from weirline.config.project_settings import Config
from weirline.errors import BadInput
from weirline.project_root import FILE

MAX_BYTES = 256 * 1024
MAX_LINE_DOTS = 1_000
_MOST_PROBLEMS = 10
_NAMED = ("env", "sources")  # tables of tables that users name
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_WANTED = {
    "missing": "This setting is needed.",
    "int_type": "Write a whole number, with no quotes.",
    "string_type": "Write text in quotes.",
    "bool_type": "Write true or false.",
    "bool_parsing": "Write true or false.",
    "model_type": "Write this as a table, under a [heading].",
    "dict_type": "Write this as a table, under a [heading].",
    "too_short": "List at least {min_length}.",
    "too_long": "List at most {max_length}, not {actual_length}.",
    "value_error": "{error}",
}


def load(folder: Path) -> Config:
    """Read the file in a project's root, or the copy that is published beside the DAG files."""
    try:
        return Config.model_validate(_parse(read_text(folder / FILE)))
    except ValidationError as error:
        problems = [_explain(problem) for problem in error.errors()]
        lines = problems[:_MOST_PROBLEMS]
        if len(problems) > len(lines):
            lines.append(f"{FILE}: and {len(problems) - len(lines)} more.")
        raise BadInput("\n".join(lines)) from None


def read_text(path: Path) -> str:
    """A small file, in whichever encoding and line ends an editor saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path.name} is over its limit of {MAX_BYTES // 1024} KB.")
    encoding = next((name for marks, name in _MARKS.items() if data.startswith(marks)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise BadInput(f"{path.name} is in an encoding that cannot be read. Save it as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def _parse(text: str) -> dict[str, object]:
    lines = text.split("\n")
    try:
        # The parser's time grows with the square of a dotted key's length.
        if any(line.count(".") > MAX_LINE_DOTS for line in lines):
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise BadInput(f"{FILE} is nested far more deeply than any setting is.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1 if place else -1]
        raise BadInput(f"{FILE} is not valid TOML: {error}.{_hint(line)}") from None


def _hint(line: str) -> str:
    if line.lstrip().startswith("```"):
        return " That line is a Markdown fence: remove it."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return ' That line has curly quotes: type straight ones (").'
    if unseen := re.search("[\xa0\u2000-\u200f\u202f\u3000\ufeff]", line):
        return f" That line has an invisible character (U+{ord(unseen[0]):04X}): retype it."
    if re.match(r"\s*coins\s*=.*[A-Za-z]", line.partition("#")[0]):
        return " Coins are listed by id: `weirline coins BTC` finds one."
    if "\\" in line:
        return " Write paths with forward slashes."
    return " Text goes in quotes, and a key or heading may appear only once."


def _explain(problem: ErrorDetails) -> str:
    keys = [key for key in problem["loc"] if isinstance(key, str) and key != "[key]"]
    if problem["type"] == "extra_forbidden":
        advice = _unknown(keys)
    elif wanted := _WANTED.get(problem["type"]):
        advice = wanted.format_map(problem.get("ctx", {}))
    else:
        advice = f"{problem['msg']}."
    place = ".".join(key if key.isprintable() else repr(key) for key in keys)[:200]
    return f"{FILE}: {place}: {advice}" if place else f"{FILE}: {advice}"


def _unknown(keys: list[str]) -> str:
    *above, key = keys
    for place, heading in enumerate(above[:-1]):
        if heading in _NAMED and above[place] == heading:
            above[place + 1] = "NAME"
    tables = _tables(Config, ())
    if re.search(r"api.?key|password|token|webhook", key, re.IGNORECASE):
        return "Secrets never go in this file. Store one with `weirline secret NAME`."
    homes = [f"[{'.'.join(path)}]" if path else "the top" for path in tables if key in tables[path]]
    if homes:
        return f"Unknown key here. It belongs under {' or '.join(homes)}."
    return f"Unknown key. {nearest(key, tables[tuple(above)])}"


def _tables(table: type[TomlTable], path: tuple[str, ...]) -> dict[tuple[str, ...], list[str]]:
    """The keys that each table knows, by the table's heading."""
    found = {path: [field.alias or name for name, field in table.model_fields.items()]}
    for name, field in table.model_fields.items():
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, TomlTable):
                found |= _tables(inner, (*path, name, "NAME") if name in _NAMED else (*path, name))
    return found
