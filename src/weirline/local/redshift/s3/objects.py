"""S3's objects, by their s3:// addresses."""

from pathlib import Path
from shutil import copyfileobj
from typing import IO, TYPE_CHECKING, cast

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


class Objects:
    def __init__(self, client: "S3Client") -> None:
        self._client = client

    def under(self, url: str) -> list[str]:
        bucket, prefix = _split(url)
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [f"s3://{bucket}/{one['Key']}" for page in pages for one in page.get("Contents", [])]

    def open(self, url: str) -> IO[bytes]:
        bucket, key = _split(url)
        return cast(IO[bytes], self._client.get_object(Bucket=bucket, Key=key)["Body"])

    def put(self, url: str, path: Path) -> None:
        bucket, key = _split(url)
        with path.open("rb") as body:
            self._client.put_object(Bucket=bucket, Key=key, Body=body)

    def delete(self, url: str) -> None:
        bucket, key = _split(url)
        self._client.delete_object(Bucket=bucket, Key=key)


def save(body: IO[bytes], path: Path) -> None:
    with path.open("wb") as file:
        copyfileobj(body, file, 2**20)


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key
