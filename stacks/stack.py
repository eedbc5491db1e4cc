"""One environment: its parts, and who may use what. weirline.toml sizes them.

It is one flat stack because a bare `cdk deploy` takes only one. Keep the ids in quotes as they
are: under a new id, CloudFormation deletes a resource and makes an empty one.
"""

from pathlib import Path

from constructs import Construct

from weirline.cdk.airflow import Airflow, airflow_role
from weirline.cdk.environment import EnvironmentStack, Settings
from weirline.cdk.fargate import Fargate
from weirline.cdk.functions import Functions
from weirline.cdk.grants import secret_grants, source_grants, task_grants
from weirline.cdk.iam import Grant
from weirline.cdk.monitoring import Alarms, Alerts
from weirline.cdk.network import Network
from weirline.cdk.preview import PreviewRole
from weirline.cdk.storage import Storage
from weirline.cdk.warehouse import Warehouse


class WeirlineStack(EnvironmentStack):
    def __init__(self, scope: Construct, settings: Settings, bundle: Path | None) -> None:
        super().__init__(scope, settings)

        # Your own resources go here, with what DAGs, and Redshift's COPY and UNLOAD, may do.
        dag_grants: list[Grant] = []
        copy_grants: list[Grant] = []
        # from aws_cdk import aws_s3
        # exports = aws_s3.Bucket(self, "Exports", enforce_ssl=True)
        # dag_grants.append(Grant("s3: GetObject PutObject", [exports.arn_for_objects("*")]))
        # copy_grants.append(Grant("s3: PutObject", [exports.arn_for_objects("unloads/*")]))

        # VPC and S3
        network = Network(self, "Network", settings)
        functions = Functions(self, "Functions", settings)
        storage = Storage(self, "Storage", settings, functions=functions)

        # Redshift
        warehouse = Warehouse(
            self,
            "Warehouse",
            settings,
            network=network,
            storage=storage,
            functions=functions,
            copy_grants=copy_grants,
        )

        # Alerts, by email and through lambda/slack.py
        alerts = Alerts(self, "Alerts", settings)
        if settings.env.alerts.slack:
            webhook = f"{settings.secrets_prefix}/variables/SLACK_WEBHOOK"
            slack = functions.make(
                "Slack",
                secret_grants(settings, webhook),
                scope=alerts,
                folder=settings.root / "lambda",
                handler="slack.handle",
                environment={"WEBHOOK_SECRET": webhook},
            )
            alerts.subscribe(slack)

        # IAM: the one role that DAGs run as, on MWAA's workers and in containers
        dag_grants += task_grants(settings, bucket_arn=storage.arn, topic_arn=alerts.arn)
        dag_grants += source_grants(settings) + warehouse.login
        fargate = None
        if settings.env.fargate:
            fargate = Fargate(self, "Fargate", settings, network=network)
            dag_grants += fargate.grants
        role = airflow_role(self, "AirflowRole", settings, storage=storage, grants=dag_grants)

        # MWAA
        airflow = Airflow(
            self,
            "Airflow",
            settings,
            role=role,
            network=network,
            storage=storage,
            warehouse=warehouse,
            alerts=alerts,
            fargate=fargate,
        )
        Alarms(self, "Alarms", settings, alerts=alerts).node.add_dependency(airflow.environment)

        if settings.env.github:
            PreviewRole(self, "Preview", settings, storage=storage, warehouse=warehouse)

        # Keep this last: the DAGs and the dbt project go live only when all above has worked.
        storage.publish(bundle)
