"""How a patch is made, and for which versions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from weirline.dbt import versions

# The minor version of each package that the patches are tested with.
TESTED = {
    "dbt-core": (1, 12),
    "dbt-common": (1, 39),
    "dbt-adapters": (1, 25),
    "dbt-redshift": (1, 11),
    "redshift-connector": (2, 1),
    "botocore": (1, 45),
    "jinja2": (3, 1),
    "parsedatetime": (2, 6),
    "sqlparse": (0, 6),
}


@dataclass(frozen=True)
class Patch:
    module: str
    function: str
    touches: tuple[str, ...] = ()  # the packages besides dbt-core

    @property
    def name(self) -> str:
        return f"{self.module}.{self.function}"

    @property
    def is_tested_here(self) -> bool:
        packages = ("dbt-core", *self.touches)
        return all(versions.minor(versions.installed(name)) == TESTED[name] for name in packages)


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
