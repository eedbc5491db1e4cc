"""The warehouse, new or existing, with its users and grants in place before Airflow starts."""

import json

from aws_cdk import RemovalPolicy, Token
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct, IDependable

from weirline.cdk import redshift
from weirline.cdk.functions import Functions, custom
from weirline.cdk.iam import UNSCOPED, Grant, arn, objects, role, through, waive
from weirline.cdk.network import Network
from weirline.cdk.storage import Storage
from weirline import config, deployment


def snapshot_grants(name: str, settings: config.Warehouse) -> list[Grant]:
    """What finding a cluster's last snapshot takes. That comes before the cluster is made."""
    if settings.kind != "cluster" or settings.existing:
        return []
    return [Grant("redshift: DescribeClusterSnapshots", ["*"], "It searches by a deleted cluster.")]


class Warehouse(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        settings: config.Environment,
        network: Network,
        storage: Storage,
        functions: Functions,
        airflow_role_name: str,
    ) -> None:
        super().__init__(scope, id)
        self._name, self._settings, self._storage = name, settings, storage
        wanted = settings.warehouse
        identifier, sql_name = redshift.identifier(name, wanted), name.replace("-", "_")
        group = wanted.security_group_id or network.security_group("Warehouse", "Redshift")
        reader = self._reader_secret(f"{sql_name}_cli")
        copy_role = None if wanted.existing else self._copy_role()
        final = f"{name}-final-{redshift.creation_id()}"

        made: list[IDependable] = []
        grants = [
            Grant(
                "secretsmanager: GetSecretValue",
                [reader, wanted.admin_secret_arn or self._managed_secret],
                "Redshift names its admin's secret.",
            )
        ]
        if wanted.kind == "cluster":
            target = arn("redshift", f"cluster:{identifier}")
            grants.append(Grant("redshift: DescribeClusters", [target]))
            if copy_role:
                made.append(self._cluster(network, group, copy_role))
        elif copy_role:
            namespace, workgroup = redshift.workgroup(
                self,
                name=name,
                settings=settings,
                subnet_ids=network.subnet_ids,
                security_group=group,
                copy_role_arn=copy_role,
                final_snapshot=final,
            )
            target = workgroup.attr_workgroup_workgroup_arn
            grants += self._serverless_grants(namespace.attr_namespace_namespace_arn, target)
        else:
            target = arn("redshift-serverless", "workgroup/*")
        function = functions.make("Warehouse", [*grants, *self._query_grants(target)])

        new_workgroup = wanted.kind == "serverless" and not wanted.existing
        user = f"IAMR:{airflow_role_name}"
        self.setup = custom(
            self,
            "WarehouseSetup",
            function,
            Kind=wanted.kind,
            Identifier=identifier,
            Database=wanted.database,
            AdminSecret=wanted.admin_secret_arn,
            AirflowUser=user,
            ReaderRole=f"{sql_name}_reader",
            ReaderSecret=reader,
            Readers=list(wanted.readers),
            Bucket=storage.bucket.ref,
            FinalSnapshot=final if new_workgroup else None,
            # Run again when the grants are edited, or on `cdk deploy -c rerun=ANY_NEW_TEXT`.
            Code=functions.code.asset_hash,
            Rerun=self.node.try_get_context("rerun"),
        )
        self.setup.node.add_dependency(*made)
        if new_workgroup:
            custom(
                self,
                "UsageLimit",
                function,
                # Read from the set-up, so that this waits for a restore to end.
                WorkgroupArn=self.setup.get_att_string("Arn"),
                RpuHours=wanted.monthly_rpu_hours,
                BreachAction="deactivate" if wanted.over_limit == "stop" else "emit-metric",
            )

        self.port = self.setup.get_att_string("Port")
        port = Token.as_number(self.setup.get_att("Port")) if wanted.existing else redshift.PORT
        self.route = network.admit(
            "FromAirflow", group=group, port=port, source=network.airflow_group
        )
        for source in wanted.reader_networks:
            network.admit("FromReaders", group=group, port=port, source=source)

        self.login = (
            Grant("redshift-serverless: GetCredentials", [self.setup.get_att_string("Arn")])
            if wanted.kind == "serverless"
            else Grant(
                "redshift: GetClusterCredentialsWithIAM",
                [arn("redshift", f"dbname:{identifier}/{wanted.database}")],
            )
        )
        # Not validated, since the port is a placeholder until the deploy.
        self.description = deployment.Warehouse.model_construct(
            kind=wanted.kind,
            identifier=identifier,
            host=self.setup.get_att_string("Host"),
            port=self.port,  # type: ignore[arg-type]
            database=wanted.database,
            user=user,
            reader_secret_arn=reader,
            copy_role_arn=copy_role,
        )

    @property
    def _managed_secret(self) -> str:
        owner = redshift.identifier(self._name, self._settings.warehouse, pattern=True)
        return arn("secretsmanager", f"secret:redshift!{owner}-{redshift.ADMIN}-*")

    def _reader_secret(self, user: str) -> str:
        secret = secretsmanager.Secret(
            self,
            "ReaderLogin",
            description=f"The read-only user that `weirline sql` queries {self._name} as",
            generate_secret_string=secretsmanager.SecretStringGenerator(
                secret_string_template=json.dumps({"username": user}),
                generate_string_key="password",
                exclude_punctuation=True,
            ),
            removal_policy=RemovalPolicy.DESTROY,
        )
        waive(
            secret, "SMG4", "The user can only read, and only the Data API is given its password."
        )
        return secret.secret_arn

    def _copy_role(self) -> str:
        bucket = self._storage.arn
        return role(
            self,
            "CopyRole",
            services=["redshift.amazonaws.com", "redshift-serverless.amazonaws.com"],
            grants=[
                objects(bucket, "GetObject", "staging"),
                Grant("s3: ListBucket GetBucketLocation", [bucket]),
                *through(self._settings.kms_key, "Decrypt", "s3"),
            ],
        ).role_arn

    def _cluster(self, network: Network, group: str, copy_role: str) -> IDependable:
        last = custom(self, "LastSnapshot", self._storage.function, Cluster=self._name)
        return redshift.cluster(
            self,
            name=self._name,
            settings=self._settings,
            subnet_ids=network.subnet_ids,
            security_group=group,
            copy_role_arn=copy_role,
            snapshot=last.get_att_string("Snapshot"),
        )

    def _query_grants(self, target: str) -> list[Grant]:
        by_id = "An existing workgroup's ARN holds an id, not its name."
        grants = [
            Grant("redshift-data: ExecuteStatement BatchExecuteStatement", [target], by_id),
            Grant("redshift-data: DescribeStatement GetStatementResult", ["*"], UNSCOPED),
        ]
        if self._settings.warehouse.kind == "serverless":
            grants.append(Grant("redshift-serverless: GetWorkgroup", [target], by_id))
        if secret := self._settings.warehouse.admin_secret_arn:
            grants.append(
                Grant(
                    "kms: Decrypt",
                    [arn("kms", "key/*")],
                    "The admin's secret may be under any key. The condition names the secret.",
                    {"StringEquals": {"kms:EncryptionContext:SecretARN": secret}},
                )
            )
        return grants

    def _serverless_grants(self, namespace: str, workgroup: str) -> list[Grant]:
        """For the usage limit, and for a restore, which also renews the admin's secret."""
        snapshots = arn("redshift-serverless", "snapshot/*")
        by_id = "A snapshot's ARN holds an id, not its name."
        key = self._settings.kms_key
        return [
            Grant("redshift-serverless: GetNamespace", [namespace]),
            Grant("redshift-serverless: GetSnapshot", [snapshots], by_id),
            Grant(
                "redshift-serverless: RestoreFromSnapshot", [snapshots, namespace, workgroup], by_id
            ),
            Grant(
                "secretsmanager: CreateSecret DescribeSecret UpdateSecret RotateSecret TagResource "
                "DeleteSecret",
                [self._managed_secret],
            ),
            Grant("secretsmanager: GetRandomPassword", ["*"], UNSCOPED),
            Grant(
                "redshift-serverless: CreateUsageLimit UpdateUsageLimit DeleteUsageLimit",
                ["*"],
                UNSCOPED,
            ),
            objects(self._storage.arn, "GetObject PutObject", "warehouse"),
            Grant("s3: ListBucket", [self._storage.arn]),
            *through(key, "Decrypt GenerateDataKey", "s3"),
            *through(key, "Decrypt DescribeKey CreateGrant", "redshift", "redshift-serverless"),
        ]
