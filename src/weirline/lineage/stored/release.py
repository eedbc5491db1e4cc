"""The files of a published release, read from its archive in memory."""

import io
import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import yaml

from weirline.aws import s3
from weirline.releases import layout

SETTINGS = "dbt_project.yml"


class Release:
    """One that is no longer in the bucket has no files."""

    def __init__(self, bucket: str, id: str | None) -> None:
        self._bucket, self.id = bucket, id

    def text(self, package: str, path: str) -> str | None:
        if package not in self._packages:
            return None
        return self._read(posixpath.normpath(self._packages[package][0] / path))

    def files(self, *endings: str) -> Iterator[tuple[str, str]]:
        """The package and the path of each. A package may lie within another."""
        for package, (root, _) in self._packages.items():
            folder = "" if root == PurePosixPath() else f"{root}/"
            for path in self._archive.namelist() if self._archive else ():
                if path.startswith(folder) and path.endswith(endings):
                    yield package, path.removeprefix(folder)

    def model(self, package: str, name: str) -> str:
        """The text of the files that are named for it. NAME.v2 is as a rule in NAME_v2.sql."""
        paths = (p for stem in {name, name.replace(".", "_")} for p in self._sql[package, stem])
        return " ".join(self.text(package, path) or "" for path in paths)

    def seed(self, package: str, name: str) -> str | None:
        """The start of a seed's file."""
        if not self._archive or package not in self._packages:
            return None
        root, settings = self._packages[package]
        folders = [posixpath.normpath(root / f) for f in settings.get("seed-paths") or ["seeds"]]
        for path in self._archive.namelist():
            if path.endswith(f"/{name}.csv") and path.startswith(tuple(f"{f}/" for f in folders)):
                with self._archive.open(path) as file:
                    return file.read(2**18).decode("utf-8-sig", "replace")
        return None

    @cached_property
    def values(self) -> object:
        """All that `var` and `env_var` may give, apart from what a task gives them."""
        of_packages = {
            name: (settings.get("vars"), self.text(name, "vars.yml"))
            for name, (_, settings) in self._packages.items()
        }
        return of_packages, self._read(layout.VARIABLES)

    @cached_property
    def _sql(self) -> dict[tuple[str, str], list[str]]:
        found = defaultdict(list)
        for package, path in self.files(".sql"):
            found[package, posixpath.basename(path).removesuffix(".sql")].append(path)
        return found

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        found = self.id and s3.get(self._bucket, layout.PREFIX + layout.release_file(self.id))
        return zipfile.ZipFile(io.BytesIO(found[0])) if found else None

    @cached_property
    def _packages(self) -> dict[str, tuple[PurePosixPath, Any]]:
        """The folder and the settings of the project and of each package, by name."""
        paths = map(PurePosixPath, self._archive.namelist() if self._archive else ())
        found: dict[str, tuple[PurePosixPath, Any]] = {}
        for path in sorted((p for p in paths if p.name == SETTINGS), key=lambda p: len(p.parts)):
            # A package's own test project may lie here too, and dbt never reads that one.
            with suppress(yaml.YAMLError, TypeError, KeyError):
                settings = yaml.safe_load(self._read(str(path)) or "")
                found.setdefault(settings["name"], (path.parent, settings))
        return found

    def _read(self, path: str) -> str | None:
        try:
            return self._archive.read(path).decode("utf-8", "replace") if self._archive else None
        except KeyError:
            return None
