"""The project folder that a job runs, which is only ever read."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from weirline import files
from weirline.dbt.engine import report
from weirline.dbt.job import Attempt, Job
from weirline.dbt.overlay import links
from weirline.dbt.overlay.folders import FILE, ProjectFolder
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.releases import fetch, pin, pointer
from weirline.warm import messages

LOCAL_PACKAGES_ABOVE = 4  # folders up from a project that its local packages may lie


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
        name = pin.pin(bucket, run_prefix(job.attempt), job.group.shape)
    else:
        name = pointer.read(bucket).live.release
    messages.send("release", name)
    with fetch.fetch(bucket, name) as release:
        report.say(f"Release {name}")
        yield release.path, name, release.env


def writable_copy(folder: Path, home: Path) -> Path:
    """For the commands that change a project. What lies beside it is linked, and only read."""
    project = ProjectFolder.read(folder)
    made = links.tree(project, {}, home, above=LOCAL_PACKAGES_ABOVE)
    for link in made.iterdir():
        link.unlink()

    def unread(path: Path) -> bool:
        """dbt follows a link that is named as a folder, and none inside one."""
        inner_link = path.parent != folder and path.is_symlink() and path.is_dir()
        return files.is_leftover(path) or (inner_link and f"/{path.name}" not in project.text)

    for path in files.walk(folder, unread):
        (file := made / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, file)
    return made
