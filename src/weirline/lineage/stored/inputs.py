"""The columns of the tables that no query of the project makes."""

import csv
import io
import json
from functools import cached_property
from typing import Any

from weirline.aws import s3
from weirline.dbt import docs_site
from weirline.lineage import layouts
from weirline.lineage.layouts import Layout
from weirline.sources.column_names import LOADED_AT
from weirline.sources.landing import Landing
from weirline.sources.log import Log

# As in `sources.copies.columns`, which imports pyarrow and so cannot be used by a command.
OF_A_COPY, DELETED_AT = ("_row", "_altered", LOADED_AT), "_deleted_at"
_CATALOG_VERSION = '"https://schemas.getdbt.com/dbt/catalog/'


def of_seed(table: str, text: str, delimiter: str) -> Layout:
    header = next(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [])
    return layouts.table(table, (name.strip().lower() for name in header), is_whole=True)


class Inputs:
    def __init__(self, bucket: str) -> None:
        self._bucket, self._landing = bucket, Landing(bucket)

    def loaded(self, table: str) -> Layout | None:
        """From the table's log. None if weirline has not loaded it."""
        log = Log(self._landing, table)
        if not (last := next(log.among(range(log.summary.length, 0, -1)), None)):
            return None
        entry, first = last[1], log.entry(1)
        assert first
        if entry.copied:
            shape = entry.copied.shape
            own = [*OF_A_COPY, *[DELETED_AT] * shape.keeps_deleted]
            names = [*(column.name for column in shape.columns), *own]
            is_ordered = bool(first.copied and first.copied.shape == entry.copied.shape)
            return layouts.table(table, names, is_whole=True, is_ordered=is_ordered)
        headers = (header.column for header in entry.headers or ())
        names = list(dict.fromkeys([*log.summary.added, *entry.columns, *headers]))
        # A table that a person made may have more columns. A new type may move one to the end.
        is_whole = bool(first.added) and first.added == list(first.columns)
        is_ordered = first.columns == entry.columns and names == first.added
        return layouts.table(table, names, is_whole=is_whole, is_ordered=is_ordered)

    def documented(self, table: str) -> Layout | None:
        """As `dbt docs generate` last saw it in the warehouse."""
        if not (columns := self._catalog.get(table)):
            return None
        in_order = sorted(columns.values(), key=lambda column: column["index"])
        return layouts.table(table, (each["name"].lower() for each in in_order), is_whole=True)

    def documented_order(self, table: str) -> list[str]:
        return found.names if (found := self.documented(table)) else []

    @cached_property
    def _catalog(self) -> dict[str, Any]:
        """The docs site is one page, which has dbt's catalog.json in a script."""
        found = s3.get(self._bucket, docs_site.KEY)
        page = found[0].decode("utf-8", "replace") if found else ""
        if (version := page.find(_CATALOG_VERSION)) < 0:
            return {}
        start = page.rfind("{", 0, page.rfind('"metadata"', 0, version))
        try:
            catalog, _ = json.JSONDecoder().raw_decode(page, start)
            return {
                "{schema}.{name}".format_map(each["metadata"]).lower(): each["columns"]
                for each in (catalog["nodes"] | catalog["sources"]).values()
            }
        except (ValueError, KeyError):
            return {}
