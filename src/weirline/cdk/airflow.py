"""The MWAA environment. Nothing of the DAGs or the dbt project is among its properties."""

import hashlib
import json
from typing import Any

from aws_cdk import Stack
from aws_cdk import aws_mwaa as mwaa
from constructs import Construct

from weirline.cdk.functions import custom
from weirline.cdk.network import Network
from weirline.cdk.storage import IMAGE_PREFIX, Storage
from weirline import config
from weirline.deployment import Deployment
from weirline.releases import mwaa_files

# airflow.options in weirline.toml goes on top of these.
OPTIONS = {
    "core.dags_are_paused_at_creation": "False",
    # A task group waits on one trigger for each model, and MWAA may allow as few as 60.
    "triggerer.capacity": "1000",
    # A new DAG file would wait 300 s to be noticed, and a changed graph 30 s more to be stored.
    "dag_processor.refresh_interval": "30",
    "core.min_serialized_dag_update_interval": "0",
    "core.lazy_load_plugins": "True",
    # A warm task can end in half a second, and the next would wait out the default's whole second.
    "scheduler.scheduler_idle_sleep_time": "0.5",
    # A task reports all of its models' assets in one call, and 500 take the default of 5 s.
    "workers.execution_api_timeout": "60",
    # Only what the alarms read. MWAA would otherwise keep a dozen metrics for every task.
    "metrics.metrics_allow_list": "scheduler_heartbeat,dagrun.duration.failed",
}
_LOGS = {
    "dag_processing_logs": ("DAGProcessing", "WARNING"),
    # These three hold the output of the startup script and of installing the requirements.
    "scheduler_logs": ("Scheduler", "INFO"),
    "webserver_logs": ("WebServer", "WARNING"),
    "worker_logs": ("Worker", "INFO"),
    "task_logs": ("Task", "INFO"),
}


def log_groups(name: str) -> list[str]:
    return [f"airflow-{name}-{suffix}" for suffix, _ in _LOGS.values()]


class Airflow(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        settings: config.Airflow,
        deployment: Deployment,
        role_arn: str,
        network: Network,
        storage: Storage,
        kms_key: str | None,
    ) -> None:
        super().__init__(scope, id)
        self.deployment_json = deployment.model_dump_json(exclude_none=True, warnings=False)
        # mw1.micro has one of each, and the other classes at least two.
        copies = 1 if settings.size == "mw1.micro" else 2
        properties: dict[str, Any] = {
            "name": deployment.airflow_name,
            "airflow_version": settings.version,
            "environment_class": settings.size,
            "min_workers": settings.min_workers,
            "max_workers": settings.worker_ceiling,
            "schedulers": copies,
            "min_webservers": copies,
            "max_webservers": copies,
            "webserver_access_mode": f"{settings.ui.upper()}_ONLY",
            # An update lets running tasks finish.
            "worker_replacement_strategy": "GRACEFUL",
            "execution_role_arn": role_arn,
            "kms_key": kms_key,
            "source_bucket_arn": storage.arn,
            "dag_s3_path": "dags",
            "airflow_configuration_options": {
                **OPTIONS,
                **settings.options,
                **_secrets_backend(deployment.secrets_prefix),
                "weirline.deployment": self.deployment_json,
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
                    for key, (_, level) in _LOGS.items()
                }
            ),
            **properties,
        )
        self.environment.node.add_dependency(*network.ready)
        for source in settings.ui_networks:
            network.admit("ToUi", group=network.airflow_group, port=443, source=source)

        resolved = json.dumps(Stack.of(self).resolve(properties), sort_keys=True)
        self.confirmed = custom(
            self,
            "AirflowUpdate",
            storage.function,
            Name=self.environment.ref,
            # These change when the environment does, so the check runs after each update.
            Settings=hashlib.sha256(resolved.encode()).hexdigest(),
            Files=[storage.image.get_att_string(file) for file in files.values()],
        )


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
