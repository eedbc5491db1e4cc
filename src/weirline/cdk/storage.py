"""The bucket, and the function that makes it and fills it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from aws_cdk import Aws, CustomResource
from aws_cdk import aws_s3_assets as assets
from constructs import Construct

from weirline.cdk.functions import Functions, asset, custom
from weirline.cdk.iam import Grant, arn, objects, through

IMAGE_PREFIX = "mwaa/"
# For each folder, the days that its objects live (None: for ever) and the days that replaced
# versions do. mwaa/ is not here: MWAA names its files by version, and may name an old one.
EXPIRY = {
    "dags/": (None, 30),
    "docs/": (None, 7),
    "landing/": (None, 30),
    "landing/pending/": (None, 1),
    "locks/": (None, 1),
    "releases/": (None, 30),
    "runs/": (30, 1),
    "staging/": (2, 1),
    "warehouse/": (None, 365),
}


class Storage(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        functions: Functions,
        keep_data: bool,
        kms_key: str | None,
        tags: Mapping[str, str],
        image: Mapping[str, bytes],
        bundle: Path | None,
        more_grants: Sequence[Grant],
    ) -> None:
        super().__init__(scope, id)
        self.name = f"{name}-{Aws.ACCOUNT_ID}-{Aws.REGION}"
        self.arn = f"arn:{Aws.PARTITION}:s3:::{self.name}"
        self._bundle = (
            assets.Asset(self, "Bundle", path=str(bundle)) if bundle else asset(self, "Bundle", {})
        )
        image_files = asset(self, "Image", image)
        grants = self._grants(name, keep_data, kms_key, image_files.bucket.bucket_arn)
        self.function = functions.make("Deploy", [*grants, *more_grants])
        self.bucket = custom(
            self,
            "Bucket",
            self.function,
            BucketName=self.name,
            KeepData=keep_data,
            KmsKey=kms_key,
            Policy=self._tls_only(),
            LifecycleRules=json.dumps(_lifecycle()),
            Tags=dict(tags),
        )
        self.image = self._publish("ImageFiles", image_files, Prefix=IMAGE_PREFIX)

    def release(self) -> CustomResource:
        """The DAG files and the dbt project. No other resource reads this one's properties."""
        return self._publish("Release", self._bundle)

    def _publish(self, kind: str, source: assets.Asset, **more: str) -> CustomResource:
        return custom(
            self,
            kind,
            self.function,
            Bucket=self.bucket.ref,
            AssetBucket=source.s3_bucket_name,
            AssetKey=source.s3_object_key,
            **more,
        )

    def _grants(self, stack: str, keep_data: bool, key: str | None, assets_arn: str) -> list[Grant]:
        grants = [
            Grant(
                "s3: CreateBucket PutBucketPublicAccessBlock PutBucketVersioning PutBucketPolicy "
                "PutEncryptionConfiguration PutLifecycleConfiguration PutBucketTagging "
                "ListBucket ListBucketVersions",
                [self.arn],
            ),
            objects(self.arn, "GetObjectVersion PutObject", "mwaa"),
            objects(self.arn, "GetObject PutObject DeleteObject", "dags", "releases"),
            Grant(
                "s3: GetObject",
                [f"{assets_arn}/*"],
                "Assets are named by content, and a rollback reads those of the deploy before.",
            ),
            Grant(
                "cloudformation: DescribeStacks",
                [arn("cloudformation", f"stack/{stack}/*")],
                "A stack's ARN ends in an id that it is given.",
            ),
            *through(key, "Decrypt GenerateDataKey", "s3"),
        ]
        if not keep_data:
            grants += [
                Grant("s3: DeleteBucket", [self.arn]),
                objects(self.arn, "DeleteObject DeleteObjectVersion"),
            ]
        return grants

    def _tls_only(self) -> dict[str, object]:
        refusal = {
            "Effect": "Deny",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": [self.arn, f"{self.arn}/*"],
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
        }
        return {"Version": "2012-10-17", "Statement": [refusal]}


def _lifecycle() -> list[dict[str, object]]:
    return [
        {
            "ID": prefix,
            "Status": "Enabled",
            "Filter": {"Prefix": prefix},
            "Expiration": {"Days": days} if days else {"ExpiredObjectDeleteMarker": True},
            "NoncurrentVersionExpiration": {"NoncurrentDays": replaced},
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
        }
        for prefix, (days, replaced) in EXPIRY.items()
    ]
