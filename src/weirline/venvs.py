"""Virtual environments for Airflow, dbt and the emulator, whose pins exclude each other.

Each is built once per set of pins, in the user's cache, and shared by all of their projects.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from weirline import shipped
from weirline.errors import WeirlineError
from weirline.progress import say

EXCLUDES = ("--excludes", str(shipped.path("requirements/excludes.txt")))


def cache() -> Path:
    """The folder for downloaded tools. Deleting it loses no data."""
    if chosen := os.environ.get("WEIRLINE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weirline"


def dbt() -> Path:
    return ensure("dbt", shipped.pins("dbt"))


def airflow(requirements: str = "") -> Path:
    """MWAA's image, with the workers' pins and any further `requirements` on top."""
    return ensure("airflow", shipped.pins("image") + shipped.pins("workers") + requirements)


def ensure(name: str, requirements: str) -> Path:
    """Return an environment that holds `requirements`, building it on first use."""
    lines = {line.strip() for line in requirements.splitlines()}
    pins = "\n".join(sorted(line for line in lines if line and not line.startswith("#"))) + "\n"
    python = Path(sys.executable).resolve()
    digest = hashlib.sha256(f"{python}\n{pins}".encode()).hexdigest()[:12]
    venv = cache() / f"{name}-{digest}"
    finished = venv / "requirements.txt"
    if finished.exists():
        return venv
    venv.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{venv}.lock"):
        if not finished.exists():
            say(f"Installing the {name} environment (once for these versions)")
            shutil.rmtree(venv, ignore_errors=True)
            uv("venv", "--python", str(python), str(venv))
            options = ["--python", str(venv), "--compile-bytecode", *EXCLUDES]
            uv("pip", "install", *options, "-r", "-", feed=pins)
            finished.write_text(pins)
    return venv


def uv(*arguments: str, feed: str = "") -> str:
    """Run uv and return what it printed."""
    from uv import find_uv_bin

    done = subprocess.run(
        [find_uv_bin(), "--quiet", *arguments], input=feed, capture_output=True, text=True
    )
    if done.returncode:
        raise WeirlineError(f"Packages could not be installed or resolved:\n{done.stderr.strip()}")
    return done.stdout
