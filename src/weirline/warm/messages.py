"""Messages from one of our processes to the one that started it, among its ordinary output.

Each is a line: MARK, then a JSON object whose one key is the kind of message.
"""

import json
import os
import threading
from contextlib import suppress
from typing import Any

MARK = "@weirline "

_lock = threading.Lock()


def send(kind: str, value: object) -> None:
    data = f"{MARK}{json.dumps({kind: value})}\n".encode()
    # If the reader has gone, there may still be queries to cancel and locks to give back.
    with _lock, suppress(OSError):
        while data:
            data = data[os.write(1, data) :]


def read(line: str) -> dict[str, Any] | None:
    """The message in a line, if any. Output that lacked a line end may come before it."""
    _, mark, rest = line.partition(MARK)
    with suppress(ValueError):
        if mark and isinstance(message := json.loads(rest), dict):
            return message
    return None
