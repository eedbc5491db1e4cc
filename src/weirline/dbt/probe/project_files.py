"""The files that dbt reads of a project, found by dbt's own settings and its own search."""

import hashlib
import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from dbt.config.project import PartialProject, load_raw_project
from dbt.config.renderer import DbtProjectYamlRenderer
from dbt.flags import get_flags, set_flags, set_from_args
from dbt.parser.common import schema_file_keys
from dbt.parser.osi import _scan_osi_directories
from dbt.parser.read_files import generate_dbt_ignore_spec, get_file_types_for_project
from dbt.parser.search import filesystem_search
from dbt_common.exceptions import DbtBaseException
from dotenv import dotenv_values

from weirline import files
from weirline.dbt.probe import context, packages
from weirline.dbt.probe.inputs import NOTHING, Inputs
from weirline.errors import BadInput

T = TypeVar("T")

PROJECT = "dbt_project.yml"
SETTINGS = (PROJECT, "selectors.yml", "vars.yml", "catalogs.yml", ".dbtignore")
LISTS = ("packages.yml", "dependencies.yml", packages.LOCK)
INSTALL = "packages-install-path"
# A YAML file with none of these keys says nothing to dbt, and may be a profile or a password.
_KEYS = "|".join([*schema_file_keys, "groups", "unit_tests", "data_tests", "tests"])
_PROPERTIES = re.compile(rf"""(^|[\s{{,"']|\xef\xbb\xbf)({_KEYS})["']?\s*:""".encode())


def of_release(folder: str, tasks: list[Inputs], shell: dict[str, str]) -> dict[str, Any]:
    """What a worker needs to run the project for any of `tasks`.

    `files` and `texts` are by their paths from the project, which may lead out of it. Only a
    change at or under one of `watched` can change the answer. Packages may need the caller's
    tokens, so they alone see `shell`.
    """
    root, found = Path(folder), _Found()
    layouts = _for_each(tasks, lambda task: _layout(root, task, root))
    found.add(layouts, ".")
    installs = sorted({layout.packages_install_path for layout in layouts})
    secrets = {name: value or "" for name, value in dotenv_values(root / ".env").items()} | shell

    def listed(task: Inputs) -> tuple[packages.Listed, dict[str, str]]:
        with context.variables(env := secrets | task["env"]):
            return packages.Listed.read(root, context.all_vars(root, task["vars"])), env

    wanted, env = _one_list(tasks, listed)
    with context.variables(env):
        folders = packages.find(wanted, root / layouts[-1].packages_install_path, found.notes)
    places = sorted({"dbt_packages" if Path(path).is_absolute() else path for path in installs})
    for name, package in folders.items():
        of_package = _for_each(tasks, lambda task, at=package: _layout(at, task, root))  # type: ignore[misc]
        for place in places:
            found.add(of_package, f"{place}/{name}", quietly=package not in wanted.local)
    if folders:
        found.texts[packages.LOCK] = packages.lock_file(list(folders), places[0])
    found.watched |= {*(root / path for path in installs), *(p / PROJECT for p in wanted.local)}
    found.left |= {path for name in (".env", "profiles.yml") if (path := root / name).exists()}
    return {
        "files": found.files,
        "texts": found.texts,
        "watched": sorted(p for p in found.watched if not p.is_relative_to(packages.CACHE)),
        "left": sorted(found.left - set(found.files.values())),
        "notes": found.notes,
    }


def of_source(folder: str) -> dict[str, Any]:
    """What a copy needs for dbt to build it: every file that dbt reads, and its local packages."""
    root = Path(folder)
    set_flags(_flags())
    listed = _local_packages(root)
    read, folders, notes = set(), [root, *listed], []
    for project in folders:
        try:
            layout = _layout(project, NOTHING, root)
        except DbtBaseException as error:
            notes.append(f"dbt cannot tell which folders {project} reads: {error}")
            continue
        # An absolute path leads to the same files from a copy.
        far = [old for old, _ in _moved(layout, is_package=False)[0]]
        read |= {f for f in _read_by_dbt(layout) if not any(map(f.is_relative_to, far))}
        install = Path(layout.packages_install_path)
        if project == root and not install.is_absolute():  # their source may be out of reach
            installed = _normal(root / install).glob(f"*/{PROJECT}")
            folders += [file.parent for file in installed if not file.parent.is_symlink()]
    return {"folders": folders, "files": sorted(read), "notes": notes}


class _Found:
    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        self.texts: dict[str, str] = {}
        self.watched: set[Path] = set()
        self.left: set[Path] = set()
        self.notes: list[str] = []

    def add(self, layouts: list[Any], place: str, *, quietly: bool = False) -> None:
        """Add one project's files, under `place`."""
        root = Path(layouts[0].project_root)
        moved, settings = _moved(layouts[-1], is_package=place != ".")
        for layout in layouts:
            for file in _read_by_dbt(layout):
                homes = [new / file.relative_to(old) for old, new in moved if old in file.parents]
                for name in homes or [Path(os.path.relpath(file, root))]:
                    self.files[os.path.normpath(Path(place, name))] = file
            searched = {_normal(root / path) for path in _searched(layout)}
            self.watched |= searched | {root / name for name in (*SETTINGS, *LISTS)}
            for top in () if quietly else searched - {root}:
                self.left.update(files.walk(top, files.is_leftover))
        if settings:
            text = yaml.safe_dump(load_raw_project(str(root)) | settings, sort_keys=False)
            self.texts[os.path.normpath(Path(place, PROJECT))] = text


