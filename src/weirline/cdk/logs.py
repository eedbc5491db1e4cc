"""Expiry for the log groups that MWAA and Redshift name for themselves."""

from collections.abc import Sequence

from aws_cdk import CustomResource
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from weirline.cdk.functions import custom
from weirline.cdk.iam import Grant, arn, through


def grants(names: Sequence[str], kms_key: str | None) -> list[Grant]:
    actions = "logs: CreateLogGroup PutRetentionPolicy" + (" AssociateKmsKey" if kms_key else "")
    groups = [arn("logs", f"log-group:{name}:*") for name in names]
    return [
        Grant(actions, groups, "A log group's ARN ends in :*, for its streams."),
        *through(kms_key, "DescribeKey", "logs"),
    ]


def expire(
    scope: Construct, function: lambda_.Function, names: Sequence[str], days: int, key: str | None
) -> CustomResource:
    return custom(scope, "LogGroups", function, Names=list(names), Days=days, KmsKey=key)
