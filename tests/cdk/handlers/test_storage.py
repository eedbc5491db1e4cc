"""The bucket, its files for MWAA, and the log groups, on moto."""

import io
import json
import uuid
import zipfile
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import Stubber

from weirline.cdk.handlers import publish

KEY = "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555"
RULE = {
    "ID": "runs/",
    "Status": "Enabled",
    "Filter": {"Prefix": "runs/"},
    "Expiration": {"Days": 30},
}


@pytest.fixture
def wanted(aws):
    name = f"shop-{uuid.uuid4().hex}"
    refusal = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:x",
        "Resource": f"arn:aws:s3:::{name}",
    }
    return {
        "BucketName": name,
        "KeepData": "true",
        "Policy": {"Version": "2012-10-17", "Statement": [refusal]},
        "LifecycleRules": json.dumps([RULE]),
        "Tags": {"team": "data"},
    }


def keys(bucket):
    return [item["Key"] for item in boto3.client("s3").list_objects_v2(Bucket=bucket)["Contents"]]


@pytest.mark.parametrize(("region", "key"), [("us-east-1", {}), ("eu-west-1", {"KmsKey": KEY})])
def test_the_bucket_is_private_versioned_and_encrypted_and_is_taken_up_again(
    succeed, wanted, monkeypatch, region, key
):
    monkeypatch.setenv("AWS_DEFAULT_REGION", region)
    s3, wanted = boto3.client("s3"), wanted | key
    name = succeed("Create", "Bucket", wanted)["PhysicalResourceId"]
    s3.put_object(Bucket=name, Key="landing/a.json", Body=b"{}")
    succeed("Delete", "Bucket", wanted, stack="DELETE_IN_PROGRESS", PhysicalResourceId=name)
    assert succeed("Create", "Bucket", wanted)["PhysicalResourceId"] == wanted["BucketName"]

    assert keys(name) == ["landing/a.json"]
    assert s3.get_bucket_versioning(Bucket=name)["Status"] == "Enabled"
    blocks = s3.get_public_access_block(Bucket=name)["PublicAccessBlockConfiguration"]
    assert list(blocks.values()) == [True] * 4
    (rule,) = s3.get_bucket_encryption(Bucket=name)["ServerSideEncryptionConfiguration"]["Rules"]
    default = rule["ApplyServerSideEncryptionByDefault"]
    assert default["SSEAlgorithm"] == ("aws:kms" if key else "AES256")
    assert default.get("KMSMasterKeyID") == key.get("KmsKey")
    assert json.loads(s3.get_bucket_policy(Bucket=name)["Policy"]) == wanted["Policy"]
    assert s3.get_bucket_lifecycle_configuration(Bucket=name)["Rules"] == [RULE]
    assert s3.get_bucket_tagging(Bucket=name)["TagSet"] == [{"Key": "team", "Value": "data"}]


def test_a_deploy_keeps_what_others_added_to_the_bucket_and_drops_what_it_no_longer_sets(
    succeed, wanted
):
    s3, name = boto3.client("s3"), succeed("Create", "Bucket", wanted)["PhysicalResourceId"]
    (ours,) = wanted["Policy"]["Statement"]
    policy = wanted["Policy"] | {"Statement": [ours, ours | {"Effect": "Allow"}]}
    rule, tag = RULE | {"ID": "theirs", "Filter": {"Prefix": "own/"}}, {"Key": "a", "Value": "b"}
    s3.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
    s3.put_bucket_lifecycle_configuration(
        Bucket=name, LifecycleConfiguration={"Rules": [RULE, rule]}
    )
    s3.put_bucket_tagging(Bucket=name, Tagging={"TagSet": [tag, {"Key": "team", "Value": "data"}]})

    succeed(
        "Update",
        "Bucket",
        wanted | {"Tags": {}, "LifecycleRules": "[]"},
        OldResourceProperties=wanted,
    )
    assert json.loads(s3.get_bucket_policy(Bucket=name)["Policy"]) == policy
    assert s3.get_bucket_lifecycle_configuration(Bucket=name)["Rules"] == [rule]
    assert s3.get_bucket_tagging(Bucket=name)["TagSet"] == [tag]


