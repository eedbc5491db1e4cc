"""Where warm processes are found, and how they are stopped.

Each holds a lock on a file of its process id for as long as it lives, so a stale id is never used.
"""

import fcntl
import os
import signal
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from weirline.errors import WeirlineError

PREFIX = "weirline-warm-"


def private(parent: str, prefix: str) -> Path:
    """A folder in `parent` that only this user can enter."""
    folder = Path(parent, f"{prefix}{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise WeirlineError(f"{folder} is not this user's alone. Remove it.")
    return folder


def home(folder: Path | None = None) -> Path:
    """Where the warm processes of `folder` are listed. By default that is TMPDIR."""
    if folder is None:
        return private(tempfile.gettempdir(), PREFIX)
    folder.parent.mkdir(mode=0o711, exist_ok=True)
    folder.mkdir(exist_ok=True)
    return private(str(folder), PREFIX)


def socket_path(pid_file: Path) -> Path:
    # Not under TMPDIR, which may be longer than the 104 bytes that a socket's path can have.
    return private("/tmp", PREFIX) / f"{pid_file.stem}.sock"


def claim(path: Path) -> int | None:
    """Lock a file or folder until the descriptor returned is closed. None if it is held."""
    held = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(held)
        return None
    return held


def running(folder: Path) -> list[Path]:
    """The id files of the warm processes that are listed in `folder` or below it."""
    return [path for path in folder.glob(f"**/{PREFIX}*/*.pid") if alive(path)]


def alive(pid_file: Path) -> bool:
    with suppress(FileNotFoundError):
        if (held := claim(pid_file)) is None:
            return True
        os.close(held)
    return False


def stop(pid_file: Path) -> None:
    """End one warm process. The requests that it has taken run on."""
    started = time.monotonic()
    while alive(pid_file) and (waited := time.monotonic() - started) < 10:
        # The file is empty briefly while the process starts.
        with suppress(FileNotFoundError, ValueError, ProcessLookupError):
            os.kill(int(pid_file.read_text()), signal.SIGTERM if waited < 3 else signal.SIGKILL)
        time.sleep(0.02)
    pid_file.unlink(missing_ok=True)


def stop_all(folder: Path) -> int:
    """End the warm processes that `running` finds, and count them."""
    found = running(folder)
    for pid_file in found:
        stop(pid_file)
    return len(found)
