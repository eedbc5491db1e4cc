"""dbt's process. It must never outlive the job, whose locks cover what it does.

So a *keeper* starts it, and kills it if the job dies. The keeper is forked before the job has
threads, since a fork of a process with threads can wait for ever on a lock that one of them held.
"""

import json
import os
import select
import signal
import socket
import sys
import sysconfig
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn


@dataclass(frozen=True)
class Call:
    argv: Sequence[str]
    env: Mapping[str, str]
    folder: str
    hints: Mapping[str, Any] = field(
        default_factory=dict
    )  # for speed-ups; no result depends on one


Entry = Callable[[Call], int]


def run_program(call: Call) -> NoReturn:
    """Become the `dbt` program of this environment."""
    program = Path(sysconfig.get_path("scripts"), "dbt")
    os.execv(sys.executable, [sys.executable, "-P", str(program), *call.argv])


class Process:
    def __init__(self, pid: int, output: int, keeper: Connection) -> None:
        self.output = os.fdopen(output, encoding="utf-8", errors="replace")
        self._pid, self._keeper = pid, keeper
        self._status: int | None = None

    def send(self, number: signal.Signals) -> None:
        if self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def wait(self, seconds: float | None = None) -> int | None:
        """Its exit status, which is negative for a signal, or None if it is still at work."""
        try:
            if self._status is None and self._keeper.poll(seconds):
                self._status = self._keeper.recv()
        except (EOFError, OSError):  # The keeper was killed.
            self.send(signal.SIGKILL)
            self._status = -signal.SIGKILL
        return self._status


class Keeper:
    """Starts one process at a time. `enter` is what that process does."""

    def __init__(self, enter: Entry) -> None:
        self._socket, theirs = socket.socketpair()
        self._pid = os.fork()
        if self._pid == 0:
            self._socket.close()
            _keep(theirs, enter)
        theirs.close()
        self._messages = Connection(os.dup(self._socket.fileno()))

    def close(self) -> None:
        self._messages.close()
        self._socket.close()
        os.waitpid(self._pid, 0)

    def start(self, call: Call) -> Process:
        reading, writing = os.pipe()
        socket.send_fds(self._socket, [b"."], [writing])
        os.close(writing)
        self._messages.send_bytes(json.dumps(vars(call)).encode())
        try:
            return Process(self._messages.recv(), reading, self._messages)
        except EOFError:
            raise OSError("The process that starts dbt was killed.") from None


def _keep(job: socket.socket, enter: Entry) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # The job decides how dbt is stopped.
    messages = Connection(os.dup(job.fileno()))
    try:
        while outputs := socket.recv_fds(job, 1, 1)[1]:
            call = Call(**json.loads(messages.recv_bytes()))
            ended, alive = os.pipe()
            if (pid := os.fork()) == 0:
                job.close()
                messages.close()
                os.set_inheritable(alive, True)
                _become(call, outputs[0], enter)
            os.close(alive)
            os.close(outputs[0])
            with suppress(OSError):
                messages.send(pid)
            # The job says nothing while dbt runs, so its socket is ready only if it has died.
            if ended not in select.select([job.fileno(), ended], [], [])[0]:
                os.kill(pid, signal.SIGKILL)
            os.close(ended)
            messages.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(call: Call, output: int, enter: Entry) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in (1, 2):
            os.dup2(output, descriptor)
        os.environ.clear()
        os.environ.update(call.env)
        os.chdir(call.folder)
        status = enter(call)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)
