"""A tree that is the team's but for a few files. What is the same in it is a link."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from weirline.dbt.overlay.folders import FILE, ProjectFolder


def tree(
    root: ProjectFolder,
    files: Mapping[Path, str],
    home: Path,
    *,
    above: int = 0,
    searched: Iterable[Path] = (),
    all_searched_are_real: bool = False,
) -> Path:
    """Make it under `home`, with these `files` written, and return the project's folder in it.

    A project may name folders beside itself, as `../common`, so the tree starts high enough to
    hold those, and at least `above` folders up. dbt enters a `searched` folder that is a link, and
    no link to a folder within it.
    """
    written = {_plain(file): text for file, text in files.items()}
    steps = max((len(up) // 3 for up in re.findall(r"(?:\.\./)+", root.text)), default=0)
    highest = [root.path, *root.path.parents][: max(steps, above) + 1][-1]
    top = Path(os.path.commonpath([highest, *written]))

    real = {folder for file in (*written, root.path / FILE) for folder in file.parents}
    for folder in map(_plain, searched):
        if folder in real or all_searched_are_real:
            real.update(folder.parents, (Path(each) for each, _, _ in os.walk(folder)))
    for path in _entries(top, real):
        if path not in written:
            (copy := home / path.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            copy.symlink_to(path)
    for file, text in written.items():
        (copy := home / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text, "utf-8")
    return home / root.path.relative_to(top)


def _plain(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _entries(folder: Path, real: Collection[Path]) -> Iterator[Path]:
    """What lies in a folder, with each of the `real` folders replaced by its own entries."""
    for path in folder.iterdir():
        if path in real:
            yield from _entries(path, real)
        else:
            yield path
