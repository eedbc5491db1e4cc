"""The bucket, and the function that makes it, fills it and does a deploy's other chores."""

import json
from pathlib import Path

from aws_cdk import Aws, CustomResource, Stack
from aws_cdk import aws_s3_assets as assets
from constructs import Construct

from weirline.cdk import logs
from weirline.cdk.environment import Settings
from weirline.cdk.functions import Functions, asset, custom
from weirline.cdk.iam import Grant, arn, objects, stack_description, through
from weirline.releases import mwaa_files

IMAGE_PREFIX = "mwaa/"
# For each folder, the days that its objects live (None: for ever) and the days that replaced
# versions do. mwaa/ is not here: MWAA names its files by version, and may name an old one.
EXPIRY = {
    "dags/": (None, 30),
    "docs/": (None, 7),
    "landing/": (None, 30),
    "landing/copies/": (None, 2),
    "landing/pending/": (None, 1),
    "locks/": (None, 1),
    "releases/": (None, 30),
    "runs/": (30, 1),
    "staging/": (2, 1),
    "warehouse/": (None, 365),
}


class Storage(Construct):
    def __init__(
        self, scope: Construct, id: str, settings: Settings, *, functions: Functions
    ) -> None:
        super().__init__(scope, id)
        env, self._functions = settings.env, functions
        self.name = f"{settings.name}-{Aws.ACCOUNT_ID}-{Aws.REGION}"
        self.arn = f"arn:{Aws.PARTITION}:s3:::{self.name}"
        image_files = asset(self, "Image", mwaa_files.files(env.airflow))
        grants = self._grants(settings, image_files.bucket.bucket_arn)
        self.function = functions.make("Deploy", grants)
        self.bucket = custom(
            self,
            "Bucket",
            self.function,
            BucketName=self.name,
            KeepData=env.keep_data,
            KmsKey=env.kms_key,
            Policy=self._tls_only(),
            LifecycleRules=json.dumps(_lifecycle(env.history_days)),
            Tags=settings.tags,
        )
        self.image = self._publish("ImageFiles", image_files, Prefix=IMAGE_PREFIX)
        self.log_groups = custom(
            scope,
            "LogGroups",
            self.function,
            Names=logs.names(settings),
            Days=env.airflow.log_days,
            KmsKey=env.kms_key,
        )

    def publish(self, bundle: Path | None) -> None:
        """Make the DAG files and the dbt project live, after all that the stack holds so far."""
        files = (
            assets.Asset(self, "Bundle", path=str(bundle)) if bundle else asset(self, "Bundle", {})
        )
        # It waits for these two by naming them, and cfn-lint objects to that being said twice.
        others = [c for c in Stack.of(self).node.children if c not in (self, self._functions)]
        self._publish("Release", files).node.add_dependency(*others)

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

    def _grants(self, settings: Settings, assets_arn: str) -> list[Grant]:
        warehouse = settings.env.warehouse
        grants = [
            Grant(
                "s3: CreateBucket PutBucketPublicAccessBlock PutBucketVersioning PutBucketPolicy "
                "PutEncryptionConfiguration PutLifecycleConfiguration PutBucketTagging "
                "GetBucketPolicy GetLifecycleConfiguration GetBucketTagging "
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
            stack_description(settings.name),
            *through(settings.env.kms_key, "Decrypt GenerateDataKey", "s3"),
            *logs.grants(settings),
            Grant("airflow: GetEnvironment", [arn("airflow", f"environment/{settings.name}")]),
        ]
        if warehouse.kind == "cluster" and not warehouse.existing:
            why = "It searches by a deleted cluster."
            grants.append(Grant("redshift: DescribeClusterSnapshots", ["*"], why))
        if not settings.env.keep_data:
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


def _lifecycle(history_days: int) -> list[dict[str, object]]:
    # What runs share is written again each month that one uses it, so it outlives them all.
    history = {"history/": (history_days, 1), "history-shared/": (history_days + 32, 1)}
    return [
        {
            "ID": prefix,
            "Status": "Enabled",
            "Filter": {"Prefix": prefix},
            "Expiration": {"Days": days} if days else {"ExpiredObjectDeleteMarker": True},
            "NoncurrentVersionExpiration": {"NoncurrentDays": replaced},
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
        }
        for prefix, (days, replaced) in (EXPIRY | history).items()
    ]
