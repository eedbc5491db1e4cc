"""One job in one container, from its start to its end, whichever provider runs it."""

import inspect
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from weirline.airflow.runners import order
from weirline.airflow.runners.base import ContainerRunner
from weirline.airflow.runners.output import Output
from weirline.aws import s3
from weirline.containers import entry
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError

INBOXES = "runs/containers"
HALT_EVERY = 2  # seconds
GIVE_UP = 90  # seconds after the order to stop; the container then misses the pulse

log = logging.getLogger(__name__)


class Relay:
    """The provider's operator runs in a thread, so that the caller's is free to stop it."""

    def __init__(
        self,
        runner: ContainerRunner,
        job: str,
        env: Mapping[str, str],
        on_line: Callable[[str], None],
    ) -> None:
        self._runner, self._job, self._env, self._on_line = runner, job, env, on_line
        self._output = Output()
        self._session = boto3.Session()
        variables = order.whereabouts(self._session)
        self._prefix = f"{INBOXES}/{os.urandom(16).hex()}"
        self._bucket = Deployment.current().bucket if runner.inbox_in_bucket else None
        if self._bucket:
            variables[entry.INBOX] = f"{self._bucket}/{self._prefix}"
        self._launcher = runner.launcher(variables, self._output)
        self._hello: dict[str, Any] = {}
        self._ordered = False
        self._reported: int | None = None  # the job's status
        self._status: int | None = None  # the container's
        self._reason = ""
        self._stopping: float | None = None  # since when
        self._over = threading.Event()

    def run(self, stop: threading.Event) -> int | None:
        if self._bucket:
            # To a role that may not list the bucket, a missing object looks like a refusal.
            self._write("job", b"")
        threading.Thread(target=self._launch, daemon=True).start()
        try:
            self._follow(stop, self._on_line)
        except BaseException:
            (stopped := threading.Event()).set()
            self._follow(stopped, lambda _: None)
            raise
        finally:
            self._over.set()
        return self._conclude(stop.is_set())

    def _launch(self) -> None:
        try:
            # Unwrapped, since Airflow warns when one operator runs within another.
            execute = inspect.unwrap(type(self._launcher).execute)
            execute(self._launcher, self._runner.context(self._job))
        except Exception as error:
            # The Kubernetes operator raises again as it cleans up, over the first error.
            first = None if error.__suppress_context__ else error.__context__
            self._reason = f"{error} {first or ''}".rstrip()
        try:
            ending = self._runner.ending(self._launcher, self._output, self._reason)
            self._status, self._reason = ending
        except Exception as error:
            self._reason = self._reason or str(error)
        finally:
            self._over.set()

    def _follow(self, stop: threading.Event, on_line: Callable[[str], None]) -> None:
        halted = None
        while not (self._over.is_set() and self._output.frames.empty()):
            now = time.monotonic()
            if stop.is_set() and not self._over.is_set():
                self._stopping = self._stopping or now
                if now - self._stopping > GIVE_UP:
                    raise WeirlineError(f"The container has not stopped after {GIVE_UP} seconds.")
                if halted is None or now - halted > HALT_EVERY:
                    halted = now
                    self._halt()
            with suppress(Empty):
                match self._output.frames.get(timeout=0.1):
                    case "line", text:
                        on_line(text)
                    case "hello", hello if not stop.is_set() and not self._over.is_set():
                        self._answer(hello)
                    case "exit", status:
                        self._reported = status

    def _halt(self) -> None:
        try:
            self._runner.halt(self._launcher)
        except Exception as error:
            log.warning("The container could not be stopped: %s", error)

    def _answer(self, hello: dict[str, Any]) -> None:
        if hello["protocol"] != entry.PROTOCOL:
            raise BadInput(
                "The container's image was built for another version of weirline. "
                "Build it again from the folder that `weirline image` writes."
            )
        self._hello = hello
        self._post("job", order.order(self._job, self._env, self._lent()))
        self._ordered = True
        threading.Thread(target=self._keep_pulsing, daemon=True).start()

    def _keep_pulsing(self) -> None:
        """A task that is killed outright cannot stop its container, but it does fall silent."""
        for number in itertools.count():
            if self._over.wait(order.PATIENCE / 6) or self._output.complete:
                return
            try:
                self._post("pulse", {"number": number, "credentials": self._lent()})
            except Exception as error:
                log.warning("The container could not be told that this task lives: %s", error)

    def _lent(self) -> dict[str, Any] | None:
        return order.credentials(self._session) if self._runner.lend_credentials else None

    def _post(self, name: str, value: object) -> None:
        self._write(name, entry.seal(value, self._hello["key"]))

    def _write(self, name: str, content: bytes) -> None:
        try:
            if self._bucket:
                s3.put(self._bucket, f"{self._prefix}/{name}", content)
            else:
                self._runner.copy_in(self._launcher, f"{self._hello['folder']}/{name}", content)
        except (BotoCoreError, ClientError, OSError) as error:
            raise WeirlineError(f"The container could not be sent its {name}: {error}") from None

    def _conclude(self, stopped: bool) -> int | None:
        if self._output.complete:
            return self._reported
        why = "\n".join(filter(None, [self._reason, *self._output.stray]))
        if not self._ordered and stopped:
            raise WeirlineError("The task was stopped before its container had started dbt.")
        if not self._ordered:
            raise WeirlineError(f"The container did not start dbt. {why}")
        if self._output.has_gap or self._status == 0:
            raise WeirlineError(
                "Lines are missing from the container's log, so what dbt did is not known. "
                "Run the task again. If it recurs, see that the log driver blocks, and drops none."
            )
        self._on_line(f"The container ended. {why}")
        return self._status
