"""The project folder that a job runs, which is only ever read."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from dbt.deps.local import LocalPinnedPackage

from weirline.dbt.job import Attempt, Job
from weirline.dbt.worker import report
from weirline.dbt.worker.patch import around
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.releases import fetch, pin, pointer

FILE = "dbt_project.yml"


def run_prefix(attempt: Attempt) -> str:
    started = datetime.fromisoformat(attempt.run_started)
    return pin.run_prefix(attempt.dag_id, attempt.run_id, started)


@contextmanager
def opened(job: Job) -> Iterator[tuple[Path, str | None]]:
    """The job's folder, and its release if it is one."""
    if job.project is not None:
        if not Path(job.project, FILE).is_file():
            raise WeirlineError(f"{job.project} is not a dbt project: it has no {FILE}.")
        yield Path(job.project).resolve(), None
        return
    bucket = Deployment.current().bucket
    if job.attempt:
        name = pin.pin(bucket, run_prefix(job.attempt), job.shape)
    else:
        name = pointer.read(bucket).live.release
    report.send("release", name)
    with fetch.fetch(bucket, name) as release:
        report.say(f"Release {name}")
        os.environ.update({**release.env, **os.environ})
        yield release.path, name


def files(folder: Path) -> Iterator[Path]:
    """A project's files in a fixed order, without hidden folders and dbt's own output."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        unwanted = ("logs", "target") if parent == str(folder) else ("__pycache__",)
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in unwanted
            and os.path.realpath(Path(parent, name)) not in seen  # a link may make a loop
        )
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def digest(folder: Path) -> str:
    """The same for two workers' copies of a project, and for no other project."""
    summed = hashlib.sha256()
    for path in files(folder):
        with path.open("rb") as file:
            summed.update(hashlib.file_digest(file, "sha256").digest())
        summed.update(bytes(path.relative_to(folder)))
    return summed.hexdigest()


def writable_copy(folder: Path, work: Path) -> Path:
    """For the commands that change a project."""
    copy = work / "project"
    for path in files(folder):
        made = copy / path.relative_to(folder)
        made.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, made)

    @around(LocalPinnedPackage, "resolve_path")
    def from_the_original(_: Any, package: Any, project: Any) -> str:
        return os.path.normpath(folder / Path(package.local).expanduser())

    return copy
