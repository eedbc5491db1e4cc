"""A time limit on work that this process does itself."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from weirline.errors import WeirlineError
from weirline.progress import several


class _Alarm(BaseException):
    """As with Ctrl-C, no `except Exception` on the way out can swallow it."""


def out_of_time(seconds: float) -> WeirlineError:
    return WeirlineError(
        f"The preview took over {several(round(seconds), 'second')}, "
        "so its queries were cancelled. Give it longer with --timeout, or less to do with --select."
    )


@contextmanager
def time_limit(seconds: float, error: WeirlineError) -> Iterator[None]:
    """End the block with `error` after so long. Python can interrupt only a main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> NoReturn:
        raise _Alarm

    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _Alarm:
        raise error from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
