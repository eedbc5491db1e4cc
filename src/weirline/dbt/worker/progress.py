"""Which nodes have passed, kept in S3 so that a retry on any worker does only the rest."""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from botocore.exceptions import BotoCoreError, ClientError

from weirline.aws import s3
from weirline.dbt.command import BUILDS
from weirline.dbt.job import Job
from weirline.dbt.worker import project

EVERY = 10  # seconds between saves, for when the whole worker is lost


class Progress:
    def __init__(self, bucket: str | None, job: Job, release: str | None, folder: Path) -> None:
        self.passed: set[str] = set()
        self.earlier: frozenset[str] = frozenset()
        self._saved: frozenset[str] = frozenset()
        self._over = threading.Event()
        self._turn = threading.Lock()
        self._place: tuple[str, str] | None = None
        self._retry = False
        attempt = job.attempt
        if bucket and attempt and attempt.max_tries and job.command.verb in {*BUILDS, "test"}:
            version = release or project.digest(folder)
            # Clearing the task, or a change in what it is asked to do, gives a key with no past.
            asked = repr((job.command, job.profile, job.env_digest, version, attempt.map_index))
            name = f"{attempt.max_tries}-{hashlib.sha256(asked.encode()).hexdigest()[:16]}"
            task = quote(attempt.task_id, "")
            self._place = bucket, f"{project.run_prefix(attempt)}passed/{task}/{name}.json"
            self._retry = attempt.try_number > 1

    def __enter__(self) -> Self:
        if self._place and self._retry and (found := s3.get(*self._place)):
            self._saved = self.earlier = frozenset(json.loads(found[0]))
        threading.Thread(target=self._keep_saving, daemon=True).start()
        return self

    def needless(self) -> None:
        """The job has succeeded: there will be no retry to save anything for."""
        self._place = None

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._save()

    def _keep_saving(self) -> None:
        while not self._over.wait(EVERY):
            self._save()

    def _save(self) -> None:
        # Losing this costs a retry some repeated work, and nothing else.
        with self._turn, suppress(BotoCoreError, ClientError):
            passed = self.earlier | self.passed.copy()
            if self._place and passed != self._saved:
                s3.put(*self._place, json.dumps(sorted(passed)).encode())
                self._saved = passed
