"""The one way in which dbt's code is changed."""

from collections.abc import Callable
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Send calls of a module's function, or of a class's method, to the decorated function.

    It gets the original first, and then the call's arguments.
    """

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def patched(*arguments: Any, **named: Any) -> Any:
            return replacement(original, *arguments, **named)

        setattr(owner, name, patched)

    return install
