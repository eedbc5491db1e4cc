"""One request, in a process of its own.

The process sends READY and its id, reads one line of JSON, prints to the socket, and ends
with STATUS and a number. It takes the end of its input as a request to stop.
"""

import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

from weirline.warm import memory
from weirline.warm.client import GRACE, READY, STATUS


def serve(
    module: ModuleType, connection: socket.socket, memory_pipe: int | None = None
) -> NoReturn:
    with suppress(PermissionError):  # a fresh process leads a session already
        os.setsid()
    try:
        connection.sendall(b"%s%d\n" % (READY, os.getpid()))
        with connection.makefile("rb") as lines:
            request = json.loads(lines.readline())
        for descriptor in (1, 2):
            os.dup2(connection.fileno(), descriptor)
        sys.stdout = sys.stderr = os.fdopen(1, "w", 1, "utf-8", "backslashreplace")
        status = _handle(module, connection, **request)
        sys.stdout.flush()
        connection.sendall(b"%s%d\n" % (STATUS, status))
        if memory_pipe is not None:
            with os.fdopen(memory_pipe, "wb") as pipe:
                pipe.write(memory.export())
    finally:
        _die()


def interrupt_once() -> None:
    """Make SIGINT or SIGTERM raise KeyboardInterrupt, and no later one cut the tidying short."""

    def interrupt(*_: object) -> NoReturn:
        _handle_signals(lambda *_: None)
        raise KeyboardInterrupt

    _handle_signals(interrupt)


def _handle_signals(handler: "signal._HANDLER") -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _handle(
    module: ModuleType,
    connection: socket.socket,
    request: str,
    env: dict[str, str],
    cwd: str,
    umask: int,
) -> int:
    try:
        os.environ.clear()
        os.environ.update(env)
        time.tzset()
        tempfile.tempdir = None
        os.chdir(cwd)
        os.umask(umask)
        interrupt_once()
        threading.Thread(target=_watch, args=[connection], daemon=True).start()
        return int(module.handle(request))
    except KeyboardInterrupt:
        return 130
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        _handle_signals(signal.SIG_IGN)


def _watch(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.recv(1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(GRACE)
    _die()


def _die() -> NoReturn:
    """End at once, along with any process that the request started."""
    os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)
