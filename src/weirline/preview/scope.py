"""Which nodes a change reaches, and which of them a preview builds."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

from weirline.dbt.plan import selection
from weirline.errors import BadInput
from weirline.graphs import reach
from weirline.preview import changes
from weirline.preview.findings import Selection
from weirline.preview.sql_text import Table
from weirline.preview.versions import Version


@dataclass(frozen=True)
class Scope:
    old: Version
    new: Version
    modified: set[str]
    affected: set[str]  # the modified and the added nodes, and all that descends from them
    removed: set[str]
    selected: set[str]  # whether they are affected or not
    excluded: set[str]

    @property
    def wanted(self) -> set[str]:
        return self.new.buildable(self.affected & self.selected)

    @property
    def tests(self) -> set[str]:
        return {id for id in self.affected & self.selected if self.new.project[id].is_test}

    def needed_for(self, ids: set[str]) -> set[str]:
        """These, and their ancestors that the change reaches, in either version."""
        before = self.old.project.ancestors(ids & self.old.nodes.keys())
        ancestors = self.new.project.ancestors(ids) | before
        return self.new.buildable(ids | (ancestors & self.affected) - self.excluded)

    def to_build(self, ids: set[str], live: Container[Table]) -> tuple[set[str], set[str]]:
        """The old version's nodes and the new one's, so that the nodes `ids` can be compared."""
        new_ids = self.needed_for(ids)
        old_ids = self.old.buildable(new_ids)
        # A renamed parent is built anew on one side, so its live table will not do on the other.
        old_ids |= self.removed & self.old.project.ancestors(old_ids)
        return self._with_unbuilt(self.old, old_ids, live), self._with_unbuilt(
            self.new, new_ids | ids, live
        )

    def _with_unbuilt(self, version: Version, ids: set[str], live: Container[Table]) -> set[str]:
        """A parent that no run has built yet is built too."""

        def unbuilt(id: str) -> Iterable[str]:
            parents = version.project.named_parents(id) & version.tables.keys()
            return (each for each in parents - self.excluded if version.tables[each] not in live)

        return version.buildable(reach(ids, unbuilt))


def find(
    old: Version, new: Version, chosen: Selection, means: Callable[[Version, str], set[str]]
) -> Scope:
    """`means` gives the nodes that a term of the selection means."""
    modified = changes.modified(old, new)
    edited = modified | (new.nodes.keys() - old.nodes.keys())
    # A source has no build. What has changed for its readers shows in their own fingerprints.
    edited = {id for id in edited if new.project[id].kind != "source"}
    removed = old.buildable(old.nodes) - new.buildable(new.nodes)

    def nodes(term: str) -> set[str]:
        return means(new, term) | (means(old, term) & removed if removed else set())

    selected = set() if chosen.select else new.nodes.keys() | removed
    for term in " ".join(chosen.select).split():
        if not (found := nodes(term)):
            raise BadInput(selection.unmatched(term))
        selected |= found
    excluded = {id for term in " ".join(chosen.exclude).split() for id in nodes(term)}
    affected = edited | new.project.descendants(edited)
    return Scope(old, new, modified, affected, removed, selected - excluded, excluded)
