"""Point this process at one environment, so that the code below needs only boto3's defaults."""

import os
from dataclasses import dataclass
from pathlib import Path

import boto3
from botocore.exceptions import ClientError

from weirline import config, versions
from weirline.deployment import STACK_OUTPUT, VARIABLE, Deployment
from weirline.errors import BadInput, WeirlineError
from weirline.progress import say


@dataclass(frozen=True)
class Target:
    root: Path
    config: config.Config
    deployment: Deployment


def aim(env: str) -> tuple[Path, config.Config]:
    """Read the project and set the environment's endpoints and region. It need not be deployed."""
    root = config.find_root()
    settings = config.load(root)
    if env == config.LOCAL:
        from weirline.local.state import enter

        enter(root)
    # The CDK prefers AWS_REGION, which boto3 does not read.
    elif region := settings.environment(env).region or os.environ.get("AWS_REGION"):
        os.environ["AWS_DEFAULT_REGION"] = os.environ["AWS_REGION"] = region
    return root, settings


def attach(env: str, *, same_version: bool = False) -> Target:
    """Aim at a deployed environment, and make it `Deployment.current()`.

    One of another version can still be looked at, so that is an error only with `same_version`.
    """
    root, settings = aim(env)
    name = settings.stack_name(env)
    try:
        (stack,) = boto3.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        if error.response["Error"]["Code"] != "ValidationError":
            raise
        raise WeirlineError(f"There is no stack {name}. Run `cdk deploy -c env={env}`.") from None
    found, wanted = stack["StackId"].split(":")[4], settings.environment(env).account
    if wanted and env != config.LOCAL and found != wanted:
        raise WeirlineError(
            f"[env.{env}] is in account {wanted}, but these credentials are for {found}. "
            "Choose others, for example with AWS_PROFILE."
        )
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}
    if STACK_OUTPUT not in outputs:
        raise WeirlineError(f"The stack {name} is {stack['StackStatus']}. Let a deploy finish.")
    os.environ[VARIABLE] = outputs[STACK_OUTPUT]
    deployment = Deployment.current()
    problem = versions.project_problem(root) or versions.deployment_problem(deployment.version, env)
    if problem and same_version:
        raise BadInput(problem)
    if problem:
        say(f"Warning: {problem}")
    return Target(root, settings, deployment)
