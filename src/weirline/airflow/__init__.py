"""What DAG files import. Each name is loaded on first use, so that parsing a DAG stays quick."""

from importlib import import_module
from typing import Any

_HOMES = {
    "QUOTES": "quotes",
    "LoadOperator": "loading",
    "source_asset": "assets",
    "DbtBuildOperator": "operators",
    "DbtCleanOperator": "operators",
    "DbtCompileOperator": "operators",
    "DbtDebugOperator": "operators",
    "DbtDepsOperator": "operators",
    "DbtDocsGenerateOperator": "operators",
    "DbtRebuildOperator": "microbatch",
    "DbtRunOperationOperator": "operators",
    "DbtRunOperator": "operators",
    "DbtSeedOperator": "operators",
    "DbtSnapshotOperator": "operators",
    "DbtSourceFreshnessOperator": "operators",
    "DbtTestOperator": "operators",
    "DockerRunner": ".containers.docker_runner",
    "FargateRunner": ".containers.fargate_runner",
    "KubernetesRunner": ".containers.kubernetes_runner",
    "model_asset": "assets",
    "DbtTaskGroup": "task_group.drawing",
    "settings": "published",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
