"""Delete the old versions of a table's objects. This takes a right that no worker has."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from weirline.aws import s3
from weirline.sources.landing import ROOT, Landing

MARKERS = "unclean/"
STAGING = "staging/"
_IN_USE = timedelta(hours=1)  # a staged file that names no table


def request_key(table: str, id: str) -> str:
    """Among the table's staged files, so that it goes with those, or else expires."""
    return f"{STAGING}{table}/forget-{id}.json"


def mark(landing: Landing, table: str) -> None:
    landing.write(MARKERS + table, b"")


def marked(landing: Landing) -> list[str]:
    return [key.removeprefix(MARKERS) for key in landing.keys(MARKERS)]


def delete(landing: Landing, table: str) -> None:
    """With the table's staged files, and those that earlier releases staged for any table."""
    bucket, long_ago = landing.bucket, datetime.now(UTC) - _IN_USE
    # A marker that comes after this listing is of a later cleaning.
    markers = [
        each
        for each in _versions(bucket, ROOT + MARKERS + table)
        if each["Key"].endswith(f"/{table}")
    ]
    folders = (f"{ROOT}{lane}/{table}/" for lane in ("tables", "copies"))
    old = [each for folder in folders for each in _versions(bucket, folder) if not each["IsLatest"]]
    for each in _versions(bucket, STAGING):
        folder, is_in_folder, _ = each["Key"].removeprefix(STAGING).partition("/")
        is_anyones = is_in_folder and "." not in folder and each["LastModified"] < long_ago
        if folder == table or is_anyones:
            old.append(each)
    for versions in (old, markers):
        s3.delete_all(bucket, [{"Key": v["Key"], "VersionId": v["VersionId"]} for v in versions])


def delete_object(bucket: str, key: str) -> None:
    """Every version of one."""
    own = (each for each in _versions(bucket, key) if each["Key"] == key)
    s3.delete_all(bucket, [{"Key": key, "VersionId": each["VersionId"]} for each in own])


def _versions(bucket: str, prefix: str) -> Iterator[Any]:
    pages = s3.client().get_paginator("list_object_versions").paginate(Bucket=bucket, Prefix=prefix)
    for page in pages:
        yield from page.get("Versions", [])
