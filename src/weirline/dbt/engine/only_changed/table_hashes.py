"""What the warehouse's tables hold now, each as a count and a hash, found in plain SQL."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from weirline.dbt.engine.only_changed.catalog import Catalog
from weirline.dbt.plan.changes import OwnTable, Unsure
from weirline.dbt.plan.fingerprints import digest
from weirline.warehouse.row_text import row_text
from weirline.warehouse.sql import hash_sum, identifier

# Each build that reads a table checks it again, in its own transaction. Hashing a larger table
# for each of its readers would cost more than they do, so there it is counted.
HASHED_AGAIN_UP_TO = 100_000  # rows


@dataclass(frozen=True)
class Contents:
    digest: str
    rows: int | None = None
    # A query for a build's own transaction, and what it gives there if the table is still the same.
    check: str = ""
    expected: Sequence[str] = ()
    is_checked_whole: bool = True


class Tables:
    """Tables are named "schema.name". What is learned of one is kept until it is forgotten."""

    def __init__(self, catalog: Catalog, markers: Mapping[str, str]) -> None:
        self.catalog, self._markers = catalog, markers
        self._known: dict[str, Contents] = {}
        self._views: dict[str, tuple[str, list[str]]] = {}  # each one's digest and what it reads
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._age = 0  # It rises when something is forgotten.

    def inputs(self, tables: Iterable[str]) -> dict[str, Contents]:
        """Each of these, and all that lies behind those views that can be looked through."""
        found: dict[str, Contents] = {}
        waiting = sorted(tables)
        while waiting:
            if (table := waiting.pop()) in found:
                continue
            described = self.catalog.describe(table)
            known, behind = self._views.get(table, ("", []))
            if described and described.digest == known:
                found[table] = Contents(known)
                waiting += behind
            elif contents := self.contents(table):
                found[table] = contents
            else:
                raise Unsure(f"it reads {table}, which does not exist")
        return found

    def own(self, table: str, is_view: bool) -> OwnTable:
        if not (described := self.catalog.describe(table)):
            return OwnTable()
        found = Contents(described.digest) if is_view else self.contents(table)
        return OwnTable(found.digest, described.access, found.rows) if found else OwnTable()

    def look_through(self, view: str, behind: Iterable[str]) -> None:
        """While the view stays as it is now, its rows follow from those of the tables `behind`."""
        if described := self.catalog.describe(view):
            self._views[view] = described.digest, list(behind)

    def contents(self, table: str) -> Contents | None:
        """None if there is no such table. It costs one scan."""
        with self._locks[table]:
            if known := self._known.get(table):
                return known
            age, described = self._age, self.catalog.describe(table)
            if described is None:
                return None
            if not described.columns or not described.is_readable:
                raise Unsure(f"it reads {table}, which cannot be read whole")
            marker = self._markers.get(table)
            name = ".".join(map(identifier, self.catalog.place(table).split(".", 1)))
            summary = marker or f"cast({hash_sum(row_text(described.columns))} as varchar)"
            (row,) = self.catalog.query(query := f"select count(*), {summary} from {name}")
            values, rows = [str(value) for value in row], int(row[0])
            whole = bool(marker) or rows <= HASHED_AGAIN_UP_TO
            check = (query, values) if whole else (f"select count(*) from {name}", values[:1])
            found = Contents(digest(described.digest, marker, values), rows, *check, whole)
            if age == self._age:
                self._known[table] = found
            return found

    def forget(self, table: str) -> None:
        """It has been replaced, which may have dropped or changed any view."""
        for name in self.catalog.forget(table):
            self._known.pop(name, None)

    def forget_all(self) -> None:
        self._age += 1
        self.catalog.forget_all()
        self._known.clear()
