"""The project folder that a job runs, which is only ever read."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from weirline import files
from weirline.dbt.job import Attempt, Job
from weirline.dbt.worker import report
from weirline.dbt.worker.patches import settings
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.releases import fetch, pin, pointer
from weirline.warm import messages

FILE = "dbt_project.yml"


def run_prefix(attempt: Attempt) -> str:
    started = datetime.fromisoformat(attempt.run_started)
    return pin.run_prefix(attempt.dag_id, attempt.run_id, started)


@contextmanager
def opened(job: Job) -> Iterator[tuple[Path, str | None, Mapping[str, str]]]:
    """The job's folder, and if it is a release, its name and its [dbt.env]."""
    if job.project is not None:
        if not Path(job.project, FILE).is_file():
            raise WeirlineError(f"{job.project} is not a dbt project: it has no {FILE}.")
        yield Path(job.project).resolve(), None, {}
        return
    bucket = Deployment.current().bucket
    if job.attempt:
        name = pin.pin(bucket, run_prefix(job.attempt), job.shape)
    else:
        name = pointer.read(bucket).live.release
    messages.send("release", name)
    with fetch.fetch(bucket, name) as release:
        report.say(f"Release {name}")
        yield release.path, name, release.env


def writable_copy(folder: Path, work: Path) -> Path:
    """For the commands that change a project."""
    copy = work / "project"
    for path in files.walk(folder, files.is_leftover):
        made = copy / path.relative_to(folder)
        made.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, made)
    settings.find_local_packages_from(folder)
    return copy
