"""The selector methods that compare with an earlier run."""

from typing import TYPE_CHECKING

from dbt.graph import selector_methods as methods
from dbt.task.runnable import GraphRunnableTask

from weirline.dbt.worker.patches import around, swap

if TYPE_CHECKING:
    from weirline.dbt.worker.stored_state import StoredState

_DONE = ("unmodified", "old", "success", "pass", "no-op")


def everything(nodes: set[str], word: str) -> set[str]:
    """With nothing to compare with, every node needs its work, and none is done."""
    return set() if word in _DONE else nodes


def compare_with(state: "StoredState") -> None:
    around(methods.StateSelectorMethod, "search", state.state)
    around(methods.ResultSelectorMethod, "search", state.result)
    around(methods.SourceStatusSelectorMethod, "search", state.source_status)
    around(GraphRunnableTask, "_get_previous_state", state.deferred)


def compare_with_nothing() -> None:
    """For drawing a graph, which must have a task for all that any run may select."""
    for name in ("State", "Result", "SourceStatus"):
        method = getattr(methods, f"{name}SelectorMethod")
        swap(method, "search", lambda _, nodes, word: everything(nodes, word))
