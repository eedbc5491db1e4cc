"""Roles and their grants. Every wildcard carries its reason, which cdk-nag reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Acknowledgment, Aws, Stack, Validations
from aws_cdk import aws_iam as iam
from constructs import Construct

UNSCOPED = "These actions take no resource."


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
    trusts: Sequence[str | iam.IPrincipal],
    grants: Sequence[Grant],
    name: str | None = None,
) -> iam.Role:
    """The policy is inline, so whatever waits for the role has waited for its permissions."""
    principals = [iam.ServicePrincipal(each) if isinstance(each, str) else each for each in trusts]
    made = iam.Role(
        scope,
        id,
        role_name=name,
        assumed_by=iam.CompositePrincipal(*principals),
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
        case {"Fn::GetAtt": names}:
            return f"<{'.'.join(names)}>"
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


def stack_description(name: str) -> Grant:
    stack = arn("cloudformation", f"stack/{name}/*")
    return Grant("cloudformation: DescribeStacks", [stack], "A stack's ARN ends in a given id.")
