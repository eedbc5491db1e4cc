"""What a task's tries have done so far, kept where its retry will find it.

That is the bucket. An Airflow that has none keeps it on the worker's disk.
"""

import json
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from botocore.exceptions import BotoCoreError, ClientError

from weirline.aws import s3
from weirline.dbt import flags
from weirline.dbt.engine.folder import run_prefix
from weirline.dbt.job import Job
from weirline.dbt.plan.fingerprints import digest
from weirline.warm import messages, place

EVERY = 1  # seconds between saves, for when the whole worker is lost
KEPT = 7 * 24 * 3600  # seconds, on a disk
_NOTED = "noted"  # the entry that says when the newest was set


def read(bucket: str | None, key: str) -> Any:
    if bucket:
        found = s3.get(bucket, key)
        return found and json.loads(found[0])
    with suppress(FileNotFoundError):
        return json.loads(_file(key).read_bytes())


def write(bucket: str | None, key: str, value: object) -> None:
    body = json.dumps(value).encode()
    if bucket:
        s3.put(bucket, key, body)
        return
    path = _file(key)
    if not path.exists():
        for old in path.parent.iterdir():
            with suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - KEPT:
                    old.unlink()
    whole = path.with_suffix(f".{os.getpid()}")
    whole.write_bytes(body)
    whole.replace(path)


def delete(bucket: str | None, key: str) -> None:
    if bucket:
        s3.delete(bucket, key)
    else:
        _file(key).unlink(missing_ok=True)


def may_fail() -> suppress:
    """For a save that a later one makes good."""
    return suppress(BotoCoreError, ClientError, OSError)


def _file(key: str) -> Path:
    home = os.environ.get("TMPDIR") or "/tmp"  # `tempfile` has been pointed at the job's own folder
    return place.private(home, "weirline-progress-") / digest(key)


def period(job: Job) -> tuple[str, ...]:
    """The flags that bound a microbatch model's batches. A rebuild has a job for each period."""
    return flags.only(job.command.flags, *flags.EVENT_TIME)


class Progress:
    """Entries by name, saved every second and at the end. Clearing the task starts afresh."""

    def __init__(self, bucket: str | None, job: Job) -> None:
        assert job.attempt
        self._bucket, self._attempt = bucket, job.attempt
        which = digest(job.command.verb, period(job), self._attempt.map_index)[:16]
        task = quote(self._attempt.task_id, "")
        self._key = (
            f"{run_prefix(self._attempt)}tries/{task}/{self._attempt.max_tries}-{which}.json"
        )
        self.entries: dict[str, Any] = {}
        self.lost = False  # an earlier try ran, and what it did is not known
        self._unsaved = False
        self._over = threading.Event()
        self._saving, self._noting = threading.Lock(), threading.Lock()

    def __enter__(self) -> Self:
        if not self._bucket and not self._attempt.is_retry and self._attempt.will_retry:
            write(None, self._key, {})  # so that the retry can tell that it is on the same worker
        threading.Thread(target=self._keep_saving, daemon=True).start()
        return self

    def load(self) -> None:
        """What it finds is final only with the locks held, when no earlier try is at work."""
        if self._attempt.try_number > 1:
            found = read(self._bucket, self._key)
            self.lost = found is None and not self._bucket and self._attempt.is_retry
            self.entries = found or {}

    def note(self, entries: Mapping[str, Any], *, now: bool = False) -> None:
        """Set entries; None removes one. With `now`, they are saved when this returns."""
        if not entries or not self._attempt.will_retry or self.lost:
            return
        with self._noting:
            entries = {**entries, _NOTED: time.time_ns()}
            self.entries.update(entries)
            self._unsaved = True
            messages.send("progress", entries)  # the task saves them if this process is killed
        if now:
            self._save()

    def recover(self, reported: Mapping[str, Any]) -> None:
        """Save what a dead process had reported, unless it had saved more than that itself."""
        saved = read(self._bucket, self._key) or {}
        if reported.get(_NOTED, 0) > saved.get(_NOTED, 0):
            self.load()
            self.note(reported)

    def __exit__(self, *_: object) -> None:
        self._over.set()
        with may_fail():  # what must not be repeated was saved as it happened
            self._save()

    def _keep_saving(self) -> None:
        while not self._over.wait(EVERY):
            with may_fail():
                self._save()

    def _save(self) -> None:
        with self._saving:
            if self._unsaved:
                self._unsaved = False
                try:
                    entries = {name: each for name, each in self.entries.copy().items() if each}
                    write(self._bucket, self._key, entries)
                except BaseException:
                    self._unsaved = True
                    raise