def _moved(layout: Any, *, is_package: bool) -> tuple[list[tuple[Path, Path]], dict[str, Any]]:
    """The folders that a worker would not find, and the settings that move them in."""
    root, moved = Path(layout.project_root), []
    settings: dict[str, Any] = {}

    def inside(path: str) -> str:
        if not Path(path).is_absolute() and not (is_package and _leaves(path)):
            return path
        new = Path("_outside", hashlib.sha256(path.encode()).hexdigest()[:8])
        moved.append((_normal(root / path), new))
        return str(new)

    for key, written in layout.unrendered.project_dict.items():
        if key.endswith("-paths"):
            now = {"source-paths": "model-paths", "data-paths": "seed-paths"}.get(key, key)
            paths = getattr(layout, now.replace("-", "_"))
            if (new := list(map(inside, paths))) != paths:
                pairs = zip(written, paths, new, strict=True)
                settings[key] = [raw if path == to else to for raw, path, to in pairs]
    if Path(layout.packages_install_path).is_absolute():
        settings[INSTALL] = "dbt_packages"
    return moved, settings


def _layout(folder: Path, task: Inputs, root: Path) -> Any:
    """dbt's reading of the settings that name folders. The others may need what only a run has."""
    set_flags(_flags())
    written = load_raw_project(str(folder))
    wanted = {
        k: v for k, v in written.items() if k in ("name", INSTALL) or str(k).endswith("-paths")
    }
    with context.variables(task["env"]):
        renderer = DbtProjectYamlRenderer(
            context.BareProfile(), context.all_vars(root, task["vars"])
        )
        return PartialProject.from_dicts(str(folder), wanted, {}, {}).render(renderer)


@cache
def _flags() -> Any:
    # Whether `.sql.j2` counts is decided in the run, so such files are taken either way.
    set_from_args(Namespace(ALLOW_JINJA_FILE_EXTENSIONS=True), None)
    return get_flags()


def _searched(layout: Any) -> set[str]:
    return {*layout.all_source_paths, *layout.docs_paths, *layout.asset_paths, *layout.osi_paths}


def _read_by_dbt(layout: Any) -> Iterator[Path]:
    root = Path(layout.project_root)
    yield from filter(Path.is_file, (root / name for name in SETTINGS))
    ignored = generate_dbt_ignore_spec(str(root))
    for kind in get_file_types_for_project(layout).values():
        for extension in kind["extensions"]:
            for match in filesystem_search(layout, kind["paths"], extension, ignored):
                file = _normal(Path(match.full_path))
                if kind["parser"] != "SchemaParser" or _PROPERTIES.search(file.read_bytes()):
                    yield file
    yield from map(_normal, _scan_osi_directories(str(root), layout.osi_paths))
    for path in layout.asset_paths:
        yield from files.walk(_normal(root / path))


def _for_each(tasks: list[Inputs], read: Callable[[Inputs], T]) -> list[T]:
    """What each task sees. One that lacks a var may never run, so one success is enough."""
    found, errors = [], []
    for task in tasks:
        try:
            found.append(read(task))
        except DbtBaseException as error:
            errors.append(error)
    if not found:
        raise errors[-1]
    return found


def _one_list(
    tasks: list[Inputs], read: Callable[[Inputs], tuple[packages.Listed, dict[str, str]]]
) -> tuple[packages.Listed, dict[str, str]]:
    """The packages that tasks ask for, or else the default ones."""
    lists = {found[0].key: found for found in _for_each(tasks, read)}
    with suppress(DbtBaseException):
        if len(lists) > 1:
            lists.pop(read(NOTHING)[0].key, None)
    if len(lists) > 1:
        raise BadInput(
            "The `vars` or `env` of two tasks choose different dbt packages, and a release holds "
            "one set. Give them the same values."
        )
    return next(iter(lists.values()))


def _local_packages(root: Path) -> list[Path]:
    """An entry may need a var or a token that only a later run has. It then stays as written."""
    found = [root]
    for folder in found:
        written = PartialProject.from_project_root(str(folder)).packages_dict
        for entry in written.get("packages") or ():
            with suppress(DbtBaseException), context.variables({}):
                renderer = DbtProjectYamlRenderer(None, context.all_vars(root, "{}"))
                path = renderer.get_package_renderer().render_value(entry.get("local", "/"))
                inside = (package := _normal(root / path)) / PROJECT
                if not Path(path).is_absolute() and inside.is_file() and package not in found:
                    found.append(package)
    return found[1:]


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _leaves(path: str) -> bool:
    return _normal(Path(path)).parts[:1] == ("..",)
