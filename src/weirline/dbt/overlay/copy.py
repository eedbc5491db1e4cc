"""A copy of the project with weirline's macros in it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from weirline.dbt.overlay import jinja_text, links, names
from weirline.dbt.overlay.folders import FILE, PACKAGES_PATH, ProjectFolder
from weirline.dbt.overlay.names import Names
from weirline.dbt.plan.candidates import OUR_MACROS
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import END, START, Relation
from weirline.errors import BadInput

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

    names_sessions: bool = False
    takes_orders: bool = False  # It then names its sessions too.
    flags: Mapping[str, Any] = field(default_factory=dict)  # for dbt_project.yml
    names: Names = field(default_factory=Names)
    # dbt runs no hook unless a node is selected. This adds one that does nothing.
    placeholder: bool = False
    redirects: bool = False  # It sends statements to candidates; see plan/candidates.py.

    def with_placeholder(self, project: str) -> Self:
        """It is given a name, since the project's own naming macros may refuse it one."""
        kept = {**self.names.kept, f"model.{project}.{PLACEHOLDER}": Relation("", FOLDER, FOLDER)}
        return replace(self, placeholder=True, names=replace(self.names, kept=kept))


@dataclass(frozen=True)
class Copy:
    path: Path
    wrapped: tuple[str, ...] = ()  # the materializations that take orders
    digest: str = ""  # of all that differs from the team's folder


def make(folders: Sequence[ProjectFolder], overlay: Overlay, home: Path, globs: bool) -> Copy:
    """`folders` are the project's and then its packages'. The copy is made under `home`.

    `globs` says that the selection may have `**`, which enters no link to a folder.
    """
    root = folders[0]
    has_macros = overlay.names_sessions or overlay.takes_orders
    if not root.settings or not (has_macros or overlay.names):
        return Copy(root.path)
    macros = root.path / FOLDER / "macros"
    files = names.rewritten(overlay.names, folders, macros / "names.sql") if overlay.names else {}
    theirs = _defined_by_the_team(folders)
    wanted = {"talk", "statement"} - ({"statement"} & theirs) if has_macros else set()
    if overlay.redirects:
        check_redirects(folders)
        wanted.add("candidates")
    wrapped: tuple[str, ...] = ()
    if overlay.takes_orders:
        wanted |= {"build", "hooks"}
        wrapped = tuple(kind for kind in WRAPPED if kind not in theirs)
        files[macros / "materializations.sql"] = "".join(map(_WRAPPER.format, wrapped))
    files |= {macros / f"{name}.sql": macro_file(name) for name in wanted}
    if overlay.placeholder:
        files[root.path / FOLDER / f"models/{PLACEHOLDER}.sql"] = _PLACEHOLDER_SQL
    for folder in folders:
        settings = _settings(folder, overlay)
        settings |= _settings_of_root(folders, overlay) if folder is root else {}
        if settings != folder.settings:
            files[folder.path / FILE] = yaml.dump(settings, Dumper=_DUMPER, sort_keys=False)
    searched = [path for folder in folders for path in folder.searched()]
    made = links.tree(root, files, home, searched=searched, all_searched_are_real=globs)
    return Copy(made, wrapped, digest(sorted(files.items())))


def check_redirects(folders: Sequence[ProjectFolder]) -> None:
    if taken := sorted(_defined_by_the_team(folders).intersection(OUR_MACROS)):
        raise BadInput(
            f"test_first needs the macro {taken[0]} for itself, and the project defines it. "
            f"Remove yours, or name it redshift__{taken[0]}."
        )


def macro_file(name: str) -> str:
    return (_MACROS / f"{name}.sql").read_text("utf-8")


def _defined_by_the_team(folders: Sequence[ProjectFolder]) -> set[str]:
    """The materializations, and those of OUR_MACROS, that must win over dbt's own."""
    packages_may = folders[0].flags.get(_PACKAGES_MAY_NOT_OVERRIDE) is False
    found = set()
    for folder in folders if packages_may else folders[:1]:
        for _, text in folder.files("macro"):
            found |= jinja_text.defined(text, "materialization")
            found |= jinja_text.defined(text, "macro").intersection(OUR_MACROS)
    return found


def _settings(folder: ProjectFolder, overlay: Overlay) -> dict[str, Any]:
    settings = dict(folder.settings)
    for kind in (START, END) if overlay.takes_orders else ():
        if hooks := settings.get(kind):
            settings[kind] = list(map(_conditional, hooks if isinstance(hooks, list) else [hooks]))
    if overlay.names.own_schema and "snapshots" in settings:
        settings["snapshots"] = yaml.safe_load(
            names.with_plain_schema(yaml.safe_dump(settings["snapshots"]))
        )
    return settings


def _settings_of_root(folders: Sequence[ProjectFolder], overlay: Overlay) -> dict[str, Any]:
    root, *packages = folders
    settings: dict[str, Any] = {"macro-paths": [*root.paths("macro"), f"{FOLDER}/macros"]}
    if overlay.placeholder:
        settings["model-paths"] = [*root.paths("model"), f"{FOLDER}/models"]
    if overlay.flags:
        settings["flags"] = root.flags | dict(overlay.flags)
    if packages and PACKAGES_PATH in root.settings:  # An absolute path would lead out of the copy.
        settings[PACKAGES_PATH] = os.path.relpath(packages[0].path.parent, root.path)
    return settings


def _conditional(hook: object) -> object:
    return f"{HOOK_BEFORE}{hook}{HOOK_AFTER}" if isinstance(hook, str) else hook
