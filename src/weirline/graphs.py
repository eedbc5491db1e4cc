"""Walking a graph."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def reach(start: Iterable[T], step: Callable[[T], Iterable[T]]) -> set[T]:
    """`start`, and all that repeating `step` leads to."""
    found = set(start)
    waiting = list(found)
    while waiting:
        for id in step(waiting.pop()):
            if id not in found:
                found.add(id)
                waiting.append(id)
    return found
