"""Checks that an AWS account and region can take the stack as it is configured."""

import json
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from weirline.config import FILE, Environment
from weirline.errors import BadInput, WeirlineError
from weirline.operate.checks import refuse

BOOTSTRAP_VERSION = 6
# From AWS's guide to Serverless capacity, late in 2025. No API lists these.
FOUR_RPU = (
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "eu-west-1", "eu-north-1"),
    *("ap-south-1", "ap-southeast-1", "ap-southeast-2", "ap-northeast-1"),
)
OVER_512_RPU = ("us-east-1", "us-east-2", "us-west-2", "eu-west-1", "eu-central-1")


def caller() -> tuple[str, str]:
    """The account and the ARN of the credentials in use."""
    brief = Config(connect_timeout=10, retries={"max_attempts": 1})
    try:
        identity = boto3.client("sts", _region() or "us-east-1", config=brief).get_caller_identity()
    except (BotoCoreError, ClientError) as error:
        raise WeirlineError(
            f"{str(error).rstrip('.')}. Log in with `aws sso login` or `aws configure`, "
            "and name the profile in AWS_PROFILE."
        ) from None
    return identity["Account"], identity["Arn"]


def place(settings: Environment, env: str) -> str:
    account, _ = caller()
    if settings.account not in (None, account):
        raise WeirlineError(
            f"[env.{env}] names account {settings.account}, and these credentials are for "
            f"{account}. Set AWS_PROFILE to a profile of that account."
        )
    if not (region := _region()):
        raise WeirlineError(f'No region is set. Add region = "us-east-1" under [env.{env}].')
    return f"Account {account}, region {region}."


def bootstrap(root: Path) -> str:
    try:
        context = json.loads((root / "cdk.json").read_bytes()).get("context", {})
    except (OSError, ValueError, AttributeError) as error:
        raise BadInput(f"cdk.json cannot be read ({error}). `weirline init` writes one.") from None
    qualifier = context.get("@aws-cdk/core:bootstrapQualifier", "hnb659fds")
    fix = f"Run `cdk bootstrap aws://{caller()[0]}/{_region()}`."
    ssm = boto3.client("ssm")
    try:
        stored = ssm.get_parameter(Name=f"/cdk-bootstrap/{qualifier}/version")
    except ssm.exceptions.ParameterNotFound:
        raise WeirlineError(f"The CDK has not been set up in this region. {fix}") from None
    version = int(stored["Parameter"]["Value"])
    if version < BOOTSTRAP_VERSION:
        raise WeirlineError(f"Version {version} is older than {BOOTSTRAP_VERSION}. {fix}")
    return f"Version {version}."


def region_support(settings: Environment) -> str:
    region, warehouse = _region(), settings.warehouse
    problems = []
    if not _offered("mwaa"):
        problems.append(f"MWAA is not offered in {region}. Choose another region in {FILE}.")
    if warehouse.existing:
        wanted = "an existing warehouse"
    elif warehouse.kind == "cluster":
        wanted = warehouse.node_type
        orderable = boto3.client("redshift").get_paginator("describe_orderable_cluster_options")
        types = set(orderable.paginate().search("OrderableClusterOptions[].NodeType"))
        if wanted not in types:
            others = ", ".join(sorted(types))
            problems.append(f"{region} has no {wanted}. Set warehouse.node_type: it has {others}.")
    else:
        wanted = f"Serverless at {warehouse.base_rpu} RPU"
        if not _offered("redshift-serverless"):
            problems.append(f'{region} has no Redshift Serverless. Set warehouse.kind = "cluster".')
        elif warehouse.base_rpu == 4 and region not in FOUR_RPU:
            problems.append(
                f"AWS does not list 4 RPU for {region}. Set warehouse.base_rpu = 8, "
                f"or choose one of {', '.join(FOUR_RPU)}."
            )
        elif warehouse.base_rpu > 512 and region not in OVER_512_RPU:
            problems.append(f"{region} stops at 512 RPU. Lower warehouse.base_rpu.")
    refuse(problems)
    return f"{region} offers MWAA and {wanted}."


def kms_key(arn: str) -> str:
    kms = boto3.client("kms")
    try:
        key = kms.describe_key(KeyId=arn)["KeyMetadata"]
    except kms.exceptions.NotFoundException:
        raise WeirlineError(f"There is no key {arn}. Correct kms_key in {FILE}.") from None
    if key["KeyState"] != "Enabled" or key["KeySpec"] != "SYMMETRIC_DEFAULT":
        raise WeirlineError(
            f"The key is {key['KeySpec']} and {key['KeyState']}. Use an enabled, symmetric one."
        )
    logs = f"logs.{_region()}.amazonaws.com"
    if key["AWSAccountId"] != caller()[0]:
        return f"Enabled and symmetric. Only its own account can check that it admits {logs}."
    if logs not in kms.get_key_policy(KeyId=arn, PolicyName="default")["Policy"]:
        raise WeirlineError(f"MWAA's logs cannot use the key. Admit {logs} in the key's policy.")
    return "Enabled, symmetric, and its policy names CloudWatch Logs."


def _region() -> str:
    return boto3.Session().region_name


def _offered(service: str) -> bool:
    session = boto3.Session()
    return any(
        session.region_name in session.get_available_regions(service, partition)
        for partition in session.get_available_partitions()
    )
