"""Which of a source's tables and columns are copied, and under which names."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass

from weirline.config import Database
from weirline.config.fields import nearest
from weirline.sources.column_names import MAX_NAME_BYTES, column_name, numbered
from weirline.sources.copies import columns
from weirline.sources.copies.records import CopiedColumn, Shape
from weirline.sources.copies.server import Query, SourceColumn, SourceTable, TableFailed
from weirline.sources.landing import digest


@dataclass(frozen=True)
class Plan:
    """How one table is read, and what its copy is like."""

    query: Query
    shape: Shape
    columns: Sequence[SourceColumn]


class Selection:
    def __init__(self, source: Database, default_schema: str) -> None:
        self._source, self._default = source, default_schema

    def takes(self, title: str, is_view: bool = False) -> bool:
        """A later pattern outranks an earlier one, and one that starts with ! leaves tables out."""
        for pattern in reversed(self._source.tables):
            if pattern.startswith("!") and self._leaves_out(pattern, title):
                return False
            if not (is_view and pattern.endswith("*")) and self._matches(pattern, title):
                return True
        return False

    def unmatched(self, tables: Collection[SourceTable]) -> Iterator[str]:
        titles = [table.title for table in tables]
        for pattern in self._source.tables:
            if not pattern.startswith("!") and not any(self._matches(pattern, t) for t in titles):
                hint = nearest(self._whole(pattern), titles[:200]) if titles else "It shows none."
                yield f"`tables` has {pattern}, and the user sees no such table. {hint:.300}"

    def check_left_out(
        self, listed: Collection[SourceTable], taken: Collection[SourceTable]
    ) -> dict[str, str]:
        """The tables that a pattern with ! was likely meant for, though it matches none."""
        names, refused = {table.name.lower(): table.title for table in taken}, {}
        for pattern in (each for each in self._source.tables if each.startswith("!")):
            if not any(self._leaves_out(pattern, table.title) for table in listed):
                name = pattern[1:].rpartition(".")[2].lower()
                for meant in difflib.get_close_matches(name, names, cutoff=0.85):
                    refused[names[meant]] = (
                        f"`tables` has {pattern}, which is no table. Correct or remove that."
                    )
        return refused

    def among(self, patterns: Iterable[str], title: str) -> bool:
        return any(self._matches(pattern, title) for pattern in patterns)

    def name(self, table: SourceTable) -> str:
        """Only the tables of the first pattern's schema go without the name of theirs."""
        first = self._whole(self._source.tables[0].removeprefix("!")).partition(".")[0]
        is_bare = table.schema.lower() == (self._default if "*" in first else first).lower()
        name = column_name(table.name if is_bare else f"{table.schema}_{table.name}") or "_"
        name = re.sub(r"[^a-z0-9_]", lambda found: f"u{ord(found[0]):04x}", name)
        return name[:MAX_NAME_BYTES]

    def check_hidden(self, tables: Sequence[SourceTable]) -> dict[str, str]:
        """A name that is misspelt, or was changed in the source, would let its values through.

        Return the tables that may not be read for that, by title, each with the reason.
        """
        refused: dict[str, str] = {}
        for setting in ("exclude", "hash"):
            for pattern in getattr(self._source, setting):
                meant = [table for table in tables if self._is_of(pattern, table)]
                is_known = all(table.columns for table in meant)
                if is_known and not any(
                    self._hides([pattern], t, c) for t in meant for c in t.columns
                ):
                    why = f"`{setting}` has {pattern}, and no copied table has it. Correct that."
                    refused |= dict.fromkeys((table.title for table in meant or tables), why)
        return refused

    def plan(self, table: SourceTable, before: Shape | None) -> Plan:
        source = self._source
        read = [each for each in table.columns if not self._hides(source.exclude, table, each)]
        if not read:
            raise TableFailed("it has no column to copy. Leave it out of `tables`.")
        if source.keep_deleted and not table.is_seen_whole:
            raise TableFailed(
                "`keep_deleted` needs its key, which MySQL shows only with SELECT on all of it."
            )
        hashed = {each.name for each in read if self._hides(source.hash, table, each)}
        names = _names([each.name for each in read], before)
        by_name = {each.name: each for each in read}
        key = [by_name[name] for name in table.key] if by_name.keys() >= {*table.key} else []
        query = Query(
            table, [each.whole if each.name in hashed else each.cut for each in read], key
        )
        # Integers of any size are hashed alike, and so are texts.
        kinds = [
            c.type.is_integer or (c.type.is_character and "text") or astuple(c.type) for c in key
        ]
        hidden = [each for each in table.columns if each.name in hashed or each.name not in by_name]
        shape = Shape(
            table=table.title,
            oid=table.oid,
            columns=[
                CopiedColumn(
                    name=names[each.name],
                    source=each.name,
                    type=astuple(columns.HASH if each.name in hashed else each.type),
                    is_hashed=each.name in hashed,
                    number=each.number,
                )
                for each in read
            ],
            key=[names[each.name] for each in key],
            identity=digest(kinds) if key else "",
            keeps_deleted=source.keep_deleted,
            hidden=sorted(f"{'hash' if c.name in hashed else 'exclude'} {c.name}" for c in hidden),
            hidden_numbers={each.number: each.name for each in hidden if each.number},
        )
        return Plan(query, shape, read)

    def _hides(self, patterns: Iterable[str], table: SourceTable, column: SourceColumn) -> bool:
        return any(
            self._is_of(pattern, table) and _fits(pattern.rpartition(".")[2], name)
            for pattern in patterns
            for name in (column.name, column_name(column.name))
        )

    def _is_of(self, pattern: str, table: SourceTable) -> bool:
        """A table that is named with no schema is hidden in all of them."""
        of = pattern.rpartition(".")[0]
        return any(_fits(of, name) for name in (table.title, table.name, self.name(table)))

    def _leaves_out(self, pattern: str, title: str) -> bool:
        return _fits(pattern[1:] if "." in pattern else f"*.{pattern[1:]}", title)

    def _whole(self, pattern: str) -> str:
        return pattern if "." in pattern else f"{self._default}.{pattern}"

    def _matches(self, pattern: str, title: str) -> bool:
        return _fits(self._whole(pattern), title)


