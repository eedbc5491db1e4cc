"""What the monitors are told of a load's files. All of it was counted as they were read."""

from collections.abc import Mapping

from weirline.history.change import Arrived
from weirline.sources.column_profile import KINDS
from weirline.sources.file import File
from weirline.sources.landing import digest
from weirline.sources.log import Entry
from weirline.sources.personal.privacy import Mask
from weirline.sources.types import UNKNOWN, Type


def definition(entry: Entry, mask: Mask) -> str:
    """A digest of what the team has set. Defaults are left out, since a release may add one."""
    options = sorted(entry.options.model_dump(exclude_defaults=True).items())
    return digest((options, entry.replace, sorted(mask.exclude), sorted(mask.hash)))


def of_file(file: File, types: Mapping[str, Type]) -> Arrived:
    """`types` are those of the table's columns."""
    format, kinds, empty = file.reading.format, {}, {}
    for name, profile in file.profiles.items():
        type = types[name]
        filled = file.filled(name, type)
        kind = type.kind
        if filled and profile.declared:
            kind = _declared_kind(format, profile.kinds - {"float"}, kind)
        # A column of text takes any value, so numbers there do not show what the source means.
        is_unclear = kind == "text" and not profile.declared and _looks_typed(file, name)
        kinds[name] = "" if is_unclear or (type == UNKNOWN and not filled) else in_words(kind)
        if filled < file.size:
            empty[name] = file.size - filled
    return Arrived(file.size, kinds, empty, is_declared=format != "json")


def in_words(kind: str) -> str:
    return "time with zone" if kind == "zoned" else kind


def _looks_typed(file: File, column: str) -> bool:
    return any(file.suggests(column, kind) for kind in KINDS)


def _declared_kind(format: str, allowed: set[str], in_table: str) -> str:
    """What the data says that it is, given the kinds of column that its own types allow."""
    # Each cell of a workbook has its own type, and JSON may mix them. Neither speaks for a column.
    speaks = format == "parquet" or (format == "json" and allowed)
    if not speaks or in_table in allowed:
        return in_table
    return min(allowed) if len(allowed) == 1 else "text"
