"""Keep a worker's warm processes started, and ready for the live release, before any task comes.

The plugin starts this as a small process of its own, with the worker's variables.
"""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from weirline.dbt.command import Command
from weirline.dbt.job import END, START, Job, Profile
from weirline.dbt.run import run
from weirline.errors import WeirlineError
from weirline.releases import layout
from weirline.warm import calls, client, place

LOOK_EVERY = 2  # seconds
WAIT_AFTER_SYNC = 60  # since another sync or a run often follows at once
# Before a dead process is replaced, which a task may be doing. It grows if they keep dying.
PAUSE, LONGEST_PAUSE = 10, 900


def start(dags: str) -> None:
    """Unless one runs already, or someone has said how long warm processes are to stay."""
    if any(map(os.environ.get, client.SWITCHES)):
        return
    (lock := place.home() / "standby").touch()
    if (held := place.claim(lock)) is None:
        return
    # Not by PYTHONPATH, which would give it other warm processes than the tasks look for.
    code = (
        f"import sys; sys.path.append(sys.argv[1]); import {__name__} as it; it.watch(sys.argv[2])"
    )
    command = [sys.executable, "-P", "-c", code, str(Path(__file__).parents[2]), dags]
    # MWAA stops a worker by signalling its group, and waiting until nothing holds its output.
    # This process is outside that group, so it must have output of its own.
    with lock.with_suffix(".log").open("wb") as log:
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[held],
            start_new_session=True,
        )
    os.close(held)


def watch(dags: str) -> None:
    os.environ[client.SWITCHES[0]] = "inf"
    seen, due, expected, pause, last, whole = None, 0.0, 0, PAUSE, 0.0, 0.0
    while True:
        with suppress(OSError):  # nothing is published yet, or a file is being replaced
            published = [Path(dags, name).read_bytes() for name in (layout.POINTER, layout.STANDBY)]
            now = time.monotonic()
            if published != seen:
                seen, due = published, now + (WAIT_AFTER_SYNC if seen else 0)
            whole = now if _alive() >= expected else whole
            if died := now > whole + pause:
                again = now < last + 2 * LONGEST_PAUSE
                pause = min(2 * pause, LONGEST_PAUSE) if again else PAUSE
            if died or now >= due:
                with suppress(WeirlineError, ValueError):  # a task will meet it too, and say so
                    _prepare(json.loads(published[1]))
                due, expected, last = math.inf, _alive(), time.monotonic()
        time.sleep(LOOK_EVERY)


def _prepare(wanted: dict[str, Any]) -> None:
    interval = dict.fromkeys((START, END), "2000-01-01 00:00:00")
    for task in wanted["dbt"]:
        command = Command(task["verb"], flags=(*task["flags"], *task.get("selection", ())))
        profile, test_first = Profile(target=task["target"]), task.get("test_first", False)
        job = Job(command, profile=profile, test_first=test_first, parse_only=True)
        run(job, env=interval | task["env"])
    for module in wanted["modules"]:
        calls.call(module, "prepare", lambda _: None)


def _alive() -> int:
    return sum(map(place.alive, place.home().glob("*.pid")))
