"""Bring a release to a worker, into a small cache that its tasks share."""

import fcntl
import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weirline.aws import s3
from weirline.errors import WeirlineError
from weirline.releases import layout

KEPT = 3  # releases, besides those in use


@dataclass(frozen=True)
class Release:
    id: str
    path: Path  # the dbt project with its packages installed; only ever read
    env: dict[str, str]  # the variables that dbt must be given


@contextmanager
def fetch(bucket: str, release: str) -> Iterator[Release]:
    """Hold a release on disk. No call is made if it is cached, and no task can evict it."""
    cache = _cache()
    path = cache / release
    with ExitStack() as in_use:
        with _locked(cache, fcntl.LOCK_EX):
            if not path.exists():
                with _partial(cache) as partial:
                    download(bucket, release, partial)
                    partial.rename(path)
            os.utime(path)
            in_use.enter_context(_locked(path, fcntl.LOCK_SH))
            _evict(cache)
        yield _opened(path, release)


def download(bucket: str, release: str, into: Path) -> Release:
    found = s3.get(bucket, layout.PREFIX + layout.release_file(release))
    if found is None:
        raise WeirlineError(
            f"Release {release} is no longer in the bucket. "
            "Let the run finish, then clear it: it will take the live release."
        )
    return unpack(found[0], into, release)


def task_inputs(bucket: str, dags: str) -> Any:
    """What those published DAG files give dbt."""
    return beside_dags(bucket, dags, layout.INPUTS)


def beside_dags(bucket: str, dags: str, name: str) -> Any:
    """A JSON file among those published DAG files. None if they were published without it."""
    found = s3.get(bucket, layout.PREFIX + layout.dags_file(dags))
    saved = found and zipfile.Path(io.BytesIO(found[0]), name)
    return json.loads(saved.read_bytes()) if saved and saved.exists() else None


def unpack(archive: bytes, into: Path, release: str = "") -> Release:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        opened.extractall(into)
    _list_packages(layout.project_in(into))
    return _opened(into, release)


def _opened(folder: Path, release: str) -> Release:
    env = json.loads((folder / layout.VARIABLES).read_bytes())
    return Release(release, layout.project_in(folder), env)


def _list_packages(project: Path) -> None:
    """A release of weirline 0.1.0 has no list of its packages, without which dbt 1.12 stops."""
    lock = project / "package-lock.yml"
    found = sorted(file.parent for file in project.glob("*/**/dbt_project.yml"))
    if found and not lock.exists():
        listed = [{"name": path.name, "local": str(path.relative_to(project))} for path in found]
        lock.write_text(json.dumps({"packages": listed}))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    """The system drops this lock when its process ends, however it ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _cache() -> Path:
    cache = Path(tempfile.gettempdir()) / f"weirline-releases-{os.getuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise WeirlineError(f"{cache} belongs to another user. Remove it, or set TMPDIR.")
    return cache


def _evict(cache: Path) -> None:
    by_use = sorted(cache.glob("[!.]*"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    for path in by_use[KEPT:]:
        unused = _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with suppress(BlockingIOError), unused, _partial(cache) as partial:
            path.rename(partial)


@contextmanager
def _partial(cache: Path) -> Iterator[Path]:
    """A name for a release that is half there, so that a killed task leaves none under its id."""
    partial = cache / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)
