"""dbt in a pod of a Kubernetes cluster."""

import json
import os
from types import SimpleNamespace
from typing import Any

from weirline.containers.base_runner import GRACE, ContainerRunner, Ending

_NO_TASK = {"dag_id": "none", "task_id": "none", "run_id": "none", "map_index": -1, "try_number": 1}


class KubernetesRunner(ContainerRunner):
    provider = "cncf-kubernetes"
    operator = "operators.pod.KubernetesPodOperator"
    fixed = frozenset({"arguments", "env_vars"})

    def __init__(self, image: str, *, lend_credentials: bool = True, **options: Any) -> None:
        super().__init__(image=image, lend_credentials=lend_credentials, **options)

    def launcher(self, variables: dict[str, str]) -> Any:
        arguments = {
            "termination_grace_period": GRACE,
            "startup_timeout_seconds": 600,  # a cluster may first have to add a node
            "startup_check_interval_seconds": 1,
            "log_pod_spec_on_failure": False,
            **self.options,
            # Without a label of its own, the operator would take up the pod of another job.
            "labels": {**self.options.get("labels", {}), "weirline": os.urandom(8).hex()},
        }
        return self._make(env_vars=variables, deferrable=False, **arguments)

    def context(self, job: str) -> dict[str, Any]:
        """The pod is labelled with its task. Its name stays out of XCom, as on any runner."""
        task = SimpleNamespace(**json.loads(job)["attempt"] or _NO_TASK, xcom_push=lambda **_: None)
        return {"ti": task, "run_id": task.run_id, "dag": None}

    def ending(self, launcher: Any, error: str) -> Ending:
        pod = launcher.remote_pod and launcher.remote_pod.status
        for container in (pod and pod.container_statuses) or ():
            if container.name == launcher.base_container_name and container.state.terminated:
                end = container.state.terminated
                return end.exit_code, " ".join(filter(None, [end.reason, end.message, pod.message]))
        return None, (pod and pod.message) or error
