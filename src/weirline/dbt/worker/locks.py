"""Leases on relations, so that no two jobs, on any workers, build one at once.

All leases are in one S3 object, changed by conditional writes. A job takes every name that it
needs in one write, so jobs cannot deadlock, and the cost does not grow with the project. The
warehouse is not involved: a job that waits does not keep Serverless awake.
"""

import json
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from botocore.exceptions import BotoCoreError, ClientError

from weirline.aws import s3
from weirline.dbt.job import Job
from weirline.dbt.worker import report
from weirline.errors import WeirlineError

KEY = "locks/dbt.json"
RENEW = 5  # seconds between a holder's renewals
GIVE_UP = 30  # without a renewal, after which a holder stops its queries
EXPIRE = 45  # without a renewal, after which others take a holder for dead


class Lease:
    def __init__(self, bucket: str | None, job: Job) -> None:
        self._bucket, self._id = bucket, job.id
        attempt = job.attempt
        self._who = f"{attempt.dag_id}.{attempt.task_id} ({attempt.run_id})" if attempt else "dbt"
        self._needed: Callable[[], set[str]] = set
        self._renewed: float | None = None  # None while nothing is held
        self._turn = threading.RLock()
        self._over = threading.Event()

    def __enter__(self) -> Self:
        return self

    def take(self, needed: Callable[[], set[str]]) -> None:
        """Wait until all the names needed are free, and hold each for as long as it is needed."""
        self._needed = needed
        if not self._bucket or not needed():
            return
        said, pause = None, 0.05
        while blocker := self._write():
            if blocker != said:
                report.say(said := blocker)
            pause = min(pause * 1.5, 2)
            time.sleep(pause * random.uniform(0.5, 1))
        threading.Thread(target=self._renew, daemon=True).start()

    def adopt(self) -> None:
        """Answer for the lease of this job's dead process."""
        self._renewed = time.time()

    def check(self) -> None:
        if self._renewed is not None and time.time() - self._renewed > GIVE_UP:
            raise WeirlineError(
                f"It could not renew its lock, s3://{self._bucket}/{KEY}, for {GIVE_UP} seconds, "
                "and stopped so that no model is built twice at once."
            )

    def __exit__(self, *_: object) -> None:
        self._over.set()
        with self._turn, suppress(BotoCoreError, ClientError):  # it will expire
            if self._bucket and self._renewed is not None:
                self._write()

    def _renew(self) -> None:
        while not self._over.wait(RENEW):
            with suppress(BotoCoreError, ClientError):  # `check` ends the job if this lasts
                self._write()

    def _write(self) -> str | None:
        """Take, renew or give up this job's entry. If another stands in the way, say which."""
        assert self._bucket
        with self._turn:
            while True:
                body, etag = s3.get(self._bucket, KEY) or (b"{}", None)
                now, names = time.time(), () if self._over.is_set() else sorted(self._needed())
                others = {
                    job: lease
                    for job, lease in json.loads(body).items()
                    if job != self._id and lease["until"] > now
                }
                for lease in others.values():
                    if shared := sorted(set(names).intersection(lease["names"])):
                        return f"Waiting for {shared[0]}, which {lease['who']} has locked."
                if names:
                    others[self._id] = {"names": names, "who": self._who, "until": now + EXPIRE}
                if s3.put_if(self._bucket, KEY, json.dumps(others).encode(), etag):
                    self._renewed = now
                    return None
