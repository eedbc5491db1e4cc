"""Bring back the warehouse that `cdk destroy` left as a final snapshot."""

import re
import time

import boto3

from weirline.cdk.handlers.cloudformation import Answer, Request

# Snapshot names start with a letter, so this cannot be one.
_NONE = "-"
_NOTE = "warehouse/final-snapshot"


def last_of_cluster(request: Request) -> Answer:
    """What to make the cluster from. Chosen once, since a change would replace the cluster."""
    name = request.id if request.action != "Create" else _newest(request.properties["Cluster"])
    return Answer({"Snapshot": "" if name == _NONE else name}, id=name)


def _newest(stack: str) -> str:
    """Of the clusters that stacks of this name have had, each under an identifier of its own."""
    listing = boto3.client("redshift").get_paginator("describe_cluster_snapshots")
    usable = [
        each
        for page in listing.paginate(ClusterExists=False, SnapshotType="manual")
        for each in page["Snapshots"]
        if re.fullmatch(rf"{stack}-[0-9a-f]{{8}}", each["ClusterIdentifier"])
        and each["Status"] not in ("failed", "deleted")
    ]
    if not usable:
        return _NONE
    return max(usable, key=lambda each: each["SnapshotCreateTime"])["SnapshotIdentifier"]


def restore_workgroup(bucket: str, workgroup: str, namespace: str) -> None:
    """Restore the snapshot that the last working stack noted, if it is still there.

    The newest snapshot will not do: a deploy that fails before this point leaves an empty one.
    """
    s3, serverless = boto3.client("s3"), boto3.client("redshift-serverless")
    try:
        name = s3.get_object(Bucket=bucket, Key=_NOTE)["Body"].read().decode()
        serverless.get_snapshot(snapshotName=name)
    except (s3.exceptions.NoSuchKey, serverless.exceptions.ResourceNotFoundException):
        return
    serverless.restore_from_snapshot(
        namespaceName=namespace,
        workgroupName=workgroup,
        snapshotName=name,
        manageAdminPassword=True,
    )
    while (
        serverless.get_namespace(namespaceName=namespace)["namespace"]["status"] != "AVAILABLE"
        or serverless.get_workgroup(workgroupName=workgroup)["workgroup"]["status"] != "AVAILABLE"
    ):
        time.sleep(5)


def note_final(bucket: str, name: str) -> None:
    boto3.client("s3").put_object(Bucket=bucket, Key=_NOTE, Body=name.encode())
