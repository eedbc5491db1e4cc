"""The profiles.yml that a job runs with. It never holds a secret."""

import os
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import boto3

from weirline.dbt import profiles_yml
from weirline.dbt.engine import other_databases
from weirline.dbt.engine.logins import Logins
from weirline.dbt.job import PASSWORD, Profile
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.deployment import VARIABLE, Deployment, Warehouse

FALLBACK = "weirline"
_BY_PASSWORD = {"password": f"{{{{ env_var('{PASSWORD}', '') }}}}"}


def install(
    profile: Profile, project: Path, work: Path, env: MutableMapping[str, str]
) -> Logins | None:
    """Point dbt's variables `env` at the profile. Return the job's logins, if they are by IAM."""
    if profile.target:
        env["DBT_TARGET"] = profile.target
    if profile.folder is not None:
        if profile.folder:
            env["DBT_PROFILES_DIR"] = str(project / Path(profile.folder).expanduser())
        return None
    logins, output = None, profiles_yml.output(env)
    if "host" in profile.settings:
        output |= _BY_PASSWORD
    else:
        given = profile.warehouse and Warehouse.model_validate(profile.warehouse)
        logins = Logins(given or Deployment.current().warehouse)
        output |= by_iam(logins.warehouse)
        if _has_another_identity(env):
            output |= {"method": "database", "user": logins.fresh().user, **_BY_PASSWORD}
            env[PASSWORD] = logins.fresh().password
    # A task group's graph is drawn for this name, whichever way the group logs in.
    target = Deployment.current().env if VARIABLE in os.environ else "default"
    name = env.setdefault("DBT_PROFILE", name_in(project))
    target = env.setdefault("DBT_TARGET", target)
    output |= profile.settings
    output = other_databases.settings(project, {**output, "name": target}, env) | output
    profiles_yml.write(work, name, target, output)
    env["DBT_PROFILES_DIR"] = str(work)
    return logins


def by_iam(warehouse: Warehouse) -> dict[str, Any]:
    """The driver then gets new credentials whenever its last have expired."""
    output = warehouse.model_dump(include={"host", "port", "user"})
    output |= {"dbname": warehouse.database, "sslmode": "verify-full", "method": "iam_role"}
    # A project's own AWS_REGION is for its models. The warehouse is in the worker's.
    output["region"] = (boto3.DEFAULT_SESSION or boto3.Session()).region_name
    if warehouse.kind == "serverless":
        return output | {"is_serverless": True, "serverless_work_group": warehouse.identifier}
    return output | {"cluster_id": warehouse.identifier}


def _has_another_identity(env: Mapping[str, str]) -> bool:
    """Whether the project sets variables by which the driver might not call AWS as the worker."""
    names = {name for name in env if name.startswith("AWS_")} - {"AWS_REGION", "AWS_DEFAULT_REGION"}
    return any(env[name] != os.environ.get(name) for name in names)


def name_in(project: Path) -> str:
    """The project's own name for its profile, which its macros may read."""
    name = ProjectFolder.read(project).settings.get("profile")
    return name if isinstance(name, str) and name and "{" not in name else FALLBACK
