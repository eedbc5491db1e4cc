"""The laptop's cloud answers only calls that are signed with its own random key."""

import boto3
import pytest
import requests
from botocore.exceptions import ClientError

from weirline.local.cloud import Cloud
from weirline.project import init


@pytest.mark.slow
def test_only_the_stacks_own_keys_get_answers(tmp_path, monkeypatch):
    init.init(tmp_path)
    with Cloud(tmp_path) as cloud:
        for name, value in cloud.environment().items():
            monkeypatch.setenv(name, value)
        ours, theirs = boto3.Session(), boto3.Session("laptop", "not-checked")
        ours.client("secretsmanager").create_secret(Name="key", SecretString="hidden")
        s3, key = ours.client("s3"), "a b/é+%2F=~*.txt"
        s3.create_bucket(Bucket="kept")
        s3.put_object(Bucket="kept", Key=key, Body=b"hidden", Metadata={"note": "two  spaces"})
        assert s3.list_objects_v2(Bucket="kept", Prefix=key)["KeyCount"] == 1
        assert ours.client("redshift-serverless").list_snapshots()["snapshots"] == []
        role = ours.client("sts").assume_role(
            RoleArn="arn:aws:iam::000000000000:role/deploy", RoleSessionName="cdk"
        )["Credentials"]
        assumed = boto3.Session(role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"])
        assert assumed.client("s3").get_object(Bucket="kept", Key=key)["Body"].read() == b"hidden"

        for call in (
            lambda: theirs.client("secretsmanager").get_secret_value(SecretId="key"),
            lambda: theirs.client("s3").get_object(Bucket="kept", Key=key),
            lambda: theirs.client("redshift-serverless").get_credentials(workgroupName="any"),
        ):
            with pytest.raises(ClientError, match="not signed with this laptop stack's keys"):
                call()
        assert requests.get(f"{cloud.endpoint}/kept").status_code == 403
        for private in (cloud.disk, cloud.folder / "keys.json"):
            assert private.stat().st_mode & 0o077 == 0
