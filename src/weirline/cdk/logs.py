"""The log groups that MWAA and Redshift name for themselves, which are given an expiry."""

from weirline.cdk import redshift
from weirline.cdk.environment import Settings
from weirline.cdk.iam import Grant, arn, through

# MWAA's property for each of its logs, with the end of the group's name and its level.
AIRFLOW = {
    "dag_processing_logs": ("DAGProcessing", "WARNING"),
    # These three hold the output of the startup script and of installing the requirements.
    "scheduler_logs": ("Scheduler", "INFO"),
    "webserver_logs": ("WebServer", "WARNING"),
    "worker_logs": ("Worker", "INFO"),
    "task_logs": ("Task", "INFO"),
}


def names(settings: Settings, *, pattern: bool = False) -> list[str]:
    return [
        *(f"airflow-{settings.name}-{suffix}" for suffix, _ in AIRFLOW.values()),
        *redshift.log_groups(settings.name, settings.env.warehouse, pattern=pattern),
    ]


def grants(settings: Settings) -> list[Grant]:
    key = settings.env.kms_key
    actions = "logs: CreateLogGroup PutRetentionPolicy" + (" AssociateKmsKey" if key else "")
    groups = [arn("logs", f"log-group:{name}:*") for name in names(settings, pattern=True)]
    return [
        Grant(actions, groups, "A log group's ARN ends in :*, for its streams."),
        *through(key, "DescribeKey", "logs"),
    ]
