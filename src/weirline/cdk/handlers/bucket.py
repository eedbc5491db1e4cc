"""Make the bucket, or take up the one that an earlier stack of this name left.

CloudFormation's own bucket cannot do the second: once kept, its name blocks the next deploy.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import boto3
from botocore.exceptions import ClientError

from weirline.cdk.handlers.cloudformation import Answer, Request


def provide(request: Request) -> Answer:
    name = request.properties["BucketName"]
    if request.action != "Delete":
        _create(name)
        _configure(name, request.properties, request.old_properties)
    # A failed deploy deletes this resource too, and the bucket may then hold earlier data.
    elif request.properties["KeepData"] == "false" and (
        request.stack_status() == "DELETE_IN_PROGRESS" and request.id == name
    ):
        _remove(name)
    return Answer(id=request.id or name)


def _create(name: str) -> None:
    s3 = boto3.client("s3")
    region = s3.meta.region_name
    # S3 refuses to be told its default region.
    place: dict[str, Any] = (
        {}
        if region == "us-east-1"
        else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    )
    with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=name, **place)


def _configure(name: str, properties: dict[str, Any], before: dict[str, Any]) -> None:
    """Statements, rules and tags that others have added stay."""
    s3 = boto3.client("s3")
    s3.put_public_access_block(
        Bucket=name,
        PublicAccessBlockConfiguration={
            "BlockPublicAcls": True,
            "IgnorePublicAcls": True,
            "BlockPublicPolicy": True,
            "RestrictPublicBuckets": True,
        },
    )
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    key = properties.get("KmsKey")
    default: Any = (
        {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key} if key else {"SSEAlgorithm": "AES256"}
    )
    s3.put_bucket_encryption(
        Bucket=name,
        ServerSideEncryptionConfiguration={
            "Rules": [
                {"ApplyServerSideEncryptionByDefault": default, "BucketKeyEnabled": bool(key)}
            ]
        },
    )

    policy = json.loads(_current(s3.get_bucket_policy, name).get("Policy", "{}"))
    (ours,) = properties["Policy"]["Statement"]
    # S3 gives a policy back in a form of its own, so ours is known by what it refuses.
    others = [
        each
        for each in policy.get("Statement", [])
        if any(each.get(part) != ours.get(part) for part in ("Effect", "Condition"))
    ]
    policy = properties["Policy"] | {"Statement": [ours, *others]}
    s3.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))

    found = _current(s3.get_bucket_lifecycle_configuration, name).get("Rules", [])
    rules = {rule["ID"]: rule for rule in found}
    for rule in json.loads(before.get("LifecycleRules", "[]")):
        rules.pop(rule["ID"], None)
    rules |= {rule["ID"]: rule for rule in json.loads(properties["LifecycleRules"])}
    s3.put_bucket_lifecycle_configuration(
        Bucket=name, LifecycleConfiguration={"Rules": list(rules.values())}
    )

    found = _current(s3.get_bucket_tagging, name).get("TagSet", [])
    tags = {tag["Key"]: tag["Value"] for tag in found if tag["Key"] not in before.get("Tags", {})}
    tags |= properties["Tags"]
    s3.put_bucket_tagging(
        Bucket=name, Tagging={"TagSet": [{"Key": k, "Value": v} for k, v in tags.items()]}
    )


def _current(get: Callable[..., Any], name: str) -> dict[str, Any]:
    try:
        return dict(get(Bucket=name))
    except ClientError as error:
        if error.response["Error"]["Code"].startswith("NoSuch"):
            return {}
        raise


def _remove(name: str) -> None:
    s3 = boto3.client("s3")
    with suppress(s3.exceptions.NoSuchBucket):
        while True:
            page = s3.list_object_versions(Bucket=name)
            found = [*page.get("Versions", []), *page.get("DeleteMarkers", [])]
            if not found:
                break
            versions: Any = [{"Key": item["Key"], "VersionId": item["VersionId"]} for item in found]
            done = s3.delete_objects(Bucket=name, Delete={"Objects": versions, "Quiet": True})
            if refused := done.get("Errors"):
                raise RuntimeError(f"{refused[0]['Key']} was not deleted: {refused[0]['Message']}")
        s3.delete_bucket(Bucket=name)
