"""A profiles.yml for a person's editor, or for plain dbt."""

import getpass
import os
import re
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from weirline.config import Config
from weirline.config.fields import Schema
from weirline.dbt import profiles_yml
from weirline.dbt.engine import profile
from weirline.dbt.job import is_own
from weirline.deployment import Deployment
from weirline.errors import BadInput
from weirline.releases import pointer
from weirline.releases.relations import Relations


def make(
    root: Path, config: Config, deployment: Deployment, schema: str | None, password: str | None
) -> dict[str, Any]:
    """It logs in as the caller's IAM identity, or with a `password` as Airflow's user."""
    warehouse, env = deployment.warehouse, deployment.env
    if password:
        login = warehouse.model_dump(include={"host", "port", "user"})
        login |= {"dbname": warehouse.database, "password": password, "sslmode": "disable"}
    else:
        login = profile.by_iam(warehouse)
        login |= {"iam_profile": name} if (name := os.environ.get("AWS_PROFILE")) else {}
    own = _own_schema(schema, config, deployment.bucket)
    output = profiles_yml.output(config.dbt_variables(env), **login, schema=own)
    return {profile.name_in(root / config.dbt.project): {"target": env, "outputs": {env: output}}}


def _own_schema(given: str | None, config: Config, bucket: str) -> str:
    """Plain dbt takes no lock and tests nothing first, so it must not build in a live schema."""
    if given is None:
        given = "dev_" + re.sub(r"[^a-z0-9]+", "_", getpass.getuser().lower())
    try:
        schema: str = TypeAdapter(Schema).validate_python(given)
    except ValidationError:
        raise BadInput(
            f"{given!r:.70} cannot name a schema. Give --schema up to 63 letters, digits and "
            "underscores, starting with a letter."
        ) from None
    relations = Relations.of(bucket, pointer.read(bucket).live)
    live = {table.partition(".")[0] for table in relations.tables} if relations else set()
    for taken in sorted({config.dbt.schema_name, *live}):
        if is_own(taken, schema):
            raise BadInput(
                f"A profile for {schema} could build in {taken}, which the live release uses. "
                "Choose another --schema, such as your own name."
            )
    return schema
