"""Models that append: running one twice doubles its rows, so a retry must know if they are in.

Such a model writes a *receipt*, a row in a table of weirline's, in its own transaction. So the
receipt is there exactly if the rows are, however the try ended.
"""

from collections.abc import Collection
from enum import Enum, StrEnum

from weirline.dbt.plan.project import Project, Resource

_REPLACES = {"table", "view", "materialized_view", "ephemeral"}


class Stage(StrEnum):
    """How far a model had come when it wrote a receipt."""

    UNGUARDED = "unguarded"  # It is about to append, perhaps outside its transaction.
    APPENDED = "appended"  # Its rows are written, and its post-hooks are still to run.
    FINISHED = "finished"


class Rows(Enum):
    ABSENT = "absent"
    PRESENT = "present"  # and nothing of the model is left to do
    IN_DOUBT = "in doubt"


def appends(node: Resource, full_refresh: bool) -> bool:
    """`full_refresh` is the command's."""
    if node.kind != "model" or node.materialized in _REPLACES:
        return False
    if node.materialized != "incremental":
        return True  # A materialization of the project's own may do anything.
    if node.batching or node.refreshes(full_refresh):
        return False
    return node.strategy == "append" or not node.has_unique_key


def can_write_receipts(project: Project, node: Resource, wrapped: Collection[str]) -> bool:
    """Receipts are written by hooks, and only dbt's own code is known to run those."""
    return node.materialized in wrapped and not project.replaced_macro


def may_commit_early(node: Resource) -> bool:
    """Whether SQL of the project's own runs between its pre-hooks and its post-hooks."""
    return node.has_own_strategy or node.has_sql_header


def ends_with_its_commit(project: Project, node: Resource) -> bool:
    """Whether a commit proves that the model passed, and was built on parents that had."""
    if node.is_latest_version or not all(hook.in_transaction for hook in node.post_hooks):
        return False
    return not any(project[id].continues_on_error for id in project.ancestors([node.id]))


def rows(receipts: Collection[str]) -> Rows:
    """What the stages of a model's receipts say of the try that was to write them."""
    if Stage.FINISHED in receipts:
        return Rows.PRESENT
    return Rows.IN_DOUBT if receipts else Rows.ABSENT
