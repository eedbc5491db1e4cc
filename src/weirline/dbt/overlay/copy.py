"""A copy of the project with weirline's macros in it. What is the same in it is a link."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from weirline.dbt.overlay import names
from weirline.dbt.overlay.folders import FILE, ProjectFolder
from weirline.dbt.overlay.names import Names
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import END, START

FOLDER = "weirline_overlay"
PLACEHOLDER = "weirline_placeholder"
WRAPPED = ("table", "view", "incremental", "snapshot", "seed", "test")
HOOK_BEFORE = (
    "{% set weirline_instead = weirline_hook() %}"
    "{% if weirline_instead is not none %}{{ weirline_instead }}{% else %}"
)
HOOK_AFTER = "{% endif %}"

_MACROS = Path(__file__).with_name("macros")
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_DEFINITION = re.compile(r"\{%-?\s*(?:materialization\s+(\w+)|macro\s+(statement)\b)")
_WRAPPER = (
    "{{% materialization {0}, adapter='redshift' %}}"
    "{{{{ return(weirline_build('{0}')) }}}}{{% endmaterialization %}}\n"
)
_PLACEHOLDER_SQL = (
    "{{ config(materialized='ephemeral', enabled=true, access='protected', "
    "contract={'enforced': false}) }} select 1"
)
_PACKAGES_MAY_NOT_OVERRIDE = "require_explicit_package_overrides_for_builtin_materializations"


@dataclass(frozen=True)
class Overlay:
    """What to add. With nothing set, the copy would be the project itself."""

    takes_orders: bool = False
    flags: Mapping[str, Any] = field(default_factory=dict)  # for dbt_project.yml
    names: Names = field(default_factory=Names)
    # dbt runs no hook unless a node is selected. This adds one that does nothing.
    placeholder: bool = False


@dataclass(frozen=True)
class Copy:
    path: Path
    wrapped: tuple[str, ...] = ()  # the materializations that take orders
    digest: str = ""  # of all that differs from the team's folder


def make(folders: Sequence[ProjectFolder], overlay: Overlay, home: Path) -> Copy:
    """`folders` are the project's and then its packages'. The copy is made under `home`."""
    root = folders[0]
    if not root.settings or not (overlay.takes_orders or overlay.names):
        return Copy(root.path)
    macros = root.path / FOLDER / "macros"
    files = names.rewritten(overlay.names, folders, macros / "names.sql") if overlay.names else {}
    wrapped: tuple[str, ...] = ()
    if overlay.takes_orders:
        theirs = _defined_by_the_team(folders)
        wrapped = tuple(kind for kind in WRAPPED if kind not in theirs)
        wanted = {"talk", "build", "hooks", "statement"} - ({"statement"} & theirs)
        files |= {macros / f"{name}.sql": macro_file(name) for name in wanted}
        files[macros / "materializations.sql"] = "".join(map(_WRAPPER.format, wrapped))
    if overlay.placeholder:
        files[root.path / FOLDER / f"models/{PLACEHOLDER}.sql"] = _PLACEHOLDER_SQL
    for folder in folders:
        settings = _settings(folder, overlay, is_root=folder is root)
        if settings != folder.settings:
            files[folder.path / FILE] = yaml.dump(settings, Dumper=_DUMPER, sort_keys=False)
    return Copy(linked(root, files, home), wrapped, digest(sorted(files.items())))


def macro_file(name: str) -> str:
    return (_MACROS / f"{name}.sql").read_text("utf-8")


def _defined_by_the_team(folders: Sequence[ProjectFolder]) -> set[str]:
    """The materializations, and perhaps the macro `statement`, that must win over dbt's own."""
    packages_may = folders[0].flags.get(_PACKAGES_MAY_NOT_OVERRIDE) is False
    texts = (text for f in folders[: None if packages_may else 1] for _, text in f.files("macro"))
    return {kind or macro for text in texts for kind, macro in _DEFINITION.findall(text)}


def _settings(folder: ProjectFolder, overlay: Overlay, is_root: bool) -> dict[str, Any]:
    settings = dict(folder.settings)
    for kind in (START, END) if overlay.takes_orders else ():
        if hooks := settings.get(kind):
            settings[kind] = list(map(_conditional, hooks if isinstance(hooks, list) else [hooks]))
    if overlay.names.own_schema and "snapshots" in settings:
        settings["snapshots"] = yaml.safe_load(
            names.with_plain_schema(yaml.safe_dump(settings["snapshots"]))
        )
    if is_root:
        settings["macro-paths"] = [*folder.paths("macro"), f"{FOLDER}/macros"]
        if overlay.placeholder:
            settings["model-paths"] = [*folder.paths("model"), f"{FOLDER}/models"]
        if overlay.flags:
            settings["flags"] = folder.flags | dict(overlay.flags)
    return settings


def _conditional(hook: object) -> object:
    return f"{HOOK_BEFORE}{hook}{HOOK_AFTER}" if isinstance(hook, str) else hook


def linked(root: ProjectFolder, files: Mapping[Path, str], home: Path, above: int = 0) -> Path:
    """Write `files` in a tree that otherwise links to the team's, and return its root.

    A project may name folders beside itself, as `../common`, so the tree starts high enough to
    hold those, and at least `above` folders up.
    """
    steps = max((len(up) // 3 for up in re.findall(r"(?:\.\./)+", root.text)), default=0)
    top = [root.path, *root.path.parents][: max(steps, above) + 1][-1]
    written = {Path(os.path.normpath(file)): text for file, text in files.items()}
    written = {file: text for file, text in written.items() if file.is_relative_to(top)}
    opened = {folder for file in (*written, root.path / FILE) for folder in file.parents}
    for path in _entries(top, opened):
        if path not in written:
            (copy := home / path.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            copy.symlink_to(path)
    for file, text in written.items():
        (copy := home / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text, "utf-8")
    return home / root.path.relative_to(top)


def _entries(folder: Path, opened: Collection[Path]) -> Iterator[Path]:
    """What lies in a folder, with each of the `opened` folders replaced by its own entries."""
    for path in folder.iterdir():
        if path in opened:
            yield from _entries(path, opened)
        else:
            yield path
