"""Find a project's packages, or have dbt install them aside. The project is not written to."""

import hashlib
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dbt.clients import registry
from dbt.config import project as dbt
from dbt.config.renderer import DbtProjectYamlRenderer, PackageRenderer
from dbt.constants import PACKAGE_LOCK_FILE_NAME, PACKAGE_LOCK_HASH_KEY
from dbt.contracts.project import LocalPackage
from dbt.deps.base import downloads_directory
from dbt.deps.resolver import resolve_lock_packages, resolve_packages
from dbt.task.deps import _create_sha1_hash
from dbt_common.events.functions import env_secrets, scrub_secrets
from dbt_common.exceptions import ConnectionError as DownloadError
from dbt_common.exceptions import DbtBaseException

from weirline.dbt.probe import context
from weirline.errors import BadInput

LOCK: str = PACKAGE_LOCK_FILE_NAME
CACHE = context.WORK / "packages"
DEFAULT_HUB = registry.DEFAULT_REGISTRY_BASE_URL


@dataclass
class Listed:
    """What a project asks for."""

    root: Path
    vars: dict[str, Any]
    own: list[Any]  # dbt's entries
    local: list[Path] = field(default_factory=list)  # with those that local packages list
    remote: list[Any] = field(default_factory=list)

    @classmethod
    def read(cls, root: Path, variables: dict[str, Any]) -> "Listed":
        listed = cls(root, variables, _entries(root, variables))
        for entry in (entries := list(listed.own)):
            if not isinstance(entry, LocalPackage):
                listed.remote.append(entry)
            # dbt takes every local path from the root project, whichever package lists it.
            elif (path := (root / Path(entry.local).expanduser()).resolve()) not in listed.local:
                listed.local.append(path)
                entries += _entries(path, variables)
        return listed

    @property
    def key(self) -> str:
        return ascii([self.local, [entry.to_dict() for entry in self.remote]])

    def lock(self) -> dict[str, Any] | None:
        """The lock file, if it was made from this list."""
        lock: dict[str, Any] = dbt.load_yml_dict(str(self.root / LOCK))
        return lock if lock.get(PACKAGE_LOCK_HASH_KEY) == _create_sha1_hash(self.own) else None


def find(listed: Listed, install: Path, notes: list[str]) -> dict[str, Path]:
    """The folder of each package, by name. `install` is where `dbt deps` would put them."""
    local = {_name(path): path for path in listed.local if path.is_dir()}
    there, lock = _installed(install) | local, listed.lock()
    if not listed.own:
        return there  # put there by hand
    if lock:
        # A lock from an older dbt has no names, and then only the count can be compared.
        names = {entry["name"] for entry in lock["packages"] if entry.get("name")}
        whole = names <= there.keys() and len(there) == len(lock["packages"])
        # A lock that is newer came from someone else, and may name other versions.
        if whole and install.is_dir() and _changed(install) >= _changed(listed.root / LOCK):
            return there
    else:
        wanted = len(listed.local) + len({ascii(entry) for entry in listed.remote})
        whole = len(there) >= wanted and not (listed.root / LOCK).exists()
    try:
        installed = _install(listed, lock, list(local))
    except (DbtBaseException, DownloadError) as error:  # the second is not a kind of the first
        why = scrub_secrets(str(error), env_secrets())
        if not whole:
            raise BadInput(
                f"The dbt packages could not be installed:\n{why}\nIf their source is out of "
                f"reach, run `weirline dbt -- deps` where it is not, to put them in {install}."
            ) from None
        notes.append(
            f"Using the packages in {install}, as they could not be installed again: {why}"
        )
        return there
    if listed.remote and not lock:
        notes.append(
            f"{listed.root} has no current {LOCK}, so another machine may publish other versions "
            "of its packages. Run `weirline dbt -- deps`, and commit that file."
        )
    return installed


def lock_file(names: list[str], install: str) -> str:
    """dbt counts the packages against a list. The real one stays behind: it may hold a token."""
    return json.dumps({"packages": [{"name": n, "local": f"{install}/{n}"} for n in sorted(names)]})


def _entries(folder: Path, variables: dict[str, Any]) -> list[Any]:
    written, source = dbt.package_and_project_data_from_root(str(folder))
    rendered = DbtProjectYamlRenderer(None, variables).render_packages(written, source)
    return list(dbt.package_config_from_data(rendered, written).packages)


def _install(listed: Listed, lock: dict[str, Any] | None, names: list[str]) -> dict[str, Path]:
    folder = CACHE / hashlib.sha256(ascii([listed.key, lock, names]).encode()).hexdigest()[:12]
    if not (folder / ".done").exists():
        shutil.rmtree(CACHE, ignore_errors=True)
        folder.mkdir(parents=True)
        # dbt read this variable when it was imported, before the caller's shell was known.
        registry.DEFAULT_REGISTRY_BASE_URL = os.environ.get("DBT_PACKAGE_HUB_URL") or DEFAULT_HUB
        renderer = PackageRenderer(listed.vars)
        project = SimpleNamespace(
            project_name=_name(listed.root),
            project_root=str(listed.root),
            packages_install_path=str(folder),
        )
        with downloads_directory():
            if lock:
                locked = dbt.package_config_from_data(renderer.render_data(lock), lock)
                pinned = resolve_lock_packages(locked.packages)
            else:
                pinned = resolve_packages(listed.own, project, listed.vars)
            for package in pinned:
                package.install(project, renderer)
        (folder / ".done").touch()
    return _installed(folder)


def _installed(folder: Path) -> dict[str, Path]:
    """dbt links a local package, so that one is read afresh from where it really is."""
    return {file.parent.name: file.parent.resolve() for file in folder.glob("*/dbt_project.yml")}


def _name(folder: Path) -> str:
    return str(dbt.load_raw_project(str(folder)).get("name"))


def _changed(path: Path) -> int:
    return path.stat().st_mtime_ns
