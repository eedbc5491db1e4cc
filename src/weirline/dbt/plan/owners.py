"""Which project builds each relation, so that a second one does not replace it unawares."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from weirline.dbt.plan.project import Project

RELEASE = "the release"


@dataclass(frozen=True)
class Owner:
    node: str
    project: str  # the name of the one that was run; the node may be of a package in it
    origin: str  # RELEASE, or a project's folder

    def is_rival_of(self, other: "Owner") -> bool:
        """One project may be renamed in its folder, or run from another under the same name."""
        return self.project != other.project and self.origin != other.origin


def claims(project: Project, ids: Collection[str], origin: str) -> dict[str, Owner]:
    built = (project[id] for id in ids if project[id].is_built)
    return {n.relation.key: Owner(n.id, project.name, origin) for n in built if n.relation}


def contested(owners: Mapping[str, Owner], wanted: Mapping[str, Owner]) -> list[str]:
    return sorted(
        name for name in owners.keys() & wanted.keys() if owners[name].is_rival_of(wanted[name])
    )


def updated(
    owners: Mapping[str, Owner], wanted: Mapping[str, Owner], project: Project, origin: str
) -> dict[str, Owner]:
    """A project gives up the relations of the nodes that it no longer has, even as disabled."""
    has = {*project.resources, *project.disabled}
    kept = {
        name: owner for name, owner in owners.items() if owner.origin != origin or owner.node in has
    }
    return kept | dict(wanted)


def refusal(name: str, owner: Owner, rival: Owner) -> str:
    return (
        f"{name} is built by {owner.node}, of {owner.origin}, and {rival.node}, of {rival.origin}, "
        "would replace it. Give the second another schema or alias. If the table is no longer "
        "in use, drop it and run again."
    )
