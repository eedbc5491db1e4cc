"""Runs in dbt's environment for bench/patches.py: two jobs, each in a fork, as when warm."""

import gc
import inspect
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from weirline.dbt.worker import handler, patches

from weirline.warm import memory

spent: dict[str, float] = {}
inside = threading.local()


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        if getattr(inside, name, False):
            return function(*arguments, **named)
        setattr(inside, name, True)
        began = time.thread_time()
        try:
            return function(*arguments, **named)
        finally:
            took = time.thread_time() - began
            spent[name] += took
            setattr(inside, name, False)

    return call


def time_in_place_of(name: str, patched: bool, owner: Any, attribute: str, value: Any) -> None:
    bound = isinstance(inspect.getattr_static(owner, attribute), staticmethod | classmethod)
    function = timed(name, value if patched else getattr(owner, attribute))
    setattr(owner, attribute, staticmethod(function) if bound else function)


def install(patched: bool) -> None:
    swap = patches.swap
    for speedup in speedups.ALL:
        spent[speedup.__name__] = 0
        for module in (patches, speedups):
            vars(module)["swap"] = partial(time_in_place_of, speedup.__name__, patched)
        speedup()
    patches.swap = swap


def run(job: str) -> None:
    reading, writing = os.pipe()
    if os.fork() == 0:
        shown = os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        spent.update(dict.fromkeys(spent, 0))
        status = handler.handle(job)
        print(json.dumps(spent | {"total": time.process_time()}), file=shown, flush=True)
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(memory.export())
        os._exit(status)
    os.close(writing)
    with os.fdopen(reading, "rb") as received:
        memory.absorb(received.read())
    if os.wait()[1]:
        sys.exit("The job failed.")


if __name__ == "__main__":
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    gc.disable()
    from weirline.dbt.worker.patches import speedups

    vars(speedups)["install"] = partial(install, bool(sys.argv[2]))
    handler.prepare()
    handler.warm_up()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    for _ in range(2):
        run(sys.argv[1])
