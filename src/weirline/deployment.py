"""What a deploy made, as the stack tells it to Airflow and to the command line."""

import os
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from weirline.errors import WeirlineError

# MWAA turns the configuration option `weirline.deployment` into this variable.
VARIABLE = "AIRFLOW__WEIRLINE__DEPLOYMENT"
STACK_OUTPUT = "Deployment"
# The settings of `[dbt]` travel with a release as these variables, and roll back with it.
SCHEMA_VARIABLE, THREADS_VARIABLE = "WEIRLINE_DBT_SCHEMA", "WEIRLINE_DBT_THREADS"
KEEP_VERSIONS_VARIABLE, KEEP_DAYS_VARIABLE = "WEIRLINE_KEEP_VERSIONS", "WEIRLINE_KEEP_DAYS"
# The Airflow connection that the stack makes to its warehouse.
CONNECTION = "weirline"
HASH_KEY = "hash-key"  # the secret beneath the prefix, by which personal data is hashed


class Warehouse(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Literal["serverless", "cluster"]
    identifier: str  # the workgroup's name, or the cluster's identifier
    host: str
    port: int
    database: str
    user: str  # who Airflow logs in as
    reader_secret_arn: str | None = None  # who `weirline sql` logs in as
    preview_secret_arn: str | None = None  # who `weirline preview` logs in as
    connect_secret_arn: str | None = None  # the login that `weirline connect` prints
    admin_secret_arn: str | None = None  # Airflow's role can read none of the four
    copy_role_arn: str | None = None
    # The names that dbt and the loader need, to share what they make as warehouse/sharing.py says.
    role_prefix: str | None = None
    connect_user: str | None = None
    sql_user: str | None = None


class FargateCluster(BaseModel):
    model_config = ConfigDict(frozen=True)

    cluster: str
    task_definition: str  # the family, so that a new revision needs no MWAA update
    container: str
    subnets: tuple[str, ...]
    security_groups: tuple[str, ...]
    log_group: str
    log_stream_prefix: str  # a task's stream is <prefix>/<container>/<task id>


class Deployment(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: str = "0.1.0"  # of the library that deployed it; the first one did not say
    env: str
    region: str
    bucket: str
    airflow_name: str
    secrets_prefix: str  # Variables are at <prefix>/variables/NAME, connections likewise
    warehouse: Warehouse
    alert_topic_arn: str | None = None
    fargate: FargateCluster | None = None
    kms_key: str | None = None

    @classmethod
    def current(cls) -> Self:
        """The deployment that this process runs in, or that the command line has attached to."""
        if VARIABLE not in os.environ:
            raise WeirlineError(
                f"This Airflow was not deployed by weirline: {VARIABLE} is not set. "
                "Deploy with `cdk deploy` or `weirline up`."
            )
        return cls.model_validate_json(os.environ[VARIABLE])
