"""Every change to the code of dbt and its driver, each made through `around`.

The patches reach into internals, so they are for one minor version, and any other is refused.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any

SUPPORTED = {"dbt-core": "1.12", "dbt-redshift": "1.11"}


@cache
def unsupported() -> str | None:
    """Why this environment's dbt cannot be used, if it cannot."""
    for package, wanted in SUPPORTED.items():
        found = next((each.version for each in metadata.distributions(name=package)), None)
        if not found or not found.startswith(f"{wanted}."):
            needs = " and ".join(f"{name} {minor}" for name, minor in SUPPORTED.items())
            has = f"{package} {found}" if found else f"no {package}"
            return (
                f"{sys.prefix} has {has}, and weirline's locks and retries need {needs}. "
                "Install those there, or leave out dbt_bin to use the stack's own dbt."
            )
    return None


def around(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Send calls of a module's function, or of a class's method, to `replacement`.

    It gets the original first, and then the call's arguments.
    """
    original = getattr(owner, name)

    def patched(*arguments: Any, **named: Any) -> Any:
        return replacement(original, *arguments, **named)

    swap(owner, name, patched)


def swap(owner: Any, name: str, value: object) -> None:
    getattr(owner, name)  # a patch of what dbt has renamed must fail, not do nothing
    setattr(owner, name, value)


@contextmanager
def briefly(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    original = getattr(owner, name)
    around(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
