"""Late-binding views. The catalog knows what they read only by their text."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from weirline.warehouse.sql import literal

_TEXT = "replace(lower(definition), '\"', '') || ' '"


def naming(
    rows: Callable[[str], Iterable[Sequence[Any]]], table: str, *columns: str
) -> set[tuple[str, str]]:
    """Those that name SCHEMA.TABLE, as they must to read it, and may read these columns."""
    schema, name = table.split(".", 1)
    found = rows(
        f"select schemaname::varchar, viewname::varchar, {_TEXT} from pg_views "
        f"where strpos({_TEXT}, {literal(name)}) > 0"
    )
    needed = [
        r"no\s+schema\s+binding",
        rf"(?<!\w){re.escape(schema)}\s*\.\s*{re.escape(name)}(?!\w)",
    ]
    needed += (rf"(?<!\w){re.escape(column)}(?!\w)|(?<!\()\*" for column in columns)
    return {(at, view) for at, view, sql in found if all(re.search(each, sql) for each in needed)}
