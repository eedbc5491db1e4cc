"""What Airflow's role may do: for DAGs, for each source, and for MWAA itself."""

from collections import defaultdict

from aws_cdk import Aws

from weirline.cdk.environment import Settings
from weirline.cdk.iam import UNSCOPED, Grant, arn, objects, through
from weirline.deployment import HASH_KEY

_WRITTEN = ("runs", "locks", "landing", "staging", "docs", "history", "history-shared")


def task_grants(settings: Settings, *, bucket_arn: str, topic_arn: str) -> list[Grant]:
    """What DAGs do. They cannot change their own code or a release, or delete any version."""
    return [
        objects(bucket_arn, "PutObject", *_WRITTEN),
        objects(bucket_arn, "DeleteObject", "landing/pending", "landing/copies"),
        objects(bucket_arn, "AbortMultipartUpload", "landing", "staging"),
        Grant(
            "secretsmanager: GetSecretValue",
            [arn("secretsmanager", f"secret:{settings.secrets_prefix}/*")],
            "Users name their own Variables and connections.",
        ),
        Grant(
            "secretsmanager: CreateSecret",
            [arn("secretsmanager", f"secret:{settings.secrets_prefix}/{HASH_KEY}-??????")],
        ),
        *through(settings.env.kms_key, "Decrypt GenerateDataKey", "secretsmanager"),
        Grant("sns: Publish", [topic_arn]),
    ]


def secret_grants(settings: Settings, name: str) -> list[Grant]:
    """Reading the one secret of this name."""
    return [
        Grant("secretsmanager: GetSecretValue", [arn("secretsmanager", f"secret:{name}-??????")]),
        *through(settings.env.kms_key, "Decrypt", "secretsmanager"),
    ]


def source_grants(settings: Settings) -> list[Grant]:
    """Listing and reading the files of each `[sources.NAME]`, and no others in their buckets."""
    sources = settings.project.sources_in(settings.env_name).values()
    buckets, files = defaultdict(set), set()
    for source in sources:
        bucket = f"arn:{Aws.PARTITION}:s3:::{source.bucket}"
        buckets[bucket].add(f"{source.prefix}*")
        files.add(f"{bucket}/{source.pattern}")
    grants = [
        Grant("s3: ListBucket", [bucket], conditions={"StringLike": {"s3:prefix": sorted(under)}})
        for bucket, under in buckets.items()
    ]
    if files:
        grants.append(Grant("s3: GetObject", sorted(files), "Others name a source's files."))
    if keys := sorted({source.kms_key for source in sources if source.kms_key}):
        via = sorted({f"s3.{key.split(':')[3]}.amazonaws.com" for key in keys})
        by_s3: dict[str, dict[str, object]] = {"StringEquals": {"kms:ViaService": via}}
        grants.append(Grant("kms: Decrypt", keys, conditions=by_s3))
    return grants


def mwaa_grants(*, name: str, bucket_arn: str, kms_key: str | None) -> list[Grant]:
    """What MWAA itself needs of its execution role. DAGs read the bucket by these too."""
    key_actions = "Decrypt DescribeKey GenerateDataKey GenerateDataKeyWithoutPlaintext Encrypt"
    queue_key = Grant(
        f"kms: {key_actions}",
        [f"arn:{Aws.PARTITION}:kms:*:{Aws.ACCOUNT_ID}:key/*"],
        "Without a customer key, MWAA's queue is encrypted by a key in an account of AWS's.",
        {"StringEquals": {"kms:ViaService": f"sqs.{Aws.REGION}.amazonaws.com"}},
        outside=True,
    )
    return [
        Grant("airflow: PublishMetrics", [arn("airflow", f"environment/{name}")]),
        Grant(
            "s3: GetObject* GetBucket* List*",
            [bucket_arn, f"{bucket_arn}/*"],
            "AWS gives these for MWAA, without saying which calls it makes. They only read.",
        ),
        Grant("s3: GetAccountPublicAccessBlock", ["*"], UNSCOPED),
        Grant("logs: DescribeLogGroups", ["*"], UNSCOPED),
        Grant("cloudwatch: PutMetricData", ["*"], UNSCOPED),
        Grant(
            "logs: CreateLogGroup CreateLogStream PutLogEvents GetLogEvents GetLogRecord "
            "GetLogGroupFields GetQueryResults DescribeLogStreams",
            [arn("logs", f"log-group:airflow-{name}-*")],
            "MWAA writes a group for each component and a stream for each task.",
        ),
        Grant(
            "sqs: SendMessage ReceiveMessage DeleteMessage ChangeMessageVisibility GetQueueUrl "
            "GetQueueAttributes",
            [arn("sqs", "airflow-celery-*", account="*")],
            "MWAA names its queue, in an account of AWS's.",
        ),
        *(through(kms_key, key_actions, "sqs", "s3", "logs") or [queue_key]),
    ]
