"""Roles, and what Airflow may do. Every wildcard carries its reason, which cdk-nag reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Acknowledgment, Aws, Stack, Validations
from aws_cdk import aws_iam as iam
from constructs import Construct

UNSCOPED = "These actions take no resource."
_AIRFLOW_WRITES = ("runs", "locks", "landing", "staging", "docs")


@dataclass(frozen=True)
class Grant:
    actions: str  # as in "s3: GetObject PutObject"
    resources: Sequence[str]
    wildcard: str = ""  # why an action or a resource needs one
    conditions: dict[str, dict[str, object]] | None = None
    outside: bool = False  # on everything but the resources

    @property
    def action_list(self) -> list[str]:
        service, *names = self.actions.split()
        return [service + name for name in names]

    def statement(self) -> iam.PolicyStatement:
        return iam.PolicyStatement(
            actions=self.action_list,
            resources=None if self.outside else self.resources,
            not_resources=self.resources if self.outside else None,
            conditions=self.conditions,
        )


def arn(service: str, resource: str, account: str = Aws.ACCOUNT_ID) -> str:
    return f"arn:{Aws.PARTITION}:{service}:{Aws.REGION}:{account}:{resource}"


def waive(resource: Construct, rule: str, reason: str) -> None:
    Validations.of(resource).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def role(
    scope: Construct,
    id: str,
    *,
    services: Sequence[str],
    grants: Sequence[Grant],
    name: str | None = None,
) -> iam.Role:
    """The policy is inline, so whatever waits for the role has waited for its permissions."""
    made = iam.Role(
        scope,
        id,
        role_name=name,
        assumed_by=iam.CompositePrincipal(*(iam.ServicePrincipal(each) for each in services)),
        inline_policies={"Grants": iam.PolicyDocument(statements=[g.statement() for g in grants])},
    )
    for grant in grants:
        findings = [f"Action::{action}" for action in grant.action_list]
        for resource in grant.resources:
            findings.append(f"Resource::{_as_nag_names(Stack.of(scope).resolve(resource))}")
        for finding in findings:
            if grant.wildcard and "*" in finding:
                waive(made, f"IAM5[{finding}]", grant.wildcard)
    return made


def _as_nag_names(value: object) -> str:
    match value:
        case {"Fn::Join": [_, parts]}:
            return "".join(map(_as_nag_names, parts))
        case {"Fn::Sub": str(text)}:
            return text.replace("${", "<").replace("}", ">")
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)


def through(key: str | None, actions: str, *services: str) -> list[Grant]:
    """The use of a customer key, if there is one, by way of these services alone."""
    via = [f"{service}.{Aws.REGION}.amazonaws.com" for service in services]
    conditions: dict[str, dict[str, object]] = {"StringEquals": {"kms:ViaService": via}}
    return [Grant(f"kms: {actions}", [key], conditions=conditions)] if key else []


def objects(bucket_arn: str, actions: str, *folders: str) -> Grant:
    resources = [f"{bucket_arn}/{folder}/*" for folder in folders] or [f"{bucket_arn}/*"]
    return Grant(f"s3: {actions}", resources, "Objects are named as they are written.")


def task_grants(*, bucket_arn: str, secrets_prefix: str, topic_arn: str) -> list[Grant]:
    """What DAGs do. They cannot change their own code, a release or a landed response."""
    return [
        objects(bucket_arn, "PutObject", *_AIRFLOW_WRITES),
        objects(bucket_arn, "DeleteObject", "landing/pending"),
        Grant(
            "secretsmanager: GetSecretValue",
            [arn("secretsmanager", f"secret:{secrets_prefix}/*")],
            "Users name their own Variables and connections.",
        ),
        Grant("sns: Publish", [topic_arn]),
    ]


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
