"""The MWAA environment. Nothing of the DAGs or the dbt project is among its properties."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from aws_cdk import Aws, CfnCondition, CfnOutput, Fn, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_mwaa as mwaa
from constructs import Construct

from weirline import __version__
from weirline.cdk import logs
from weirline.cdk.environment import Settings
from weirline.cdk.fargate import SERVICE, Fargate
from weirline.cdk.functions import custom
from weirline.cdk.grants import mwaa_grants
from weirline.cdk.iam import Grant, role
from weirline.cdk.monitoring import Alerts
from weirline.cdk.network import Network
from weirline.cdk.storage import IMAGE_PREFIX, Storage
from weirline.cdk.warehouse import Warehouse
from weirline.deployment import STACK_OUTPUT, Deployment
from weirline.releases import mwaa_files

# airflow.options in weirline.toml goes on top of these.
OPTIONS = {
    "core.dags_are_paused_at_creation": "False",
    # A task group waits on one trigger for each model, and MWAA may allow as few as 60.
    "triggerer.capacity": "1000",
    # A new DAG file would wait 300 s to be noticed, and a changed graph 30 s more to be stored.
    "dag_processor.refresh_interval": "30",
    "core.min_serialized_dag_update_interval": "0",
    # The plugin starts a worker's warm processes when it boots.
    "core.lazy_load_plugins": "False",
    # A warm task can end in half a second, and the next would wait out the default's whole second.
    "scheduler.scheduler_idle_sleep_time": "0.5",
    # A task reports all of its models' assets in one call, and 500 take the default of 5 s.
    "workers.execution_api_timeout": "60",
    # Only what the alarms read. MWAA would otherwise keep a dozen metrics for every task.
    "metrics.metrics_allow_list": "scheduler_heartbeat,dagrun.duration.failed",
}
# A dbt task takes about 0.6 GB. MWAA's defaults of 5, 10 and 20 leave each 0.4 GB on these.
TASKS_PER_WORKER = {"mw1.small": 3, "mw1.medium": 6, "mw1.large": 13}
_NO_GRACEFUL_UPDATES = ("ca-west-1", "ap-southeast-5")


def airflow_role(
    scope: Construct, id: str, settings: Settings, *, storage: Storage, grants: Sequence[Grant]
) -> iam.Role:
    """A role with what MWAA itself needs, and `grants`."""
    services = ["airflow.amazonaws.com", "airflow-env.amazonaws.com"]
    own = mwaa_grants(name=settings.name, bucket_arn=storage.arn, kms_key=settings.env.kms_key)
    return role(
        scope,
        id,
        name=settings.airflow_role_name,
        trusts=[*services, SERVICE] if settings.env.fargate else services,
        grants=[*own, *grants],
    )


class Airflow(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        settings: Settings,
        *,
        role: iam.Role,
        network: Network,
        storage: Storage,
        warehouse: Warehouse,
        alerts: Alerts,
        fargate: Fargate | None = None,
    ) -> None:
        super().__init__(scope, id)
        wanted = settings.env.airflow
        deployment = Deployment(
            version=__version__,
            env=settings.env_name,
            region=Stack.of(self).region,
            bucket=storage.name,
            airflow_name=settings.name,
            secrets_prefix=settings.secrets_prefix,
            warehouse=warehouse.description,
            alert_topic_arn=alerts.arn,
            fargate=fargate.description if fargate else None,
            kms_key=settings.env.kms_key,
        )
        described = deployment.model_dump_json(exclude_none=True, warnings=False)
        tasks = TASKS_PER_WORKER.get(wanted.size)
        # mw1.micro has one of each, and the other classes at least two.
        copies = 1 if wanted.size == "mw1.micro" else 2
        properties: dict[str, Any] = {
            "name": deployment.airflow_name,
            "airflow_version": wanted.version,
            "environment_class": wanted.size,
            "min_workers": wanted.min_workers,
            "max_workers": wanted.worker_ceiling,
            "schedulers": copies,
            "min_webservers": copies,
            "max_webservers": copies,
            "webserver_access_mode": f"{wanted.ui.upper()}_ONLY",
            "worker_replacement_strategy": self._replacement_strategy(),
            "execution_role_arn": role.role_arn,
            "kms_key": settings.env.kms_key,
            "source_bucket_arn": storage.arn,
            "dag_s3_path": "dags",
            "airflow_configuration_options": {
                **OPTIONS,
                **({"celery.worker_autoscale": f"{tasks},{tasks}"} if tasks else {}),
                **wanted.options,
                **_secrets_backend(deployment.secrets_prefix),
                "weirline.deployment": described,
            },
        }
        files = {
            "requirements": mwaa_files.REQUIREMENTS,
            "plugins": mwaa_files.PLUGINS,
            "startup_script": mwaa_files.STARTUP,
        }
        for kind, file in files.items():
            properties[f"{kind}_s3_path"] = IMAGE_PREFIX + file
            properties[f"{kind}_s3_object_version"] = storage.image.get_att_string(file)

        resource = mwaa.CfnEnvironment
        self.environment = resource(
            self,
            "Environment",
            network_configuration=resource.NetworkConfigurationProperty(
                security_group_ids=[network.airflow_group], subnet_ids=network.subnet_ids[:2]
            ),
            logging_configuration=resource.LoggingConfigurationProperty(
                **{
                    key: resource.ModuleLoggingConfigurationProperty(enabled=True, log_level=level)
                    for key, (_, level) in logs.AIRFLOW.items()
                }
            ),
            **properties,
        )
        self.environment.node.add_dependency(*network.ready, *warehouse.ready)
        for source in wanted.ui_networks:
            network.admit("ToUi", group=network.airflow_group, port=443, source=source)

        resolved = json.dumps(Stack.of(self).resolve(properties), sort_keys=True)
        custom(
            self,
            "AirflowUpdate",
            storage.function,
            Name=self.environment.ref,
            # These change when the environment does, so the check runs after each update.
            Settings=hashlib.sha256(resolved.encode()).hexdigest(),
            Files=[storage.image.get_att_string(file) for file in files.values()],
        )
        CfnOutput(scope, STACK_OUTPUT, value=described)
        CfnOutput(scope, "AirflowUi", value=f"https://{self.environment.attr_webserver_url}")

    def _replacement_strategy(self) -> str:
        """An update lets running tasks finish, in the regions where MWAA offers that."""
        there = (Fn.condition_equals(Aws.REGION, region) for region in _NO_GRACEFUL_UPDATES)
        forced = CfnCondition(self, "NoGracefulUpdates", expression=Fn.condition_or(*there))
        return Token.as_string(Fn.condition_if(forced.logical_id, "FORCED", "GRACEFUL"))


def _secrets_backend(prefix: str) -> dict[str, str]:
    arguments = {
        "variables_prefix": f"{prefix}/variables",
        "connections_prefix": f"{prefix}/connections",
        # Each lookup is a billed call. These skip aws_default, which every AWS hook asks for, and
        # names that no secret can have.
        "connections_lookup_pattern": "^(?!aws_default$)[a-zA-Z0-9/_+=.@-]+$",
        "variables_lookup_pattern": "^[a-zA-Z0-9/_+=.@-]+$",
    }
    module = "airflow.providers.amazon.aws.secrets.secrets_manager"
    return {
        "secrets.backend": f"{module}.SecretsManagerBackend",
        "secrets.backend_kwargs": json.dumps(arguments),
    }
