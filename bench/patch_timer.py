"""The warm process of bench/patches.py, in dbt's environment.

It is the real one, except that each job may first take patches out again, and time the functions
that they replace. The job's variable ORDERS says which, and where the figures go.
"""

import inspect
import json
import os
import resource
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import botocore.session

from weirline.dbt import handler, speedups
from weirline.dbt.engine.process import Call
from weirline.dbt.speedups import patching

# For each patch, the places that it has changed, and what was there before.
replaced: dict[str, list[tuple[Any, str, Any]]] = defaultdict(list)
spent: dict[str, float] = defaultdict(float)
inside = threading.local()

warm_up = handler.warm_up


def prepare() -> None:
    swap = patching.swap

    def noting(owner: Any, name: str, value: object) -> None:
        patch = speedups.PATCHES[len(speedups.installed)]
        replaced[patch.name].append((owner, name, inspect.getattr_static(owner, name)))
        swap(owner, name, value)

    # These two are made in warm/aws.py, without `swap`.
    replaced["sessions.share_tls"] = [(ssl.SSLContext, "__new__", vars(ssl.SSLContext)["__new__"])]
    loader = botocore.session.create_loader
    replaced["sessions.preload_aws"] = [(botocore.session, "create_loader", loader)]
    patching.swap = noting
    handler.prepare()
    patching.swap = swap


def handle(request: str) -> int:
    orders = json.loads(os.environ["ORDERS"])
    for name in orders["without"]:
        for owner, attribute, original in reversed(replaced[name]):
            setattr(owner, attribute, original)
    speedups.installed[:] = [p for p in speedups.installed if p.name not in orders["without"]]
    for name in orders["timed"]:
        for owner, attribute, _ in replaced[name]:
            time_calls(name, owner, attribute)
    enter = speedups.enter

    def enter_and_report(call: Call) -> int:
        status = enter(call)
        # Without this patch, multiprocessing starts a process that nobody would wait for.
        resource_tracker._resource_tracker._stop()  # type: ignore[attr-defined]
        spent["shortcuts.lock_between_threads"] += used(resource.RUSAGE_CHILDREN)
        report(orders["file"], spent)
        return status

    speedups.enter = enter_and_report
    status = handler.handle(request)
    report(orders["file"], {"total": used(resource.RUSAGE_SELF) + used(resource.RUSAGE_CHILDREN)})
    return status


def used(by: int) -> float:
    usage = resource.getrusage(by)
    return usage.ru_utime + usage.ru_stime


def report(file: str, seconds: dict[str, float]) -> None:
    with Path(file).open("a") as lines:
        print(json.dumps(seconds), file=lines)


def time_calls(name: str, owner: Any, attribute: str) -> None:
    is_bound = isinstance(inspect.getattr_static(owner, attribute), staticmethod | classmethod)
    function: Callable[..., Any] = getattr(owner, attribute)

    def timed(*arguments: Any, **named: Any) -> Any:
        if getattr(inside, name, False):
            return function(*arguments, **named)
        setattr(inside, name, True)
        began = time.thread_time()
        try:
            result = function(*arguments, **named)
            # A search does its work only as its results are read.
            return iter(list(result)) if attribute == "search" else result
        finally:
            took = time.thread_time() - began
            spent[name] += took
            setattr(inside, name, False)

    setattr(owner, attribute, staticmethod(timed) if is_bound else timed)
