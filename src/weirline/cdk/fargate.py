"""What `runner=` needs to run dbt on ECS Fargate. It costs nothing while no task runs."""

from aws_cdk import Aws, CfnOutput
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_ecs as ecs
from constructs import Construct

from weirline import deployment
from weirline.cdk.environment import Settings
from weirline.cdk.functions import log_group
from weirline.cdk.iam import UNSCOPED, Grant, arn, role, waive
from weirline.cdk.network import Network

SERVICE = "ecs-tasks.amazonaws.com"
_CONTAINER = "dbt"
_STREAMS = "weirline"


class Fargate(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings, *, network: Network) -> None:
        super().__init__(scope, id)
        name = settings.name
        # Containers take Airflow's role. Another would be another warehouse user, and could not
        # replace the tables that Airflow's owns.
        task_role_arn = (
            f"arn:{Aws.PARTITION}:iam::{Aws.ACCOUNT_ID}:role/{settings.airflow_role_name}"
        )
        cluster = ecs.CfnCluster(self, "Cluster", cluster_name=name)
        waive(
            cluster,
            "ECS4",
            "Tasks are short and Airflow reports on each, so it is not worth its bill.",
        )
        repository = ecr.CfnRepository(self, "Images", repository_name=name, empty_on_delete=True)
        self.image = f"{Aws.ACCOUNT_ID}.dkr.ecr.{Aws.REGION}.{Aws.URL_SUFFIX}/{name}:latest"
        CfnOutput(scope, "ContainerImage", value=self.image)
        logs = log_group(self, "Logs", settings.env.airflow.log_days)
        launcher = role(
            self,
            "LaunchRole",
            trusts=[SERVICE],
            grants=[
                Grant("ecr: GetAuthorizationToken", ["*"], UNSCOPED),
                Grant(
                    "ecr: BatchCheckLayerAvailability BatchGetImage GetDownloadUrlForLayer",
                    [repository.attr_arn],
                ),
                Grant("logs: CreateLogStream PutLogEvents", [logs.log_group_arn]),
            ],
        )
        task = ecs.CfnTaskDefinition
        logging = task.LogConfigurationProperty(
            log_driver="awslogs",
            options={
                "awslogs-group": logs.log_group_name,
                "awslogs-region": Aws.REGION,
                "awslogs-stream-prefix": _STREAMS,
            },
        )
        task(
            self,
            "Task",
            family=name,
            requires_compatibilities=["FARGATE"],
            network_mode="awsvpc",
            cpu="1024",
            memory="4096",
            execution_role_arn=launcher.role_arn,
            task_role_arn=task_role_arn,
            container_definitions=[
                task.ContainerDefinitionProperty(
                    name=_CONTAINER, image=self.image, log_configuration=logging, stop_timeout=60
                )
            ],
        )
        given = "ECS numbers the revisions and names the tasks."
        self.grants = [
            Grant(
                "ecs: RunTask",
                [arn("ecs", f"task-definition/{name}:*")],
                given,
                {"ArnEquals": {"ecs:cluster": cluster.attr_arn}},
            ),
            Grant("ecs: DescribeTasks StopTask TagResource", [arn("ecs", f"task/{name}/*")], given),
            Grant(
                "iam: PassRole",
                [launcher.role_arn, task_role_arn],
                conditions={"StringEquals": {"iam:PassedToService": SERVICE}},
            ),
            Grant("logs: GetLogEvents", [logs.log_group_arn]),
        ]
        self.description = deployment.FargateCluster(
            cluster=name,
            task_definition=name,
            container=_CONTAINER,
            subnets=tuple(network.subnet_ids[:2]),
            security_groups=(network.airflow_group,),
            log_group=logs.log_group_name,
            log_stream_prefix=_STREAMS,
        )
