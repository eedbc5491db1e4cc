"""The landing: all that arrived, in S3 as it was received, and a note of what is not yet loaded.

    landing/LANE/…                             see log.py, copies/parts.py and quotes/lanes.py
    landing/pending/LANE/…                     an empty marker for each, until it is loaded
    landing/rejected/DAY/TIME-RANDOM.txt       bodies that could not be used; never read again

Keys here leave out `landing/`.
"""

import hashlib
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import IO

from boto3.s3.transfer import TransferConfig
from botocore.response import StreamingBody

from weirline.aws import s3
from weirline.sources.cron_times import utc_now

ROOT = "landing/"
PENDING = "pending/"
ARRIVES_WITHIN = timedelta(minutes=10)  # of its marker
_TRANSFER = TransferConfig(use_threads=False)  # holds one part at a time
_DATED = "%Y-%m-%d/%H%M%S"
_DATED_KEY = re.compile(r"\w+/\d{4}-\d\d-\d\d/\d{6}-")  # people put files in buckets too


def digest(value: object) -> str:
    data = value if isinstance(value, bytes) else repr(value).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def dated(lane: str, at: datetime) -> str:
    return f"{lane}{at:{_DATED}}"


def date_of(key: str) -> datetime:
    """The time in a key that `dated` began."""
    return datetime.strptime(key.partition("/")[2][: len("2000-01-01/000000")], _DATED)


@dataclass(frozen=True)
class Landing:
    bucket: str

    def land(self, key: str, body: bytes, **notes: str) -> None:
        """The marker goes first, so that no kill can leave a response that nothing will load."""
        self.mark([key])
        s3.client().put_object(
            Bucket=self.bucket,
            Key=ROOT + key,
            Body=body,
            ContentType="application/json",
            Metadata=notes,
        )

    def set_aside(self, body: bytes) -> str:
        key = f"{ROOT}{dated('rejected/', utc_now())}-{uuid.uuid4().hex[:16]}.txt"
        s3.client().put_object(Bucket=self.bucket, Key=key, Body=body)
        return f"s3://{self.bucket}/{key}"

    def read(self, key: str) -> bytes | None:
        found = s3.get(self.bucket, ROOT + key)
        return found[0] if found else None

    def upload(self, key: str, file: IO[bytes]) -> None:
        """Keep a file of any size. It has no marker: a table's log says whether it is loaded."""
        s3.client().upload_fileobj(file, self.bucket, ROOT + key, Config=_TRANSFER)

    def download(self, key: str, path: Path) -> None:
        with path.open("wb") as file:
            shutil.copyfileobj(self.open(key), file, 2**20)

    def open(self, key: str) -> StreamingBody:
        return s3.client().get_object(Bucket=self.bucket, Key=ROOT + key)["Body"]

    def write(self, key: str, body: bytes) -> None:
        s3.put(self.bucket, ROOT + key, body)

    def write_new(self, key: str, body: bytes) -> bool:
        """False if another writer came first."""
        return s3.put_if(self.bucket, ROOT + key, body, None)

    def between(self, lane: str, start: datetime, end: datetime) -> Iterator[str]:
        """The dated keys from these times."""
        keys = takewhile(lambda key: key < dated(lane, end), self.keys(lane, dated(lane, start)))
        return filter(_DATED_KEY.match, keys)

    def stored_at(self, key: str) -> datetime:
        return s3.client().head_object(Bucket=self.bucket, Key=ROOT + key)["LastModified"]

    def notes(self, key: str) -> dict[str, str]:
        return s3.client().head_object(Bucket=self.bucket, Key=ROOT + key)["Metadata"]

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        pages = (
            s3.client()
            .get_paginator("list_objects_v2")
            .paginate(Bucket=self.bucket, Prefix=ROOT + prefix, StartAfter=ROOT + (after or prefix))
        )
        for page in pages:
            yield from (one["Key"].removeprefix(ROOT) for one in page.get("Contents", []))

    def sizes(self, prefix: str) -> dict[str, int]:
        listed = s3.listing(self.bucket, ROOT + prefix)
        return {each["Key"].removeprefix(ROOT): each["Size"] for each in listed}

    def pending(self, *lanes: str) -> list[str]:
        """What has landed and is not known to be loaded, oldest first within each lane."""
        return [key.removeprefix(PENDING) for lane in lanes for key in self.keys(PENDING + lane)]

    def mark(self, keys: Iterable[str]) -> None:
        for key in keys:
            s3.client().put_object(Bucket=self.bucket, Key=ROOT + PENDING + key, Body=b"")

    def is_expected(self, key: str) -> bool:
        """Whether this response was marked so lately that it may still be on its way."""
        found = s3.client().list_objects_v2(Bucket=self.bucket, Prefix=ROOT + PENDING + key)
        lately = datetime.now(UTC) - ARRIVES_WITHIN
        return any(marker["LastModified"] > lately for marker in found.get("Contents", []))

    def settle(self, keys: Sequence[str]) -> None:
        """Drop the markers of responses whose rows are committed."""
        self.delete([PENDING + key for key in keys])

    def delete(self, keys: Sequence[str]) -> None:
        """A worker may delete only markers, and the files of copies."""
        s3.delete_all(self.bucket, [{"Key": ROOT + key} for key in keys])
