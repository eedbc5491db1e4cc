"""A container's output, put back together from what a provider logs."""

import json
import logging
from collections import deque
from functools import partialmethod
from queue import SimpleQueue
from typing import Any

from weirline.containers.entry import FRAME

log = logging.getLogger(__name__)


class Output:
    """Stands in for a provider's logger. Frames go to `frames`, in order and once each."""

    def __init__(self) -> None:
        self.frames: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self.complete = False  # every frame has come, up to the last
        self.stray: deque[str] = deque(maxlen=5)  # what the container printed besides frames
        self._next = 0
        self._early: dict[int, tuple[str, Any]] = {}
        self._pieces: list[str] = []
        self._said = ""

    @property
    def has_gap(self) -> bool:
        return bool(self._early)

    def _read(self, text: str) -> bool:
        """Take a line of the container's, and say whether it was a frame."""
        _, mark, rest = text.partition(FRAME)  # a time stamp may come first
        try:
            frame = json.loads(rest) if mark else None
        except ValueError:
            return False
        match frame:
            case [int(number), str(kind), value] if number >= self._next:
                self._early[number] = kind, value
        while self._next in self._early:
            self._take(*self._early.pop(self._next))
            self._next += 1
        return isinstance(frame, list)

    def _take(self, kind: str, value: Any) -> None:
        if kind == "piece":
            self._pieces.append(value)
        elif kind == "line":
            self.frames.put((kind, "".join([*self._pieces, value])))
            self._pieces.clear()
        else:
            self.complete = kind == "exit"
            self.frames.put((kind, value))

    def log(self, level: int, text: str) -> None:
        """The ECS and Kubernetes providers call this for the container's lines, and no others."""
        if not self._read(text):
            self.stray.append(text)
            log.log(level, "%s", text)

    def _say(self, level: int, message: object, *values: object, **_: object) -> None:
        text = str(message) % values if values else str(message)
        if message == "%s":  # how the Docker provider logs the container's lines
            self.log(level, text)
        elif text != self._said:  # a provider that polls says the same each time
            self._said = text
            log.log(level, "%s", text)

    debug = partialmethod(_say, logging.DEBUG)
    info = partialmethod(_say, logging.INFO)
    warning = partialmethod(_say, logging.WARNING)
    error = exception = partialmethod(_say, logging.ERROR)
