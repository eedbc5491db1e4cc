"""The order of a table's columns in the warehouse, which need not be its query's or its file's.

It matters wherever a star is paired by position, as in a union.
"""

from collections.abc import Sequence
from dataclasses import replace

from weirline.lineage.layouts import Field, Layout


def as_listed(query: Layout, names: Sequence[str]) -> Layout:
    """An enforced contract makes the table from the columns in its YAML."""
    if not (names and all(map(query.may_have, names))):
        return unsure(query)
    return Layout(tuple(Field(name, query.column(name)) for name in names), query.rows)


def if_confirmed(table: Layout, documented: Sequence[str]) -> Layout:
    """Of a table that outlasts its builds. dbt fills it by name, so it may have an older order."""
    return table if table.is_whole and table.names == list(documented) else unsure(table)


def unsure(table: Layout) -> Layout:
    items = (replace(e, is_placed=False) if isinstance(e, Field) else e for e in table.items)
    return Layout(tuple(items), table.rows)
