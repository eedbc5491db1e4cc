"""`up` and `down`: start the supervisor and follow it, or end everything."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
import psutil
from filelock import FileLock, Timeout

from weirline import config, project_root, versions
from weirline.errors import BadInput, WeirlineError
from weirline.local import cloud, deploy_inputs, processes, state, tools
from weirline.local.mwaa import mirror
from weirline.local.redshift.postgres import Postgres
from weirline.local.redshift.service import Redshift
from weirline.progress import say
from weirline.releases import bundle, last_build, publishing
from weirline.warm import place


def up(root: Path, options: state.Options) -> state.Running:
    """Return once the stack is ready, and the files at hand are its live release.

    A running stack is kept, unless the options or the inputs of a deploy have changed.
    """
    versions.require_project(root)
    config.load(root)  # Bad settings are refused before anything is made or stopped.
    folder = state.make(state.folder(root, options.live))
    with _turn(root):
        library = last_build.library_digest()
        if state.running(root):
            built = bundle.build(root, config.LOCAL)  # A broken project leaves the stack running.
            if stack := deploy_inputs.stack_to_keep(root, options, library):
                _sync(stack, built)
                return stack
            say("The stack's own files or the options have changed, so it will restart")
        inputs = deploy_inputs.Inputs.of_project(root)
        # Installing may ask for a password, which needs this terminal.
        for tool in (tools.POSTGRES, tools.NODE, *[tools.REDIS] * bool(options.workers)):
            tools.require(tool)
        stop(root)
        deploy_inputs.note(folder, options, inputs, inputs.digest(library))
        try:
            return _follow(folder)
        except BaseException:
            stop(root)
            raise


def _sync(stack: state.Running, built: Path) -> None:
    """Like any other command on the laptop, this leaves the process pointed at the stack."""
    state.adopt(stack.environment)
    boto3.setup_default_session()  # An earlier one would keep the credentials that it had found.
    live = publishing.sync(stack.bucket, built)
    say(f"The stack is already up. Release {live.release} is live")


@contextmanager
def borrowed(root: Path) -> Iterator[None]:
    """A stack on the simulated market. It is stopped afterwards, unless it was up before."""
    if stack := state.running(root):
        if state.MARKET_VARIABLE not in stack.environment:
            raise WeirlineError("The stack is up with real quotes. Stop it with `weirline down`.")
        yield
        return
    up(root, state.Options())
    try:
        yield
    finally:
        say("Stopping the stack")
        down(root)


def down(root: Path, wipe: Path | None = None) -> None:
    """Stop the stack, even one that is still starting, and delete the data in `wipe`."""
    if not (root / state.FOLDER).is_dir():
        return
    place.stop_all(project_root.warm_folder(root))
    for live in (False, True):
        processes.kill(state.folder(root, live), state.SUPERVISOR)
    with _turn(root):
        stop(root)
        if wipe:
            mirror.remove(wipe)


def stop(root: Path) -> None:
    """End the supervisor first, lest it restart things, and Airflow before what it depends on."""
    for folder in filter(Path.is_dir, (state.folder(root), state.folder(root, live=True))):
        processes.kill(folder, state.SUPERVISOR)
        for name in ("running.json", "failed.json", "aws/airflow.json"):
            (folder / name).unlink(missing_ok=True)
        names = {disk.name for disk in processes.machine(folder).glob("*")}
        processes.stop(folder, names - {cloud.EMULATOR} | {state.SUPERVISOR})
        _stop_databases(folder)
        processes.stop(folder, [""])
        mirror.remove(processes.machine(folder))
        mirror.remove(folder / "pids")


def _stop_databases(folder: Path) -> None:
    """PostgreSQL overwrites its variables, but each of its processes works in the data folder."""
    found = [
        process
        for process in psutil.process_iter(["name", "cwd"])
        if process.info["name"] == "postgres"
        and Path(process.info["cwd"] or "/").is_relative_to(folder.resolve())
    ]
    # To the server, SIGINT is a shutdown that does not wait for its clients.
    processes.end(found, signal.SIGINT, grace=20)
    Postgres(folder / "metadata").stop()
    Redshift(folder / "redshift").stop()


def _turn(root: Path) -> FileLock:
    lock = FileLock(root / state.FOLDER / "up.lock")
    try:
        with lock.acquire(timeout=2):
            pass
    except Timeout:
        say("Waiting for another `weirline up` or `down` in this project")
    return lock


def _follow(folder: Path) -> state.Running:
    """Start the supervisor, and pass on what it says until it is ready or has failed."""
    log = processes.log(folder, state.SUPERVISOR)
    log.write_bytes(b"")
    command = [sys.executable, "-P", "-m", "weirline.local.supervisor", str(folder)]
    supervisor = processes.spawn(folder, state.SUPERVISOR, command, os.environ, folder)
    with log.open(errors="replace") as progress:
        while True:
            ended, record = supervisor.poll() is not None, state.read(folder / "running.json")
            print(progress.read(), end="", file=sys.stderr, flush=True)
            if record:
                return state.Running(**record)
            if ended:
                failed = state.read(folder / "failed.json")
                kind = BadInput if failed.get("bad") else WeirlineError
                raise kind(failed.get("text", f"The stack was stopped while starting. See {log}."))
            time.sleep(0.1)