def doubt(table: SourceTable, old: Shape, new: Shape) -> str | None:
    """Why a person must accept a change before it is copied, if they must."""
    there, had = {each.name for each in table.columns}, {each.source for each in old.columns}
    hidden = {each.partition(" ")[2] for each in old.hidden}
    come = [each.source for each in new.columns if not (each.source in had or each.is_hashed)]
    if old.table != new.table:
        return f"its copy has so far been that of {old.table}"
    if come and (gone := sorted(hidden - there)):
        return f"its hidden column {gone[0]} has gone and {come[0]} has come, and may be the same"
    for each in (each for each in new.columns if not each.is_hashed):
        was = old.hidden_numbers.get(each.number or 0) if old.oid == new.oid else None
        if was and was != each.source:
            return f"its hidden column {was} is now {each.source}, which is not hidden"
        if new.keeps_deleted and f"hash {each.source}" in old.hidden:
            return f"its deleted rows would keep hashes in {each.source}, among plain values"
    if not table.is_seen_whole and (gone := sorted(had - there)):
        return f"its column {gone[0]} is gone, or the user may no longer read it"
    lost = had - there - {c.source for each in forerunners(old, new).values() for c in each}
    if old.keeps_deleted and new.keeps_deleted and lost and come and not new.oid:
        return f"{min(lost)} may have been renamed, and its values would leave the deleted rows"
    if old.keeps_deleted and new.keeps_deleted and old.key and not has_same_key(old, new):
        return "it has another key, so rows that were deleted since the last run cannot be kept"
    if old.keeps_deleted and not new.keeps_deleted:
        return "without `keep_deleted` it loses the deleted rows that it has kept"
    return None


def forerunners(old: Shape, new: Shape) -> dict[str, list[CopiedColumn]]:
    """For each column, those that it was. Only PostgreSQL tells of a rename.

    A migration may fill a new column, drop the old one and give the new its name. It was then both.
    """

    def known_by(column: CopiedColumn) -> object:
        return column.number if new.oid and new.oid == old.oid else column.source

    had, has = {known_by(each): each for each in old.columns}, set(map(known_by, new.columns))
    dropped = {each.source: each for each in old.columns if known_by(each) not in has}
    return {
        each.name: list(filter(None, [had.get(known_by(each)), dropped.get(each.source)]))
        for each in new.columns
    }


def has_same_key(old: Shape, new: Shape) -> bool:
    had = forerunners(old, new)
    return old.identity == new.identity != "" and all(
        before in (each.name for each in had[now])
        for before, now in zip(old.key, new.key, strict=True)
    )


def _fits(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.I | re.S))


def _names(sources: Sequence[str], before: Shape | None) -> Mapping[str, str]:
    """A column keeps its name, whatever comes and goes beside it."""
    names = {c.source: c.name for c in (before.columns if before else ()) if c.source in sources}
    for source in (each for each in sources if each not in names):
        taken = {*names.values(), *columns.OWN}
        names[source] = next(n for n in numbered(column_name(source) or "column") if n not in taken)
    return names
