"""What the warm process calls. Nothing imports dbt until its version has been checked."""

import os

from weirline.dbt.worker import patches, report


def prepare() -> None:
    if patches.unsupported():
        return
    # Importing dbt would load the first .env above this process's folder, for every later job.
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    from weirline.dbt.worker import run_job

    run_job.prepare()


def warm_up() -> None:
    if not patches.unsupported():
        from weirline.dbt.worker import warm_up

        warm_up.list_a_project()


def handle(request: str) -> int:
    """Run a job. The status is 0 if dbt succeeded."""
    if problem := patches.unsupported():
        report.end(problem, permanent=True)
        return 1
    from weirline.dbt.worker import run_job

    return run_job.handle(request)
