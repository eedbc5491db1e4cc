"""The relations that a job must lock."""

from collections.abc import Collection, Iterable

from weirline.dbt.plan.project import Project, Resource
from weirline.graphs import reach


def written_by(node: Resource, store_failures: bool) -> str | None:
    """The relation that running a node replaces or changes. `store_failures` is the command's."""
    stores = store_failures if node.stores_failures is None else node.stores_failures
    writes = node.is_built or (node.kind == "test" and stores)
    return node.relation.key if node.relation and writes else None


def needed(
    project: Project, ids: Collection[str], store_failures: bool = False
) -> tuple[set[str], set[str]]:
    """The relations that these nodes write, and the others that they read.

    Replacing a relation drops the views that are bound to it. Redshift fails one of two
    transactions that drop the same view, and dbt-redshift prevents that between its threads only.
    """

    def dropped_with(id: str) -> Iterable[str]:
        children = map(project.resources.__getitem__, project.children[id])
        return (each.id for each in children if each.stores_no_rows and not each.is_late_binding)

    writers = reach((id for id in ids if written_by(project[id], store_failures)), dropped_with)
    write = {name for id in writers if (name := written_by(project[id], store_failures))}
    inputs = (project[id] for id in project.inputs(ids))
    read = {each.relation.key for each in inputs if each.relation and not each.is_ephemeral}
    return write, read - write
