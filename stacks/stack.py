"""One environment: its parts, and who waits for and may use whom.

It is one flat stack because a bare `cdk deploy` takes only one.
"""

from pathlib import Path

import aws_cdk as cdk
from constructs import Construct

from stacks import airflow, fargate, iam, logs, redshift, warehouse
from stacks.functions import Functions
from stacks.monitoring import Alarms, Alerts
from stacks.network import Network
from stacks.storage import Storage
from weirline.config import Config
from weirline.deployment import STACK_OUTPUT, Deployment
from weirline.releases import mwaa_files


class WeirlineStack(cdk.Stack):
    def __init__(
        self, scope: Construct, *, config: Config, env_name: str, bundle: Path | None
    ) -> None:
        name, settings = config.stack_name(env_name), config.environment(env_name)
        self._zones = settings.network.zones
        super().__init__(
            scope,
            name,
            env=cdk.Environment(account=settings.account, region=settings.region),
            description=f"dbt on MWAA and Redshift: {config.name}, {env_name}",
        )
        key, days, secrets = (
            settings.kms_key,
            settings.airflow.log_days,
            config.secrets_prefix(env_name),
        )
        tags = {"weirline": name, **settings.tags}
        for tag, value in tags.items():
            cdk.Tags.of(self).add(tag, value)
        # The warehouse knows Airflow by this name, which must not change when a snapshot returns.
        role_name = f"{name}-{cdk.Aws.REGION}-airflow"
        log_names = airflow.log_groups(name) + redshift.log_groups(name, settings.warehouse)
        log_patterns = airflow.log_groups(name) + redshift.log_groups(
            name, settings.warehouse, pattern=True
        )

        functions = Functions(self, "Functions", log_days=days)
        network = Network(
            self,
            "Network",
            settings=settings.network,
            zones=settings.zone_count,
            nat_gateways=settings.nat_gateways,
            log_days=days,
        )
        storage = Storage(
            self,
            "Storage",
            name=name,
            functions=functions,
            keep_data=settings.keep_data,
            kms_key=key,
            tags=tags,
            image=mwaa_files.files(settings.airflow),
            bundle=bundle,
            more_grants=[
                *logs.grants(log_patterns, key),
                *warehouse.snapshot_grants(name, settings.warehouse),
                iam.Grant("airflow: GetEnvironment", [iam.arn("airflow", f"environment/{name}")]),
            ],
        )
        log_groups = logs.expire(self, storage.function, log_names, days, key)
        database = warehouse.Warehouse(
            self,
            "Warehouse",
            name=name,
            settings=settings,
            network=network,
            storage=storage,
            functions=functions,
            airflow_role_name=role_name,
        )
        alerts = Alerts(
            self,
            "Alerts",
            settings=settings.alerts,
            functions=functions,
            secrets_prefix=secrets,
            kms_key=key,
        )

        services = ["airflow.amazonaws.com", "airflow-env.amazonaws.com"]
        grants = [
            *iam.mwaa_grants(name=name, bucket_arn=storage.arn, kms_key=key),
            *iam.task_grants(
                bucket_arn=storage.arn, secrets_prefix=secrets, topic_arn=alerts.topic.topic_arn
            ),
            *iam.through(key, "Decrypt", "secretsmanager"),
            database.login,
        ]
        containers = None
        if settings.fargate:
            # Containers take Airflow's role. Another would be another warehouse user, and could not
            # replace the tables that Airflow's owns.
            role_arn = f"arn:{cdk.Aws.PARTITION}:iam::{cdk.Aws.ACCOUNT_ID}:role/{role_name}"
            containers = fargate.Fargate(
                self, "Fargate", name=name, network=network, task_role_arn=role_arn, log_days=days
            )
            services.append(fargate.SERVICE)
            grants += containers.grants
            cdk.CfnOutput(self, "ContainerImage", value=containers.image)
        role = iam.role(self, "AirflowRole", name=role_name, services=services, grants=grants)

        mwaa = airflow.Airflow(
            self,
            "Airflow",
            settings=settings.airflow,
            deployment=Deployment(
                env=env_name,
                region=self.region,
                bucket=storage.name,
                airflow_name=name,
                secrets_prefix=secrets,
                warehouse=database.description,
                alert_topic_arn=alerts.topic.topic_arn,
                fargate=containers.description if containers else None,
            ),
            role_arn=role.role_arn,
            network=network,
            storage=storage,
            kms_key=key,
        )
        alarms = Alarms(
            self,
            "Alarms",
            name=name,
            topic_arn=alerts.topic.topic_arn,
            quotes=config.quotes,
            warehouse=settings.warehouse,
        )

        database.node.add_dependency(log_groups)
        mwaa.environment.node.add_dependency(database.route)
        alarms.node.add_dependency(mwaa.environment)
        # Last of all, so that a deploy that fails anywhere else has not moved the live release.
        parts = [mwaa.confirmed, network, database, alerts, alarms, containers]
        storage.release().node.add_dependency(*filter(None, parts))

        cdk.CfnOutput(self, STACK_OUTPUT, value=mwaa.deployment_json)
        cdk.CfnOutput(self, "AirflowUi", value=f"https://{mwaa.environment.attr_webserver_url}")

    @property
    def availability_zones(self) -> list[str]:
        """The CDK's own would ask AWS for them, or give only two when no account is set."""
        return list(self._zones) or [cdk.Fn.select(index, cdk.Fn.get_azs()) for index in range(3)]
