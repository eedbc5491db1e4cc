"""A preview's process, in dbt's environment.

dbt works in a fork, since a project's Jinja can keep a process from ever seeing a signal. This
process only waits, so it is always free to end that fork, cancel its queries and drop its schemas.
"""

import json
import os
import signal
import threading
import time
import traceback
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from botocore.exceptions import BotoCoreError, ClientError

from weirline.dbt import speedups
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.preview import compare, schemas, scope
from weirline.preview.builds import Builder
from weirline.preview.driver import Driver
from weirline.preview.findings import Preview, Side
from weirline.preview.request import Request
from weirline.preview.sandbox import Sandbox
from weirline.preview.time_limit import out_of_time, time_limit
from weirline.preview.versions import Version
from weirline.progress import say, several
from weirline.warm import calls

HEARTBEAT = 10  # seconds between lines of progress in a long build
STOP_WITHIN = 2.5  # seconds for the fork to cancel its queries in, before it is killed
CLEAR_UP_WITHIN = 20  # seconds to wait for schemas to be dropped, which a reader's lock may hold up

handle = calls.answer
warm_up = speedups.warm_up


def prepare() -> None:
    for patch in speedups.PATCHES:
        if patch.module in ("events", "templates", "shortcuts"):  # A preview has no sessions.
            speedups.install(patch)


def preview(**asked: Any) -> dict[str, Any]:
    request = Request.load(asked)
    prefix = schemas.new_prefix(request.seconds + (schemas.KEPT_SECONDS if request.keep else 0))
    request.running.mkdir()
    if not (worker := os.fork()):
        _work(request, prefix)
    outcome: dict[str, Any] = {}
    try:
        if not _has_ended(worker, request.seconds):
            raise out_of_time(request.seconds)
        if request.outcome.exists():
            outcome = json.loads(request.outcome.read_bytes())
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        _end(worker)
        kept = _clear_up(request, prefix, keep=request.keep and "found" in outcome)
    if "found" in outcome:
        return dict(outcome["found"], schemas=kept)
    failure = BadInput if outcome.get("is_bad_input") else WeirlineError
    raise failure(outcome.get("error", "dbt's process died, perhaps for want of memory."))


def _has_ended(worker: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    with suppress(ChildProcessError):  # An earlier call has seen it end.
        while not os.waitpid(worker, os.WNOHANG)[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True


def _end(worker: int) -> None:
    if not _has_ended(worker, 0):
        os.kill(worker, signal.SIGINT)
        if not _has_ended(worker, STOP_WITHIN):
            os.kill(worker, signal.SIGKILL)
            os.waitpid(worker, 0)


def _clear_up(request: Request, prefix: str, keep: bool) -> list[str]:
    """Cancel what still runs, and drop the schemas. Return the names of those that are kept."""
    kept: list[str] = []
    try:
        with time_limit(CLEAR_UP_WITHIN, WeirlineError("the warehouse has not answered")):
            driver = Driver(Deployment.current().warehouse, 0, request.running)
            driver.stop()
            owned = schemas.owned(driver.query_after_stop)
            ours = [schema for schema in owned if schema.startswith(prefix)]
            if keep:
                kept = ours
            else:
                schemas.drop(driver.query_after_stop, ours)
            schemas.drop_stale(driver.query_after_stop, owned)
    except (WeirlineError, BotoCoreError, ClientError) as error:
        say(f"Some scratch schemas may stay until a later preview drops them: {error}")
    return kept


def _work(request: Request, prefix: str) -> NoReturn:
    """In the fork. dbt gets a thread, so that this one can cancel the queries on a signal."""
    try:
        driver = Driver(Deployment.current().warehouse, request.seconds, request.running)
        done: Future[None] = Future()

        def work_through() -> None:
            try:
                request.outcome.write_text(json.dumps(_outcome(request, prefix, driver)))
            finally:
                done.set_result(None)

        try:
            # dbt logs by this name.
            threading.Thread(target=work_through, name="MainThread", daemon=True).start()
            # A signal that the system gives to another thread is seen only when this one wakes.
            while not wait([done], 0.2).done:
                pass
        except KeyboardInterrupt:
            driver.stop()
            wait([done], STOP_WITHIN)
    finally:
        os._exit(0)


def _outcome(request: Request, prefix: str, driver: Driver) -> dict[str, Any]:
    try:
        return {"found": asdict(_compare(request, prefix, driver))}
    except WeirlineError as error:
        return {"error": str(error), "is_bad_input": isinstance(error, BadInput)}
    except (BotoCoreError, ClientError) as error:
        return {"error": f"AWS refused the preview: {error}"}
    except Exception:
        return {"error": f"The preview failed in weirline itself:\n{traceback.format_exc()}"}


def _compare(request: Request, prefix: str, driver: Driver) -> Preview:
    builder = Builder(driver, Path(request.work), _Heartbeat().beat)
    old, new = _read(builder, request)
    scratch, warehouse = schemas.Scratch(driver.query, prefix), Deployment.current().warehouse
    sandbox = Sandbox(builder, scratch, driver.query, warehouse, say)
    reached = scope.find(old, new, request.selection, builder.select)
    return compare.run(reached, sandbox)


def _read(builder: Builder, request: Request) -> tuple[Version, Version]:
    old = None
    with suppress(BadInput):  # It may need what the DAG files give.
        old = builder.read(request.guess, "")
    while not request.sides.exists():
        time.sleep(0.02)
    live, working = (Side(**side) for side in json.loads(request.sides.read_bytes()))
    if old is None or live != request.guess:
        old = builder.read(live, "The live release")
    return old, builder.read(working, "The working folder")


class _Heartbeat:
    def __init__(self) -> None:
        self._nodes, self._said = 0, 0.0

    def beat(self) -> None:
        self._nodes, now = self._nodes + 1, time.monotonic()
        self._said = self._said or now
        if now - self._said > HEARTBEAT:
            self._said = now
            say(f"  {several(self._nodes, 'node has', 'nodes have')} run")
