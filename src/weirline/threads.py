"""Calls that mostly wait, made side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def each(work: Callable[[T], U], items: Iterable[T], at_once: int = 4) -> list[U]:
    """The results in order. An error is raised once the calls under way have ended."""
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))
