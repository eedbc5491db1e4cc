"""A preview's process, in dbt's environment."""

import json
import shutil
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from weirline.dbt import speedups
from weirline.deployment import Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.preview.builds import Builder, connect_with
from weirline.preview.changes import Version
from weirline.preview.compare import Comparison
from weirline.preview.driver import Driver
from weirline.preview.findings import Preview, Side
from weirline.preview.sandbox import Sandbox
from weirline.preview.schemas import KEPT_SECONDS, Scratch, sweep
from weirline.progress import say
from weirline.warm import calls

HEARTBEAT = 10  # seconds between lines of progress in a long build

handle = calls.answer


def prepare() -> None:
    for patch in speedups.PATCHES:
        if patch.module in ("events", "templates", "shortcuts"):  # A preview has no sessions.
            speedups.install(patch)


def preview(
    guess: dict[str, Any], work: str, cache: str | None, seconds: float, keep: bool
) -> dict[str, Any]:
    """`start.run` describes the arguments."""
    warehouse = Deployment.current().warehouse
    driver = Driver(warehouse, seconds)
    connect_with(driver.connect)
    scratch = Scratch(driver.query, seconds + keep * KEPT_SECONDS)
    builder = Builder(warehouse.database, Path(work), _Heartbeat().beat)
    outcome: Future[Preview] = Future()

    def work_through() -> None:
        try:
            old, new = _parse(builder, Side(**guess), Path(work), cache)
            sandbox = Sandbox(builder, scratch, driver.query, say)
            outcome.set_result(Comparison(old, new, sandbox).run())
        except (BotoCoreError, ClientError) as error:
            outcome.set_exception(WeirlineError(f"AWS refused the preview: {error}"))
        except BaseException as error:
            outcome.set_exception(error)

    # In a thread, so that this one is free to stop it. dbt logs by this name.
    threading.Thread(target=work_through, name="MainThread", daemon=True).start()
    deadline, kept = time.monotonic() + seconds, False
    try:
        # A signal that the system gives to another thread is seen only when this one wakes.
        while not wait([outcome], 0.2).done:
            if time.monotonic() > deadline:
                raise WeirlineError(
                    f"The preview took over {seconds:g} seconds, so its queries were cancelled. "
                    "Give it longer with --timeout."
                )
        found, kept = outcome.result(), keep
    finally:
        driver.stop()
        wait([outcome], 10 if scratch.schemas else 0)
        if not kept:
            scratch.drop(driver.query_after_stop, say)
        with suppress(WeirlineError, BotoCoreError, ClientError):  # the next one will
            sweep(driver.query_after_stop)
    return asdict(found) | {"schemas": scratch.schemas if kept else []}


def _parse(builder: Builder, guess: Side, work: Path, cache: str | None) -> tuple[Version, Version]:
    """Each parse starts from what dbt saved of the one before, and the first from the `cache`."""
    saved, old = work / "target/partial_parse.msgpack", None
    saved.parent.mkdir()
    if cache and Path(cache).exists():
        shutil.copyfile(cache, saved)
    with suppress(BadInput):  # it may need what the DAG files give
        old = builder.parse(guess, "")
    while not (work / "sides.json").exists():
        time.sleep(0.02)
    sides = [Side(**side) for side in json.loads((work / "sides.json").read_bytes())]
    if not sides:
        raise BadInput("The working folder could not be read.")
    if old is None or sides[0] != guess:
        old = builder.parse(sides[0], "The live release")
    if cache and saved.exists():
        Path(shutil.copyfile(saved, f"{cache}.{work.name}")).replace(cache)
    return old, builder.parse(sides[1], "The working folder")


class _Heartbeat:
    def __init__(self) -> None:
        self._nodes, self._said = 0, 0.0

    def beat(self) -> None:
        self._nodes, now = self._nodes + 1, time.monotonic()
        self._said = self._said or now
        if now - self._said > HEARTBEAT:
            self._said = now
            say(f"  {self._nodes:,} nodes have run")
