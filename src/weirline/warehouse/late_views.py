"""Late-binding views. The catalog knows what they read only by their text."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from weirline.warehouse.sql import literal

_TEXT = "replace(lower(definition), '\"', '') || ' '"


def naming(
    rows: Callable[[str], Iterable[Sequence[Any]]], table: str, *columns: str
) -> set[tuple[str, str]]:
    """The views that name SCHEMA.TABLE, as a late-binding one must, and all these columns."""
    found = rows(
        f"select schemaname::varchar, viewname::varchar, {_TEXT} from pg_views "
        f"where strpos({_TEXT}, {literal(table)}) > 0"
    )
    words = [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in (table, *columns)]
    return {(schema, view) for schema, view, sql in found if all(w.search(sql) for w in words)}
