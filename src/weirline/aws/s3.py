"""The few S3 calls that releases need. The deploy's Lambda imports this, so boto3 is all it has."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import boto3
from botocore.exceptions import ClientError

from weirline.errors import WeirlineError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ObjectTypeDef

# S3 answers 412 when a condition is false, and 409 while another conditional write is under way.
_LOST = ("PreconditionFailed", "ConditionalRequestConflict")
DELETES_PER_CALL = 1_000


def client() -> "S3Client":
    """One client for each default session, since making one costs more than a call."""
    if boto3.DEFAULT_SESSION is None:
        boto3.setup_default_session()
    return _client(boto3.DEFAULT_SESSION)


@cache
def _client(session: boto3.Session) -> "S3Client":
    return session.client("s3")


def get(bucket: str, key: str) -> tuple[bytes, str] | None:
    """An object's body and ETag, or None if there is no such object."""
    try:
        reply = client().get_object(Bucket=bucket, Key=key)
    except ClientError as error:
        if error.response["Error"]["Code"] == "NoSuchKey":
            return None
        raise
    return reply["Body"].read(), reply["ETag"]


def put(bucket: str, key: str, body: bytes) -> None:
    client().put_object(Bucket=bucket, Key=key, Body=body)


def put_if(bucket: str, key: str, body: bytes, etag: str | None) -> bool:
    """Write only if the object still has `etag` (None: is still absent). Say whether it had."""
    condition: dict[str, Any] = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    try:
        client().put_object(Bucket=bucket, Key=key, Body=body, **condition)
    except ClientError as error:
        if error.response["Error"]["Code"] in _LOST:
            return False
        raise
    return True


def delete(bucket: str, key: str) -> None:
    client().delete_object(Bucket=bucket, Key=key)


def delete_all(bucket: str, objects: Sequence[Any]) -> None:
    """Each has a `Key`, and perhaps a `VersionId`."""
    for start in range(0, len(objects), DELETES_PER_CALL):
        some: Any = {"Objects": objects[start : start + DELETES_PER_CALL], "Quiet": True}
        # S3 answers 200 even if it refused them all.
        for error in client().delete_objects(Bucket=bucket, Delete=some).get("Errors", []):
            raise WeirlineError(f"{error['Key']} could not be deleted: {error['Message']}.")


def delete_if(bucket: str, key: str, etag: str) -> None:
    """Delete the object only if it still has `etag`."""
    try:
        client().delete_object(Bucket=bucket, Key=key, IfMatch=etag)
    except ClientError as error:
        if error.response["Error"]["Code"] not in (*_LOST, "NoSuchKey"):
            raise


def listing(bucket: str, prefix: str) -> Iterator["ObjectTypeDef"]:
    for page in client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        yield from page.get("Contents", [])


def keys(bucket: str, prefix: str, after: str = "", page: int = 1000) -> Iterator[str]:
    """In ascending order, asked for a page at a time."""
    pages = client().get_paginator("list_objects_v2")
    size: Any = {"PageSize": min(page, 1000)}
    for found in pages.paginate(
        Bucket=bucket, Prefix=prefix, StartAfter=after or prefix[:-1], PaginationConfig=size
    ):
        yield from (each["Key"] for each in found.get("Contents", []))


def exists(bucket: str, key: str) -> bool:
    return next(keys(bucket, key, page=1), None) == key
