"""One job in one container, from its start to its end, whichever provider runs it."""

import inspect
import itertools
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from weirline import shipped
from weirline.containers import entry
from weirline.containers.base_runner import ContainerRunner
from weirline.deployment import VARIABLE
from weirline.errors import BadInput, WeirlineError

PATIENCE = 60.0  # seconds without the task's heartbeat, after which a container stops dbt
HALT_EVERY = 2  # seconds
GIVE_UP = 90  # seconds after it was told to stop; the container then misses the heartbeat
REBUILD = "Build it again from the folder that `weirline image` writes."

_UNREACHABLE = (BotoCoreError, ClientError, OSError)
log = logging.getLogger(__name__)


class Launch:
    """The provider's operator runs in a thread, so that the caller's is free to stop it."""

    def __init__(self, runner: ContainerRunner, job: str, env: Mapping[str, str]) -> None:
        self._runner, self._job, self._env = runner, job, env
        self._session = boto3.Session()
        place = runner.mailbox_place(os.urandom(16).hex())
        self._launcher = runner.launcher(_aws_variables(self._session) | {entry.MAILBOX: place})
        self._mailbox = runner.mailbox(self._launcher, place)
        self._received = 0  # batches of output
        self._last: dict[str, Any] = {}  # the newest of them; the job's last has its "status"
        self._status: int | None = None  # the container's
        self._reason = ""
        self._stopping: float | None = None  # since when
        self._over = threading.Event()

    def run(self, on_line: Callable[[str], None], stop: threading.Event) -> int | None:
        threading.Thread(target=self._launch, daemon=True).start()
        try:
            self._follow(stop, on_line)
        except BaseException:
            (stopped := threading.Event()).set()
            self._follow(stopped, lambda _: None)
            raise
        finally:
            self._over.set()
            _attempt("be removed", self._runner.remove, self._launcher, self._status)
        if "status" in self._last:
            status: int | None = self._last["status"]
            return status
        if self._mailbox.peer:
            on_line(f"The container ended. {self._reason}")
            return self._status
        if stop.is_set():
            raise WeirlineError("The task was stopped before its container had started dbt.")
        raise WeirlineError(
            f"The container did not start dbt. {self._reason}\n"
            f"An image from an earlier version of weirline fails so. {REBUILD}"
        )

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
            self._status, self._reason = self._runner.ending(self._launcher, self._reason)
        except Exception as error:
            self._reason = self._reason or str(error)
        finally:
            self._over.set()

    def _follow(self, stop: threading.Event, on_line: Callable[[str], None]) -> None:
        halted = heard = time.monotonic() - HALT_EVERY
        while True:
            now, over = time.monotonic(), self._over.is_set()
            if stop.is_set() and not over:
                self._stopping = self._stopping or now
                if now - self._stopping > GIVE_UP:
                    raise WeirlineError(f"The container has not stopped after {GIVE_UP} seconds.")
                if now - halted >= HALT_EVERY:
                    halted = now
                    _attempt("be stopped", self._runner.halt, self._launcher)
            try:
                if self._mailbox.peer:
                    self._pass_on(on_line)
                elif not (over or stop.is_set()):
                    self._answer()
            except _UNREACHABLE as error:
                if now - heard > PATIENCE and not (self._stopping and not over):
                    raise WeirlineError(f"The container cannot be reached: {error}") from None
            else:
                heard = now
                if over:
                    return
            time.sleep(entry.POLL)

    def _pass_on(self, on_line: Callable[[str], None]) -> None:
        while batch := self._mailbox.receive(f"output-{self._received}"):
            self._received, self._last = self._received + 1, batch
            for line in batch["lines"]:
                on_line(line)

    def _answer(self) -> None:
        if not (found := self._mailbox.read("hello")):
            return
        hello = json.loads(found)
        if hello["protocol"] != entry.PROTOCOL:
            raise BadInput(f"The container's image is for another version of weirline. {REBUILD}")
        self._mailbox.peer = hello["key"]
        try:
            self._mailbox.send("job", self._request())
        except _UNREACHABLE as error:
            raise WeirlineError(f"The container could not be sent its job: {error}") from None
        threading.Thread(target=self._beat, daemon=True).start()

    def _request(self) -> dict[str, Any]:
        """The entry point takes the key and the library, and `in_container.run` the rest."""
        # The library goes with each job, so that an upgrade needs no new image.
        files = [*shipped.PACKAGE.rglob("*.py"), *shipped.PACKAGE.glob("dbt/overlay/macros/*.sql")]
        stack = {name: os.environ[name] for name in {VARIABLE} & os.environ.keys()}
        trusted = Path(os.environ.get("SSL_CERT_FILE", ""))
        return {
            "key": self._mailbox.key,
            "library": {str(f.relative_to(shipped.PACKAGE)): f.read_text("utf-8") for f in files},
            "job": self._job,
            "env": {**stack, **self._env},
            "credentials": self._lent(),
            "authorities": trusted.read_text("utf-8") if trusted.is_file() else None,
            "patience": PATIENCE,
        }

    def _beat(self) -> None:
        """A task that is killed outright cannot stop its container, but it does fall silent."""

        def send(number: int) -> None:
            self._mailbox.send("heartbeat", {"number": number, "credentials": self._lent()})

        for number in itertools.count():
            if self._over.wait(PATIENCE / 6) or "status" in self._last:
                return
            _attempt("be told that this task lives", send, number)

    def _lent(self) -> dict[str, Any] | None:
        """The worker's credentials, which boto3 renews while they still have ten minutes left."""
        if not self._runner.lend_credentials or not (found := self._session.get_credentials()):
            return None
        key, secret, token, *_ = found.get_frozen_credentials()
        return {"AccessKeyId": key, "SecretAccessKey": secret, "Token": token}


def _aws_variables(session: boto3.Session) -> dict[str, str]:
    """Where AWS is."""
    found = {name: url for name, url in os.environ.items() if name.startswith("AWS_ENDPOINT_URL")}
    region = session.region_name or os.environ.get("AWS_REGION")
    return found | ({"AWS_DEFAULT_REGION": region} if region else {})


def _attempt(what: str, call: Callable[..., None], *arguments: object) -> None:
    try:
        call(*arguments)
    except Exception as error:
        log.warning("The container could not %s: %s", what, error)
