"""Call a function in another process. This must import quickly.

Arguments and results are JSON. A WeirlineError or BadInput that the function raises is raised
again in the caller. What the function prints goes to `on_line`.
"""

import json
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import Event
from typing import Any

from weirline.errors import BadInput, WeirlineError
from weirline.warm import client, messages

Call = Callable[..., Any]  # call("function", name=value, ...)


def call(module: str, function: str, on_line: Callable[[str], None], /, **arguments: object) -> Any:
    """Call it in a fork of the module's warm process. The module's `handle` calls `answer`."""
    reply = _Reply(module, on_line)
    client.run(module, _request(module, function, arguments), reply.hear)
    return reply.result()


def call_in(
    python: Path,
    module: str,
    function: str,
    on_line: Callable[[str], None],
    arguments: Mapping[str, object],
    *,
    stop: Event,
    warm: bool,
) -> Any:
    """Like `call`, in a process of another Python. Once told to `stop`, it has time to tidy up."""
    reply, request = _Reply(module, on_line), _request(module, function, arguments)
    client.run(module, request, reply.hear, python=str(python), warm=warm, stop=stop)
    return reply.result()


@contextmanager
def session(
    module: str, python: Path, folder: Path, env: Mapping[str, str], boot: Path = client.BOOT
) -> Iterator[Call]:
    """One new process with only the variables `env`, for calls that build on each other.

    It imports the copy of the library that `boot` lies in.
    """
    with subprocess.Popen(
        [python, "-P", boot, module],
        cwd=folder,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:

        def ask(function: str, /, **arguments: object) -> Any:
            assert process.stdin and process.stdout
            reply = _Reply(module, lambda _: None)
            with suppress(BrokenPipeError):
                print(_request(module, function, arguments), file=process.stdin, flush=True)
            any(reply.hear(line.rstrip("\n")) for line in process.stdout)
            return reply.result()

        try:
            yield ask
        finally:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()


def answer(request: str) -> int:
    """Make the call that `request` asks for, and send what came of it."""
    module, function, arguments = json.loads(request)
    reply: dict[str, Any]
    try:
        reply = {"result": getattr(import_module(module), function)(**arguments)}
    except WeirlineError as error:
        reply = {"error": str(error), "permanent": isinstance(error, BadInput)}
    sys.stdout.flush()
    messages.send("reply", reply)
    return int("error" in reply)


def _request(module: str, function: str, arguments: Mapping[str, object]) -> str:
    return json.dumps([module, function, arguments], default=str)


class _Reply:
    def __init__(self, module: str, on_line: Callable[[str], None]) -> None:
        self._module, self._on_line = module, on_line
        self._last: deque[str] = deque(maxlen=30)
        self._reply: dict[str, Any] | None = None

    def hear(self, line: str) -> bool:
        match messages.read(line):
            case {"reply": reply}:
                self._reply = reply
                return True
        self._last.append(line)
        self._on_line(line)
        return False

    def result(self) -> Any:
        if self._reply is None:
            said = "\n".join(self._last) or "It was killed, perhaps for want of memory."
            raise WeirlineError(f"The process of {self._module} ended with no answer:\n{said}")
        if "error" in self._reply:
            raise (BadInput if self._reply["permanent"] else WeirlineError)(self._reply["error"])
        return self._reply["result"]
