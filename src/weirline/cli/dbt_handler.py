"""What a warm process does for `weirline dbt`.

Importing boto3 and the settings' models takes longer than showing a model. Nothing else is kept
here: each command reads weirline.toml and asks for the stack again.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from weirline import config
from weirline.cli import failures
from weirline.cli.target import attach
from weirline.config.fields import TomlTable
from weirline.dbt.by_hand import by_hand, command_of
from weirline.dbt.command import BUILDS
from weirline.local import analyst
from weirline.local.mwaa.components import ACCESS_KEY
from weirline.progress import say
from weirline.project_root import warm_folder
from weirline.quotes import schedule
from weirline.releases.mwaa_files import dbt_requirements
from weirline.warm import aws, messages


def prepare() -> None:
    aws.preload("cloudformation")
    for table in TomlTable.__subclasses__():  # Their validators would be built in each fork.
        table.model_rebuild()


def handle(request: str) -> int:
    try:
        _run(**json.loads(request))
    except Exception as error:
        return failures.report(error)
    return 0


def _run(env: str, schema: str | None, args: Sequence[str]) -> None:
    target = attach(env)
    own_login: Callable[[], Mapping[str, Any]] = dict
    if env == config.LOCAL:
        own_login = partial(analyst.login, target.root, target.deployment.warehouse)
        # Airflow's user owns the models, and on the laptop we can be that user.
        os.environ["AWS_ACCESS_KEY_ID"] = ACCESS_KEY
    elif schema is None and command_of(args).verb in BUILDS:
        say(
            "Warning: you will own any table that this makes in the live schemas, and Airflow "
            "cannot replace it. `--schema NAME` builds in a schema of your own."
        )
    requirements = dbt_requirements(target.config.environment(env).airflow)
    project = target.root / target.config.dbt.project
    variables, quotes = target.config.dbt_variables(env), target.config.quotes
    variables = (schedule.dbt_variables(quotes.schedule) if quotes else {}) | variables
    folder = warm_folder(target.root)
    by_hand(args, project, variables, _echo, schema, requirements, folder, own_login)


def _echo(text: str) -> None:
    """The caller prints this on its standard output, and any other line on its standard error."""
    messages.send("echo", text)
