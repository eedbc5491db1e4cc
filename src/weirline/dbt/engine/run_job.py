"""A job from start to end."""

import json
import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

import yaml
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import TypeAdapter

from weirline.dbt import flags
from weirline.dbt.command import Command
from weirline.dbt.engine import (
    build,
    env_vars,
    folder,
    locks,
    other_commands,
    profile,
    report,
    scratch,
)
from weirline.dbt.engine.build import Build
from weirline.dbt.engine.dbt import PackagesMissing
from weirline.dbt.engine.process import Entry, Keeper
from weirline.dbt.engine.queries import Warehouse
from weirline.dbt.engine.recorder import Recorder
from weirline.dbt.engine.saved_progress import Progress
from weirline.dbt.engine.sessions import Sessions
from weirline.dbt.engine.workspace import Parse, ParseInputs, Workspace
from weirline.dbt.job import Job
from weirline.deployment import VARIABLE, Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.warm import messages

_JOB = TypeAdapter(Job)


def handle(request: str, enter: Entry, new_parse: Callable[[ParseInputs], Parse]) -> int:
    """Run a job. The status is 0 if dbt succeeded. `enter` is how dbt's process starts."""
    messages.send("begun", True)
    error, permanent, succeeded = None, False, False
    try:
        given = json.loads(request)
        given["command"]["vars"] = yaml.safe_load(given["vars_yaml"])
        job = _JOB.validate_python(given)
        job = replace(job, command=job.command.with_flags_read())
        with closing(Keeper(enter)) as keeper, ExitStack() as undo:
            succeeded = _run(job, keeper, new_parse, undo)
    except KeyboardInterrupt:
        error = "It was stopped before it had finished, and its queries were cancelled."
    except (WeirlineError, OSError, BotoCoreError, ClientError) as failure:
        error, permanent = str(failure), isinstance(failure, BadInput)
    except Exception:
        error = traceback.format_exc()
    report.end(error, permanent)
    return 0 if succeeded and error is None else 1


def _run(
    job: Job, keeper: Keeper, new_parse: Callable[[ParseInputs], Parse], undo: ExitStack
) -> bool:
    bucket = Deployment.current().bucket if VARIABLE in os.environ else None
    source, release, variables = undo.enter_context(folder.opened(job))
    env = env_vars.of_job(job, source, variables)
    is_recorded = job.attempt and not job.cleanup
    recorder = (
        undo.enter_context(Recorder(job, bucket, release, variables))
        if bucket and is_recorded
        else None
    )
    work = undo.enter_context(scratch.folder())
    began = work.stat().st_ctime_ns
    logins = profile.install(job.profile, source, work, env)
    space = Workspace(job, source, work, began, env, bucket, release, logins, keeper, new_parse)
    runs_nodes = job.command.verb in build.VERBS
    if job.parse_only:
        if runs_nodes:
            build.prepare(space)
        elif job.artifacts:
            other_commands.export_parse(space)
        return True

    # These are undone last to first: the queries end before another run may have their tables.
    lease = undo.enter_context(locks.lease(bucket, job)) if bucket else None
    resumes = job.attempt and runs_nodes and job.command.verb != "clone"
    progress = undo.enter_context(Progress(bucket, job)) if resumes else None
    undo.callback((warehouse := Warehouse(space)).close)
    undo.callback((sessions := Sessions(warehouse.queries, lease)).close)
    if job.cleanup:
        # A container's last reports die with it, so the bucket may know more than the task.
        note = lease.adopt() if lease else None
        sessions.adopt({*job.cleanup.sessions, *(note["sessions"] if note else ())})
        if progress:
            progress.recover(job.cleanup.progress)
        return False

    def carry_out(space: Workspace) -> bool:
        if runs_nodes:
            return Build(space, warehouse, lease, sessions, progress, recorder).run()
        return other_commands.run(space, sessions, recorder)

    try:
        return carry_out(space)
    except PackagesMissing:
        if job.writable:
            raise
    # What an earlier task installed is gone, or on another worker.
    report.say("The project's packages are not installed. Installing them for this task.")
    deps = Command("deps", vars=job.command.vars, flags=flags.only(job.command.flags, "--vars"))
    return carry_out(other_commands.manage(space, deps))
