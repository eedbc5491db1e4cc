"""A job's own folder, which does not outlive it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from weirline.warm import place

PREFIX = "weirline-scratch-"


@contextmanager
def folder() -> Iterator[Path]:
    """A new folder, locked while its job lives. Those that nobody holds are removed first."""
    home = place.private(tempfile.gettempdir(), PREFIX)
    guard = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX)  # a new folder must be locked before a sweep sees it
        for left in home.iterdir():
            with suppress(FileNotFoundError):
                if (unowned := place.claim(left)) is not None:
                    shutil.rmtree(left, ignore_errors=True)
                    os.close(unowned)
        work = Path(tempfile.mkdtemp(dir=home))
        held = place.claim(work)
    finally:
        os.close(guard)
    # dbt downloads packages to the temporary folder.
    outer, tempfile.tempdir = tempfile.tempdir, str(work)
    try:
        yield work
    finally:
        tempfile.tempdir = outer
        shutil.rmtree(work, ignore_errors=True)
        if held is not None:
            os.close(held)
