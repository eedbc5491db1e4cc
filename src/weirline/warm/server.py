"""The warm process. It forks before it reads a request, so it never holds one."""

import ctypes
import gc
import importlib
import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from weirline.warm import calls, child, memory, place

LULL = 2  # seconds with no request
OFTEN, SELDOM = 700, 50_000  # new objects between two collections of garbage


def main(module: str, descriptor: str | None = None, *warm: str) -> NoReturn:
    """Serve one connection. With `warm`, the descriptor is a listener: serve it until idle.

    With no descriptor, answer the calls of a `calls.session`.
    """
    if descriptor is None:
        gc.disable()
        for request in sys.stdin:
            calls.answer(request)
        os._exit(0)
    given = socket.socket(fileno=int(descriptor))
    if not warm:
        child.serve(_prepared(module), given)
    held, pid_file, idle = warm
    if os.fork():  # no longer the task's child, so nothing that tidies up after it finds us
        os._exit(0)
    Path(pid_file).write_text(str(os.getpid()))
    server = _Server(given, int(held), Path(pid_file))
    signal.signal(signal.SIGTERM, lambda *_: server.end())
    try:
        server.serve(_prepared(module), float(idle))
    finally:
        server.end()


def _prepared(module: str) -> ModuleType:
    """Collecting what is made here would be wasted time, and would copy pages in each fork."""
    gc.disable()
    imported = importlib.import_module(module)
    imported.prepare()
    gc.freeze()
    gc.set_threshold(SELDOM)
    gc.enable()
    return imported


def _warm_up(warm_up: Callable[[], None]) -> None:
    """This makes much garbage. Collecting it early lets what stays take its place."""
    gc.set_threshold(OFTEN)
    warm_up()
    gc.collect()
    gc.freeze()
    gc.set_threshold(SELDOM)


def _give_back_memory() -> None:
    """Unless it is asked, glibc keeps what was freed. Other C libraries have no such call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class _Server:
    def __init__(self, listener: socket.socket, held: int, pid_file: Path) -> None:
        self.listener, self.held, self.pid_file = listener, held, pid_file
        self.address = place.socket_path(pid_file)
        self.inode = self.address.stat().st_ino
        self.pid = os.getpid()
        self.selector = selectors.PollSelector()
        self.has_served = False  # whether a request has ended

    def serve(self, module: ModuleType, idle: float) -> None:
        self.selector.register(self.listener, selectors.EVENT_READ)
        used, warm_up = time.monotonic(), getattr(module, "warm_up", None)
        is_tidy = False
        while time.monotonic() - used < idle and self._findable() and self.pid_file.exists():
            if ready := self.selector.select(min(idle, LULL)):
                used, is_tidy = time.monotonic(), False
                returned = [key for key, _ in ready if key.data]
                for key in returned:
                    self._remember(key.fd, *key.data)
                if not returned:  # they come first, so that the next request has them
                    self._fork(module)
                if warm_up and self.has_served:
                    _warm_up(warm_up)
                    used, warm_up = time.monotonic(), None
            elif not is_tidy and len(self.selector.get_map()) == 1:  # no request is at work
                _give_back_memory()
                is_tidy = True

    def end(self) -> NoReturn:
        if os.getpid() == self.pid and self._findable():
            self.address.unlink(missing_ok=True)
            self.pid_file.unlink(missing_ok=True)
        os._exit(0)

    def _findable(self) -> bool:
        try:
            return self.address.stat().st_ino == self.inode
        except FileNotFoundError:
            return False

    def _fork(self, module: ModuleType) -> None:
        connection, _ = self.listener.accept()
        reading, writing = os.pipe()
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            for descriptor in (self.held, reading, *self.selector.get_map()):
                os.close(descriptor)  # type: ignore[arg-type]
            self.listener.detach()
            child.serve(module, connection, writing)
        connection.close()
        os.close(writing)
        self.selector.register(reading, selectors.EVENT_READ, (pid, bytearray()))

    def _remember(self, reading: int, pid: int, received: bytearray) -> None:
        if chunk := os.read(reading, 1 << 20):
            received += chunk
            return
        self.selector.unregister(reading)
        os.close(reading)
        os.waitpid(pid, 0)
        memory.absorb(bytes(received))
        self.has_served = True
