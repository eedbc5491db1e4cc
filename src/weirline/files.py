"""Walking a project's folders. This runs in every environment, so it imports no package."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_LEFTOVER = re.compile(
    r"\.(git|gitkeep|DS_Store|weirline|\w+_cache)|__pycache__|node_modules|cdk\.out|.*(\.pyc|~)"
)
_PRIVATE = re.compile(r"\.(?!(airflow|dbt|git|sqlfluff)ignore$|sqlfluff$).*|.*\.env", re.IGNORECASE)


def is_leftover(path: Path) -> bool:
    """Whether a tool left it there, so that nobody would miss it."""
    if path.name in ("target", "logs") and (path.parent / "dbt_project.yml").is_file():
        return True
    if _LEFTOVER.fullmatch(path.name):
        return True
    return path.is_dir() and any((path / sign).exists() for sign in ("pyvenv.cfg", "conda-meta"))


def is_private(path: Path) -> bool:
    """Whether its name is one under which people keep secrets."""
    return bool(_PRIVATE.fullmatch(path.name))


def is_unwanted(path: Path) -> bool:
    return is_private(path) or is_leftover(path)


def walk(
    top: Path, skip: Callable[[Path], bool] = is_unwanted, _above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """The files at or under `top`, in order. Links are followed, but not round in a circle."""
    if top.is_file():
        yield top
    elif top.is_dir() and (real := top.resolve()) not in _above:
        with os.scandir(top) as listing:  # It knows which are files, with no call for each.
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if skip(child := top / entry.name):
                continue
            if entry.is_file(follow_symlinks=False):
                yield child
            else:
                yield from walk(child, skip, (*_above, real))


def digest(files: Iterable[Path]) -> str:
    """Changes when one of them is edited, added, removed or moved."""
    total = hashlib.sha256()
    for file in sorted(set(files), key=str):
        with file.open("rb") as content:
            total.update(os.fsencode(file) + hashlib.file_digest(content, "sha256").digest())
    return total.hexdigest()
