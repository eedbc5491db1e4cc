"""A job from start to end. dbt runs in a thread, so that this one is always free to stop it."""

import os
import threading
import traceback
from concurrent.futures import Future, wait
from contextlib import ExitStack
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import TypeAdapter

from weirline.aws import s3
from weirline.dbt.job import SECRET, Job
from weirline.dbt.worker import invoke, plan, profile, project, rehearsal, report, scratch, tuning
from weirline.dbt.worker.locks import Lease
from weirline.dbt.worker.progress import Progress
from weirline.dbt.worker.sessions import Sessions
from weirline.deployment import VARIABLE, Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.warm import aws

DOCS = "docs/index.html"

_JOB = TypeAdapter(Job)


def prepare() -> None:
    tuning.apply()
    aws.preload("s3", "redshift", "redshift-serverless")
    aws.share_redshift_tls()


def rehearse() -> None:
    if tuning.TESTED:
        rehearsal.rehearse()


def handle(request: str) -> int:
    """Run a job. The status is 0 if dbt succeeded."""
    report.send("begun", True)
    error, permanent, succeeded = None, False, False
    try:
        with ExitStack() as undo:
            succeeded = _run(_JOB.validate_json(request), undo)
    except KeyboardInterrupt:
        error = "It was stopped before it had finished, and its queries were cancelled."
    except (WeirlineError, OSError, BotoCoreError, ClientError) as failure:
        error, permanent = str(failure), isinstance(failure, BadInput)
    except Exception:
        error = traceback.format_exc()
    report.end(error, permanent)
    return 0 if succeeded and error is None else 1


def _run(job: Job, undo: ExitStack) -> bool:
    for name, value in os.environ.items():
        if name.startswith(SECRET):
            report.hide(value)
    deployment = Deployment.current() if VARIABLE in os.environ else None
    bucket = deployment.bucket if deployment else None
    folder, release = undo.enter_context(project.opened(job))
    work = undo.enter_context(scratch.folder())
    target = Path(job.artifacts or work / "target")
    warehouse = profile.install(job.profile, folder, work)
    os.environ["DBT_TARGET_PATH"], os.environ["DBT_LOG_PATH"] = str(target), str(work / "logs")

    # Undone last to first: the queries end before another run may have their tables.
    lease = undo.enter_context(Lease(bucket, job))
    progress = undo.enter_context(Progress(bucket, job, release, folder))
    sessions = undo.enter_context(Sessions(warehouse))
    if job.remains:
        progress.passed.update(job.remains.passed)
        lease.adopt()
        if job.remains.sessions:
            sessions.adopt(invoke.credentials(job, folder), job.remains.sessions)
        return False
    nodes = undo.enter_context(plan.Plan(job, lease, progress))

    outcome: Future[bool] = Future()

    def work_through() -> None:
        try:
            outcome.set_result(invoke.invoke(job, folder, work, nodes))
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=work_through, name="MainThread", daemon=True).start()
    # A signal that the system gives to another thread is seen only when this one wakes.
    while not wait([outcome], timeout=0.2).done:
        lease.check()
    succeeded = outcome.result()
    if succeeded:
        progress.needless()
    if succeeded and job.publish_docs and bucket:
        s3.put(bucket, DOCS, (target / "static_index.html").read_bytes())
        report.say(f"The docs site is at s3://{bucket}/{DOCS}")
    return succeeded
