"""The role with which a pull request's workflow runs `weirline preview`, and nothing else."""

from aws_cdk import Aws, CfnOutput
from aws_cdk import aws_iam as iam
from constructs import Construct

from weirline.cdk.environment import Settings
from weirline.cdk.iam import Grant, objects, role, stack_description, through
from weirline.cdk.storage import Storage
from weirline.cdk.warehouse import Warehouse
from weirline.releases import layout

_ISSUER = "token.actions.githubusercontent.com"
_IN_SESSION = "A statement in a session names no warehouse. The session must be the caller's own."
_OWN_SESSION: dict[str, dict[str, object]] = {
    "StringEquals": {"redshift-data:session-owner-iam-userid": "${aws:userid}"}
}


class PreviewRole(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        settings: Settings,
        *,
        storage: Storage,
        warehouse: Warehouse,
    ) -> None:
        super().__init__(scope, id)
        claims = {
            f"{_ISSUER}:aud": "sts.amazonaws.com",
            f"{_ISSUER}:sub": f"repo:{settings.env.github}:pull_request",
        }
        provider = f"arn:{Aws.PARTITION}:iam::{Aws.ACCOUNT_ID}:oidc-provider/{_ISSUER}"
        made = role(
            self,
            "Role",
            name=f"{settings.name}-{Aws.REGION}-preview",
            trusts=[iam.WebIdentityPrincipal(provider, {"StringEquals": claims})],
            grants=[
                stack_description(settings.name),
                Grant("s3: GetObject", [f"{storage.arn}/{layout.DAGS}{layout.POINTER}"]),
                objects(storage.arn, "GetObject", layout.PREFIX.rstrip("/")),
                *through(settings.env.kms_key, "Decrypt", "s3"),
                Grant("secretsmanager: GetSecretValue", [warehouse.preview_secret_arn]),
                *warehouse.data_api,
                Grant("redshift-data: ExecuteStatement", ["*"], _IN_SESSION, _OWN_SESSION),
            ],
        )
        CfnOutput(scope, "PreviewRoleArn", value=made.role_arn)