def test_an_opt_out_deletes_the_bucket_on_a_destroy_and_not_on_a_failed_deploy(succeed, wanted):
    s3, wanted = boto3.client("s3"), wanted | {"KeepData": "false"}
    name = succeed("Create", "Bucket", wanted)["PhysicalResourceId"]
    for key in ("kept", "kept", "deleted"):
        s3.put_object(Bucket=name, Key=key, Body=b"")
    s3.delete_object(Bucket=name, Key="deleted")

    for status in ("ROLLBACK_IN_PROGRESS", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"):
        succeed("Delete", "Bucket", wanted, stack=status, PhysicalResourceId=name)
    succeed("Delete", "Bucket", wanted, stack="DELETE_IN_PROGRESS", PhysicalResourceId="Bucket")
    assert keys(name) == ["kept"]

    for _ in range(2):
        succeed("Delete", "Bucket", wanted, stack="DELETE_IN_PROGRESS", PhysicalResourceId=name)
    assert name not in [each["Name"] for each in s3.list_buckets()["Buckets"]]


def test_a_files_version_follows_its_content_even_back_through_a_rollback(succeed, bucket):
    s3 = boto3.client("s3")

    def deploy(requirements):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("requirements.txt", requirements)
            archive.writestr("startup.sh", "true")
        s3.put_object(Bucket=bucket, Key="asset.zip", Body=packed.getvalue())
        place = {
            "Bucket": bucket,
            "Prefix": "mwaa/",
            "AssetBucket": bucket,
            "AssetKey": "asset.zip",
        }
        return succeed("Update", "ImageFiles", place)["Data"]

    first, second = deploy("a==1"), deploy("a==2")
    assert first["requirements.txt"] != second["requirements.txt"]
    assert first["startup.sh"] == second["startup.sh"]
    assert deploy("a==1") == first
    old = s3.get_object(
        Bucket=bucket, Key="mwaa/requirements.txt", VersionId=first["requirements.txt"]
    )
    assert old["Body"].read() == b"a==1"
    assert "dags/.keep" in keys(bucket)


def test_a_file_is_written_again_until_versioning_has_started(aws, monkeypatch):
    s3, name = boto3.client("s3"), f"shop-{uuid.uuid4().hex}"
    s3.create_bucket(Bucket=name)
    monkeypatch.setattr(publish, "time", SimpleNamespace(sleep=lambda seconds: None))
    with pytest.raises(RuntimeError, match="Switch versioning on"):
        publish._version(name, "startup.sh", b"true")

    publish.time.sleep = lambda seconds: s3.put_bucket_versioning(
        Bucket=name, VersioningConfiguration={"Status": "Enabled"}
    )
    version = publish._version(name, "startup.sh", b"true")
    assert version != "null"
    assert s3.get_object(Bucket=name, Key="startup.sh", VersionId=version)["Body"].read() == b"true"


def test_log_groups_get_an_expiry_whether_or_not_they_were_there(aws, succeed):
    logs, prefix = boto3.client("logs"), uuid.uuid4().hex
    logs.create_log_group(logGroupName=f"{prefix}-old")
    succeed("Create", "LogGroups", {"Names": [f"{prefix}-old", f"{prefix}-new"], "Days": "30"})
    groups = logs.describe_log_groups(logGroupNamePrefix=prefix)["logGroups"]
    assert [group["retentionInDays"] for group in groups] == [30, 30]


def test_an_update_that_mwaa_rolled_back_fails_the_deploy_but_not_its_rollback(send, monkeypatch):
    mwaa = boto3.client("mwaa")
    monkeypatch.setattr(boto3, "client", lambda service: mwaa)
    failed = {"Status": "FAILED", "Error": {"ErrorMessage": "No route."}}
    with Stubber(mwaa) as answers:
        for update in failed, {"Status": "SUCCESS"}:
            answers.add_response("get_environment", {"Environment": {"LastUpdate": update}})
        assert (
            "rolled the update back. No route."
            in send("Update", "AirflowUpdate", {"Name": "a"})["Reason"]
        )
        assert send("Update", "AirflowUpdate", {"Name": "a"})["Status"] == "SUCCESS"
        rollback = send(
            "Update", "AirflowUpdate", {"Name": "a"}, stack="UPDATE_ROLLBACK_IN_PROGRESS"
        )
        assert rollback["Status"] == "SUCCESS"
