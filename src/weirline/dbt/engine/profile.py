"""The profiles.yml that a job runs with. It never holds a secret."""

import os
import re
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
import yaml
from jinja2.sandbox import SandboxedEnvironment

from weirline.dbt import profiles_yml
from weirline.dbt.engine.logins import Logins
from weirline.dbt.job import PASSWORD, Profile
from weirline.dbt.overlay.folders import ProjectFolder
from weirline.deployment import VARIABLE, Deployment, Warehouse

FALLBACK = "weirline"
_BY_PASSWORD = {"password": f"{{{{ env_var('{PASSWORD}', '') }}}}"}
_DATABASE_KEY = re.compile(r"""database["']?\s*:""")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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
    is_preview = env.get("DBT_TARGET_PATH") == f"{work}/target"
    if not is_preview:  # A preview cannot redirect the SHOW COLUMNS that `datasharing` sends.
        output = for_other_databases(project, {**output, "name": target}, env) | output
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


def for_other_databases(
    project: Path, target: Mapping[str, Any], env: Mapping[str, str]
) -> dict[str, Any]:
    """The setting that a profile needs if a source names another database than the `target`'s.

    Without `datasharing`, dbt-redshift looks for every relation in the database that it is logged
    in to. (`ra3_node` only lifts its refusal.) With it, all of its queries of the catalog become
    SHOW commands, so a project that has no such source does not get it.
    """
    root = ProjectFolder.read(project)
    folders = [root, *root.packages(env)]
    own = str(target.get("dbname") or target.get("database"))
    asked: set[str] = set()

    def var(name: str, default: object = None) -> object:
        asked.add(name)
        given = (value for each in folders for value in reversed(each.vars.get(name, [])))
        return next((value for value in given if value is not None), default)

    context = {"var": var, "env_var": env.get, "target": {**target, "database": own}}
    for written in {each for folder in folders for each in _databases_of_sources(folder)}:
        try:
            database = SandboxedEnvironment().from_string(written).render(context)
        except Exception:  # Only dbt can tell what it is, and the setting suits any database.
            return {"datasharing": True}
        if database.strip().lower() not in (own.lower(), "", "none"):
            return {"datasharing": True}
    # A command's --vars may still name one, and dbt lets a profile read those.
    is_given = " or ".join(f"var({name!r}, none) is not none" for name in sorted(asked))
    return {"datasharing": f"{{{{ ({is_given}) | as_bool }}}}"} if asked else {}


def _databases_of_sources(folder: ProjectFolder) -> Iterator[str]:
    """As they are written. A file that is not valid is left for dbt to explain."""
    for kind in ("model", "seed", "snapshot"):
        for _, text in folder.files(kind, "*.y*ml"):
            if "sources" in text and _DATABASE_KEY.search(text):
                with suppress(yaml.YAMLError, AttributeError, TypeError):
                    for source in yaml.load(text, _LOADER).get("sources"):
                        yield str(source.get("database") or "")


def _has_another_identity(env: Mapping[str, str]) -> bool:
    """Whether the project sets variables by which the driver might not call AWS as the worker."""
    names = {name for name in env if name.startswith("AWS_")} - {"AWS_REGION", "AWS_DEFAULT_REGION"}
    return any(env[name] != os.environ.get(name) for name in names)


def name_in(project: Path) -> str:
    """The project's own name for its profile, which its macros may read."""
    name = ProjectFolder.read(project).settings.get("profile")
    return name if isinstance(name, str) and name and "{" not in name else FALLBACK
