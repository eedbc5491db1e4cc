"""Fill the bucket from the deploy's assets. Deleting these resources removes nothing."""

import hashlib
import io
import tempfile
import time
import zipfile
from pathlib import Path

import boto3

from weirline.cdk.handlers.cloudformation import Answer, Request
from weirline.releases import layout, publishing

# S3's version of an object that was written while versioning was not on.
_UNVERSIONED = "null"


def image(request: Request) -> Answer:
    """Upload MWAA's three files, and answer with the object version of each."""
    if request.action == "Delete":
        return Answer()
    bucket, prefix = request.properties["Bucket"], request.properties["Prefix"]
    s3 = boto3.client("s3")
    # MWAA is made before the first release is published, and looks for its DAG folder.
    if not s3.list_objects_v2(Bucket=bucket, Prefix=layout.DAGS, MaxKeys=1)["KeyCount"]:
        s3.put_object(Bucket=bucket, Key=f"{layout.DAGS}.keep", Body=b"")
    with _asset(request) as archive:
        names = archive.namelist()
        return Answer({name: _version(bucket, prefix + name, archive.read(name)) for name in names})


def release(request: Request) -> Answer:
    """Publish the DAG files and the dbt project, as `weirline sync` does."""
    if request.action == "Delete":
        return Answer()
    with tempfile.TemporaryDirectory() as folder, _asset(request) as archive:
        archive.extractall(folder)
        live = publishing.deploy(
            request.properties["Bucket"], Path(folder), rolling_back=request.rolling_back()
        )
    return Answer({"Release": live.release})


def confirm_update(request: Request) -> Answer:
    """Fail a deploy whose update MWAA rolled back, which CloudFormation takes for a success."""
    if request.action == "Update" and not request.rolling_back():
        environment = boto3.client("mwaa").get_environment(Name=request.properties["Name"])
        update = environment["Environment"].get("LastUpdate", {})
        if update.get("Status") == "FAILED":
            cause = update.get("Error", {}).get("ErrorMessage", "It gave no cause.")
            raise RuntimeError(f"MWAA rolled the update back. {cause}")
    return Answer()


def _asset(request: Request) -> zipfile.ZipFile:
    found = boto3.client("s3").get_object(
        Bucket=request.properties["AssetBucket"], Key=request.properties["AssetKey"]
    )
    return zipfile.ZipFile(io.BytesIO(found["Body"].read()))


def _version(bucket: str, key: str, body: bytes) -> str:
    """The same content keeps its version, even after a rollback, so MWAA sees no change."""
    s3 = boto3.client("s3")
    # An ETag is no digest of the content under a KMS key.
    mark = {"sha256": hashlib.sha256(body).hexdigest()}
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket, Prefix=key):
        for old in page.get("Versions", []):
            if (old["Key"], old["Size"]) == (key, len(body)) and old["VersionId"] != _UNVERSIONED:
                head = s3.head_object(Bucket=bucket, Key=key, VersionId=old["VersionId"])
                if head["Metadata"] == mark:
                    return old["VersionId"]
    # Versioning takes a while to start in a new bucket.
    for _ in range(120):
        written = s3.put_object(Bucket=bucket, Key=key, Body=body, Metadata=mark)
        if written.get("VersionId", _UNVERSIONED) != _UNVERSIONED:
            return written["VersionId"]
        time.sleep(5)
    raise RuntimeError(f"S3 gives {key} no version. Switch versioning on for the bucket {bucket}.")
