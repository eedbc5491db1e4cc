"""The tables that a hook may write, where lineage does not follow that hook."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from weirline.lineage.stored.hooks import Writer


class HookedTables:
    def __init__(self, writers: Sequence[Writer], ids: Mapping[str, Sequence[str]]) -> None:
        """`ids` has the nodes of each of the project's tables."""
        self._writers, self._ids = writers, ids

    def own_writers(self, table: str) -> list[Writer]:
        return [each for each in self._writers if each.owner in self._ids.get(table, ())]

    def other_writers(self, table: str) -> list[Writer]:
        """The hooks of other nodes that may write it."""
        names, ids = self._names_of(table), self._ids.get(table, ())
        return [each for each in self._writers if names & each.names and each.owner not in ids]

    def filled_from(self, table: str) -> set[str]:
        """The tables that may be written by a hook that may read this one."""
        return self._written.get(table, set()) | self._written.get(table.partition(".")[2], set())

    @cached_property
    def _written(self) -> dict[str, set[str]]:
        known_as: dict[str, set[str]] = defaultdict(set)  # by each name, and by each id
        for table, ids in self._ids.items():
            for name in (*self._names_of(table), *ids):
                known_as[name].add(table)
        found: dict[str, set[str]] = defaultdict(set)
        for writer in self._writers:
            named = (known_as[name] for name in (*writer.names, writer.owner))
            written = writer.targets.union(*named)
            for table in writer.reads:
                found[table] |= written
        return found

    def _names_of(self, table: str) -> set[str]:
        """A hook may name it as the warehouse does, or by `ref` or `source`."""
        # A source's id ends in its table's name, but a model's may end in its version.
        ids = self._ids.get(table, ())
        called = (id.split(".")[-1 if id.startswith("source.") else 2] for id in ids)
        return {table.partition(".")[2], *map(str.lower, called)}
