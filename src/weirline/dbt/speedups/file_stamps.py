"""Tell which of a project's files have changed, without reading them.

A stamp has a file's change time, which every write moves and no editor can set, and its inode,
which a save by renaming replaces.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# Editors write these beside a file that is open, and dbt reads none of them.
_OF_EDITORS = (".swp", ".swo", ".swx", "~", "#", ".DS_Store")
_SECOND = 1_000_000_000


@dataclass
class Stamps:
    files: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # by path from the root
    folders: list[int] = field(default_factory=list)  # Only their times show a file's deletion.

    def outside(self) -> "Stamps":
        """Only the files outside the project, such as a team's own profile."""
        return Stamps({path: each for path, each in self.files.items() if Path(path).is_absolute()})

    def has_write_since(self, moment: int) -> bool:
        return _may_be_since(moment, (changed for _, _, changed in self.files.values()))

    def has_new_names_since(self, moment: int) -> bool:
        return _may_be_since(moment, self.folders)


def _may_be_since(moment: int, times: Iterable[int]) -> bool:
    """A disk that keeps no fractions of a second may date a change two seconds early."""
    return any((at if at % _SECOND else at + 2 * _SECOND) >= moment for at in times)


def take(root: Path, folders: Iterable[tuple[str, bool]]) -> Stamps:
    """Each of the `folders` is a path from the root, and whether to look below it."""
    stamps, left = Stamps(), list(folders)
    while left:
        folder, is_deep = left.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for entry in list(os.scandir(root / folder)):
                path = os.path.normpath(f"{folder}/{entry.name}")
                if not entry.is_dir():
                    _stamp(stamps, path, entry)
                elif is_deep and not entry.is_symlink():
                    left.append((path, True))
            stamps.folders.append((root / folder).stat().st_ctime_ns)
    return stamps


def _stamp(stamps: Stamps, path: str, entry: os.DirEntry[str]) -> None:
    if not entry.name.endswith(_OF_EDITORS):
        with suppress(FileNotFoundError):
            found = entry.stat()
            stamps.files[path] = found.st_size, found.st_ino, found.st_ctime_ns
