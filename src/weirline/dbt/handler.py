"""What the warm process calls for a job. `unpatched` is the same with every patch off."""

from weirline.dbt import versions
from weirline.dbt.engine import report


def prepare(patched: bool = True) -> None:
    if not versions.unsupported():
        from weirline.dbt import speedups

        speedups.prepare(patched)


def warm_up() -> None:
    if not versions.unsupported():
        from weirline.dbt import speedups

        speedups.warm_up()


def handle(request: str) -> int:
    """Run a job. The status is 0 if dbt succeeded."""
    if problem := versions.unsupported():
        report.end(problem, permanent=True)
        return 1
    from weirline.dbt import speedups
    from weirline.dbt.engine import run_job

    return run_job.handle(request, speedups.enter, speedups.new_parse)
