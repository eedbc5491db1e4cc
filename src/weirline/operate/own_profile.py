"""A profiles.yml for a person's editor, or for plain dbt."""

import getpass
import os
import re
from pathlib import Path
from typing import Any

from weirline.config import Config
from weirline.dbt import own_schema, profiles_yml
from weirline.dbt.engine import other_databases, profile
from weirline.deployment import Deployment
from weirline.releases import pointer
from weirline.releases.relations import Relations


def make(
    root: Path,
    config: Config,
    deployment: Deployment,
    schema: str | None,
    login: dict[str, Any] | None,
) -> dict[str, Any]:
    """With no `login`, it logs in as the caller's IAM identity."""
    if login is None:
        login = profile.by_iam(deployment.warehouse)
        login |= {"iam_profile": name} if (name := os.environ.get("AWS_PROFILE")) else {}
    if schema is None:
        schema = "dev_" + re.sub(r"[^a-z0-9]+", "_", getpass.getuser().lower())
    env, own = deployment.env, own_schema.checked(schema)
    own_schema.refuse_live(own, {config.dbt.schema_name, *_live_schemas(deployment.bucket)})
    output = profiles_yml.output(config.dbt_variables(env), **login, schema=own)
    output |= other_databases.settings(
        root / config.dbt.project, {**output, "name": env}, config.dbt_variables(env)
    )
    return {profile.name_in(root / config.dbt.project): {"target": env, "outputs": {env: output}}}


def _live_schemas(bucket: str) -> set[str]:
    relations = Relations.of(bucket, pointer.read(bucket).live)
    return {table.partition(".")[0] for table in relations.tables} if relations else set()
