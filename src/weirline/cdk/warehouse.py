"""The warehouse, new or existing, with its users and grants in place before Airflow starts."""

import json
from collections.abc import Sequence

from aws_cdk import Aws, RemovalPolicy, Token
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct, IDependable

from weirline import deployment
from weirline.cdk import redshift, setup_sql
from weirline.cdk.environment import Settings
from weirline.cdk.functions import Functions, custom
from weirline.cdk.iam import UNSCOPED, Grant, arn, objects, role, through, waive
from weirline.cdk.network import Network
from weirline.cdk.storage import Storage

_OWNER = "redshift-data:statement-owner-iam-userid"
_BY_ID = "An existing workgroup's ARN holds an id, not its name."
# On a cluster, Airflow's hook asks for a password for the connection's login, and then the driver
# logs in as the role instead. No such user exists.
_UNUSED_LOGIN = "weirline_unused"


class Warehouse(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        settings: Settings,
        *,
        network: Network,
        storage: Storage,
        functions: Functions,
        copy_grants: Sequence[Grant] = (),
    ) -> None:
        super().__init__(scope, id)
        name, wanted = settings.name, settings.env.warehouse
        self._name, self._settings, self._storage = name, settings.env, storage
        identifier, sql_name = redshift.identifier(name, wanted), name.replace("-", "_")
        group = wanted.security_group_id or network.security_group("Warehouse", "Redshift")
        connect_user, sql_user = f"{sql_name}_cli", f"{sql_name}_sql"
        # Dashboards hold this password, so nothing about its secret may change, even its words.
        connect = self._login("ReaderLogin", connect_user, "read-only user that `weirline sql`")
        sql = self._login("SqlLogin", sql_user, "reader of raw tables that `weirline sql`")
        admin = wanted.admin_secret_arn or self._managed_secret
        self.preview_secret_arn = self._login(
            "PreviewLogin", f"{sql_name}_preview", "user that `weirline preview`"
        )
        copy_role = None if wanted.existing else self._copy_role(copy_grants)
        final = f"{name}-final-{redshift.creation_id()}"
        choice = custom(
            scope,
            "WarehouseChoice",
            storage.function,
            Kind=wanted.kind,
            Existing=wanted.existing,
            Replace=self.node.try_get_context("replace_warehouse"),
        )
        self.node.add_dependency(storage.log_groups, choice)

        made: list[IDependable] = []
        grants = [
            Grant(
                "secretsmanager: GetSecretValue",
                [connect, sql, self.preview_secret_arn, admin],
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
                settings=settings.env,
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
        user = f"IAMR:{settings.airflow_role_name}"
        self.setup = custom(
            self,
            "WarehouseSetup",
            function,
            Kind=wanted.kind,
            Identifier=identifier,
            Database=wanted.database,
            AdminSecret=wanted.admin_secret_arn,
            AirflowUser=user,
            RolePrefix=sql_name,
            ConnectSecret=connect,
            SqlSecret=sql,
            PreviewSecret=self.preview_secret_arn,
            Schema=settings.project.dbt.schema_name,
            Readers=list(wanted.readers),
            ReadSchemas=list(wanted.read_schemas),
            ReaderSchemas=None if wanted.reader_schemas is None else list(wanted.reader_schemas),
            # As JSON, since CloudFormation turns all but ASCII into question marks.
            DbtSchemas=json.dumps(settings.dbt_schemas),
            SetupSql=json.dumps(setup_sql.statements(settings.root, wanted.setup_sql)),
            Bucket=storage.bucket.ref,
            FinalSnapshot=final if new_workgroup else None,
            # Run again with a new library, or on `cdk deploy -c rerun=ANY_NEW_TEXT`.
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

        port = Token.as_number(self.setup.get_att("Port")) if wanted.existing else redshift.PORT
        route = network.admit("FromAirflow", group=group, port=port, source=network.airflow_group)
        for source in wanted.reader_networks:
            network.admit("FromReaders", group=group, port=port, source=source)

        if wanted.kind == "serverless":
            target = self.setup.get_att_string("Arn")
            self.login = [Grant("redshift-serverless: GetCredentials", [target])]
        else:
            database = arn("redshift", f"dbname:{identifier}/{wanted.database}")
            unused = arn("redshift", f"dbuser:{identifier}/{_UNUSED_LOGIN}")
            self.login = [
                Grant("redshift: GetClusterCredentialsWithIAM", [database]),
                Grant("redshift: GetClusterCredentials", [database, unused]),
            ]
        self.data_api = self._data_api(target, "CancelStatement")
        # Not validated, since the port is a placeholder until the deploy.
        self.description = deployment.Warehouse.model_construct(
            kind=wanted.kind,
            identifier=identifier,
            host=self.setup.get_att_string("Host"),
            port=self.setup.get_att_string("Port"),  # type: ignore[arg-type]
            database=wanted.database,
            user=user,
            reader_secret_arn=sql,
            connect_secret_arn=connect,
            preview_secret_arn=self.preview_secret_arn,
            admin_secret_arn=self.setup.get_att_string("AdminSecret"),
            copy_role_arn=copy_role,
            role_prefix=sql_name,
            connect_user=connect_user,
            sql_user=sql_user,
        )
        self.ready: list[IDependable] = [route, self._connection(settings.secrets_prefix)]

    @property
    def _managed_secret(self) -> str:
        owner = redshift.identifier(self._name, self._settings.warehouse, pattern=True)
        return arn("secretsmanager", f"secret:redshift!{owner}-{redshift.ADMIN}-*")

    def _login(self, id: str, user: str, purpose: str) -> str:
        """Its name is outside the prefix that Airflow's role may read."""
        secret = secretsmanager.Secret(
            self,
            id,
            description=f"The {purpose} queries {self._name} as",
            generate_secret_string=secretsmanager.SecretStringGenerator(
                secret_string_template=json.dumps({"username": user}),
                generate_string_key="password",
                exclude_punctuation=True,
            ),
            removal_policy=RemovalPolicy.DESTROY,
        )
        waive(secret, "SMG4", "The user can change no table of the deployment, which is private.")
        return secret.secret_arn

    def _connection(self, secrets_prefix: str) -> IDependable:
        """For Airflow's stock operators. It logs in by IAM, so it holds no password."""
        place = self.description
        extra: dict[str, object] = {"iam": True, "region": Aws.REGION, "sslmode": "verify-full"}
        if place.kind == "serverless":
            extra |= {"is_serverless": True, "serverless_work_group": place.identifier}
        else:
            extra |= {"cluster_identifier": place.identifier, "group_federation": True}
        fields = {"conn_type": "redshift", "host": place.host, "port": place.port, "extra": extra}
        secret = secretsmanager.CfnSecret(
            self,
            "Connection",
            name=f"{secrets_prefix}/connections/{deployment.CONNECTION}",
            description="Airflow's connection to the warehouse. A deploy writes it.",
            secret_string=json.dumps(fields | {"schema": place.database, "login": _UNUSED_LOGIN}),
        )
        waive(secret, "SMG4", "It holds an address and no password.")
        return secret

    def _copy_role(self, more: Sequence[Grant]) -> str:
        bucket = self._storage.arn
        return role(
            self,
            "CopyRole",
            trusts=["redshift.amazonaws.com", "redshift-serverless.amazonaws.com"],
            grants=[
                objects(bucket, "GetObject", "staging", "landing/copies"),
                Grant("s3: ListBucket GetBucketLocation", [bucket]),
                *through(self._settings.kms_key, "Decrypt", "s3"),
                *more,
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

    def _data_api(self, target: str, *more: str) -> list[Grant]:
        """Running statements on this warehouse, and following those that the caller began."""
        following = " ".join(["redshift-data: DescribeStatement GetStatementResult", *more])
        own: dict[str, dict[str, object]] = {"StringEquals": {_OWNER: "${aws:userid}"}}
        grants = [
            Grant("redshift-data: ExecuteStatement", [target], _BY_ID),
            Grant(following, ["*"], UNSCOPED, own),
        ]
        # The Data API keeps results under the warehouse's key. This name has no region.
        via: dict[str, dict[str, object]] = {
            "StringEquals": {"kms:ViaService": "redshift.amazonaws.com"}
        }
        existing = self._settings.warehouse.existing
        if key := arn("kms", "key/*") if existing else self._settings.kms_key:
            why = "An existing warehouse may be under any key. Only Redshift can use this."
            grants.append(Grant("kms: CreateGrant DescribeKey", [key], why, via))
        return grants

    def _query_grants(self, target: str) -> list[Grant]:
        grants = self._data_api(target)
        if self._settings.warehouse.kind == "serverless":
            grants.append(Grant("redshift-serverless: GetWorkgroup", [target], _BY_ID))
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
        restoring = "Decrypt DescribeKey CreateGrant Encrypt GenerateDataKey"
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
            *through(key, restoring, "redshift", "redshift-serverless"),
        ]
