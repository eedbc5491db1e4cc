"""A new warehouse of either kind: private, encrypted, TLS only, its password kept by Redshift."""

from aws_cdk import Aws, CfnResource, Fn, RemovalPolicy
from aws_cdk import aws_redshift as redshift
from aws_cdk import aws_redshiftserverless as serverless
from constructs import Construct

from weirline import config
from weirline.cdk.iam import waive

PORT = 5439
ADMIN = "admin"
_LOGS = ["connectionlog", "userlog"]


def creation_id() -> str:
    """A UUID that is new each time the stack is made."""
    return Fn.select(2, Fn.split("/", Aws.STACK_ID))


def identifier(name: str, settings: config.Warehouse, *, pattern: bool = False) -> str:
    """The warehouse's name in Redshift, or a pattern for it in IAM's wildcards.

    CloudFormation always calls a cluster's last snapshot IDENTIFIER-final-snapshot, and cannot
    delete the cluster if that exists. So no two stacks' clusters may share an identifier.
    """
    if settings.existing or settings.kind == "serverless":
        return settings.existing or name
    return f"{name}-{'?' * 8 if pattern else Fn.select(0, Fn.split('-', creation_id()))}"


def log_groups(name: str, settings: config.Warehouse, *, pattern: bool = False) -> list[str]:
    name = identifier(name, settings, pattern=pattern)
    folder = name if settings.kind == "serverless" else f"cluster/{name}"
    return [] if settings.existing else [f"/aws/redshift/{folder}/{log}" for log in _LOGS]


def workgroup(
    scope: Construct,
    *,
    name: str,
    settings: config.Environment,
    subnet_ids: list[str],
    security_group: str,
    copy_role_arn: str,
    final_snapshot: str,
) -> tuple[serverless.CfnNamespace, serverless.CfnWorkgroup]:
    namespace = serverless.CfnNamespace(
        scope,
        "Namespace",
        namespace_name=name,
        db_name=settings.warehouse.database,
        admin_username=ADMIN,
        manage_admin_password=True,
        kms_key_id=settings.kms_key,
        iam_roles=[copy_role_arn],
        default_iam_role_arn=copy_role_arn,
        log_exports=_LOGS,
        final_snapshot_name=final_snapshot if settings.keep_data else None,
    )
    return namespace, serverless.CfnWorkgroup(
        scope,
        "Workgroup",
        workgroup_name=name,
        namespace_name=namespace.ref,
        base_capacity=settings.warehouse.base_rpu,
        # Left to scale by itself, a workgroup does not come back down to 4 RPU.
        max_capacity=settings.warehouse.rpu_ceiling,
        price_performance_target=serverless.CfnWorkgroup.PerformanceTargetProperty(
            status="DISABLED"
        ),
        config_parameters=[
            serverless.CfnWorkgroup.ConfigParameterProperty(
                parameter_key="require_ssl", parameter_value="true"
            )
        ],
        publicly_accessible=False,
        port=PORT,
        subnet_ids=subnet_ids,
        security_group_ids=[security_group],
    )


def cluster(
    scope: Construct,
    *,
    name: str,
    settings: config.Environment,
    subnet_ids: list[str],
    security_group: str,
    copy_role_arn: str,
    snapshot: str,
) -> CfnResource:
    subnets = redshift.CfnClusterSubnetGroup(
        scope, "Subnets", description=name, subnet_ids=subnet_ids
    )
    parameters = redshift.CfnClusterParameterGroup(
        scope,
        "Parameters",
        description=name,
        parameter_group_family="redshift-2.0",
        parameters=[
            redshift.CfnClusterParameterGroup.ParameterProperty(
                parameter_name="require_ssl", parameter_value="true"
            )
        ],
    )
    nodes = settings.cluster_nodes
    made = redshift.CfnCluster(
        scope,
        "Cluster",
        cluster_identifier=identifier(name, settings.warehouse),
        # CloudFormation makes an empty cluster when this is empty.
        snapshot_identifier=snapshot,
        db_name=settings.warehouse.database,
        master_username=ADMIN,
        manage_master_password=True,
        node_type=settings.warehouse.node_type,
        cluster_type="multi-node" if nodes > 1 else "single-node",
        number_of_nodes=nodes if nodes > 1 else None,
        multi_az=settings.multi_az,
        # Redshift allows one or the other.
        availability_zone_relocation=not settings.multi_az,
        encrypted=True,
        kms_key_id=settings.kms_key,
        publicly_accessible=False,
        port=PORT,
        cluster_subnet_group_name=subnets.ref,
        cluster_parameter_group_name=parameters.ref,
        vpc_security_group_ids=[security_group],
        iam_roles=[copy_role_arn],
        allow_version_upgrade=True,
        automated_snapshot_retention_period=7,
        logging_properties=redshift.CfnCluster.LoggingPropertiesProperty(
            log_destination_type="cloudwatch", log_exports=_LOGS
        ),
    )
    made.apply_removal_policy(
        RemovalPolicy.SNAPSHOT if settings.keep_data else RemovalPolicy.DESTROY
    )
    waive(made, "RS4", "The cluster is private, and its security group decides who connects.")
    waive(made, "RS11", "The text of every query would copy the data itself into the logs.")
    return made
