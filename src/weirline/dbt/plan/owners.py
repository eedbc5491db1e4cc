"""Which project builds each relation, so that a second one does not replace it unawares."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from weirline.dbt.plan.project import Project

RELEASE = "the release"


@dataclass(frozen=True)
class Owner:
    node: str
    origin: str  # RELEASE, or a project's folder

    def is_rival_of(self, other: "Owner") -> bool:
        """A project keeps its tables if it is renamed, or if it is run from another folder."""
        same_package = self.node.split(".")[1] == other.node.split(".")[1]
        return not same_package and self.origin != other.origin


def claims(project: Project, ids: Collection[str], origin: str) -> dict[str, Owner]:
    built = (project[id] for id in ids if project[id].is_built)
    return {node.relation.key: Owner(node.id, origin) for node in built if node.relation}


def contested(owners: Mapping[str, Owner], wanted: Mapping[str, Owner]) -> list[str]:
    return sorted(
        name for name in owners.keys() & wanted.keys() if owners[name].is_rival_of(wanted[name])
    )


def updated(
    owners: Mapping[str, Owner], wanted: Mapping[str, Owner], project: Project, origin: str
) -> dict[str, Owner]:
    """A project gives up the relations of the nodes that it no longer has."""
    kept = {
        name: owner
        for name, owner in owners.items()
        if owner.origin != origin or owner.node in project.resources
    }
    return kept | dict(wanted)


def refusal(name: str, owner: Owner, rival: Owner) -> str:
    return (
        f"{name} is built by {owner.node}, of {owner.origin}, and {rival.node}, of {rival.origin}, "
        "would replace it. Give one of them another schema or alias. If the first is no longer "
        "in use, drop the table and run again."
    )
