"""dbt in a task of ECS Fargate."""

from datetime import timedelta
from typing import Any

from weirline.containers.base_runner import ContainerRunner, Ending
from weirline.errors import BadInput

_NEEDED = ("cluster", "task_definition", "container_name", "network_configuration")


class FargateRunner(ContainerRunner):
    """With `fargate = true` in weirline.toml, it needs no arguments."""

    provider = "amazon"
    operator = "aws.operators.ecs.EcsRunTaskOperator"
    fixed = frozenset({"reattach", "wait_for_completion"})

    def __init__(
        self,
        *,
        cpu: int | None = None,
        memory: int | None = None,
        lend_credentials: bool = False,
        **options: Any,
    ) -> None:
        if "containerOverrides" in options.get("overrides", ()):
            raise BadInput("FargateRunner sets containerOverrides itself. Use the task's `env`.")
        super().__init__(lend_credentials=lend_credentials, **options)
        self.size = {name: str(n) for name, n in (("cpu", cpu), ("memory", memory)) if n}

    def launcher(self, variables: dict[str, str]) -> Any:
        arguments = {
            "aws_conn_id": None,
            "region_name": variables.get("AWS_DEFAULT_REGION"),
            "launch_type": "FARGATE",
            "awslogs_fetch_interval": timedelta(seconds=5),
            "waiter_delay": 3,
            **_of_the_stack(),
            **self.options,
        }
        if missing := [name for name in _NEEDED if not arguments.get(name)]:
            raise BadInput(
                "This stack has no Fargate cluster. Set `fargate = true` under [env.NAME] in "
                f"weirline.toml and deploy, or give FargateRunner {', '.join(missing)}."
            )
        environment = [{"name": name, "value": value} for name, value in variables.items()]
        container = {"name": arguments["container_name"], "environment": environment}
        overrides = self.options.get("overrides", {}) | self.size
        arguments["overrides"] = overrides | {"containerOverrides": [container]}
        return self._make(deferrable=False, **arguments)

    def halt(self, launcher: Any) -> None:
        # The operator's own `on_kill` also stops reading the container's log.
        if launcher.arn:
            reason = "The Airflow task was stopped."
            launcher.client.stop_task(cluster=launcher.cluster, task=launcher.arn, reason=reason)

    def ending(self, launcher: Any, error: str) -> Ending:
        if not launcher.arn:
            return None, error
        reply = launcher.client.describe_tasks(cluster=launcher.cluster, tasks=[launcher.arn])
        task = reply["tasks"][0]
        ours = {each["name"]: each for each in task["containers"]}.get(launcher.container_name, {})
        reasons = filter(None, [task.get("stoppedReason"), ours.get("reason")])
        return ours.get("exitCode"), " ".join(reasons) or error


def _of_the_stack() -> dict[str, Any]:
    from weirline.deployment import Deployment

    if (made := Deployment.current().fargate) is None:
        return {}
    network = {"subnets": list(made.subnets), "securityGroups": list(made.security_groups)}
    return {
        "cluster": made.cluster,
        "task_definition": made.task_definition,
        "container_name": made.container,
        "network_configuration": {"awsvpcConfiguration": network},
        "awslogs_group": made.log_group,
        "awslogs_stream_prefix": made.log_stream_prefix,
    }
