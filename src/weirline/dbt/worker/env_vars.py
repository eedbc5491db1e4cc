"""The variables that dbt runs with."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from dbt.cli.params import KNOWN_ENV_VARS
from dotenv import dotenv_values

from weirline.dbt.job import SECRET, Job
from weirline.dbt.worker import report
from weirline.dbt.worker.patches import settings

_OLD_NAMES = {each.name: each.old_name for each in KNOWN_ENV_VARS if each.old_name}
# A project can read any of the worker's variables, and write it into SQL that history keeps.
_SECRET_NAME = re.compile(r"(?i)(PASSWORD|SECRET|TOKEN|_KEY)$|^AIRFLOW_CONN_")


def install(job: Job, folder: Path, project: Mapping[str, str]) -> None:
    """The task's own win, then the `project`'s [dbt.env], the worker's, and its folder's .env."""
    variables: dict[str, str] = {}
    given = {name: os.environ[name] for name in job.env_names if name in os.environ}
    # A release has no .env, and `weirline dbt` shows what a release would do.
    dotenv = {} if job.writable else dotenv_values(folder / ".env", encoding="utf-8-sig")
    for layer in (dotenv, os.environ, project, given):
        # dbt prefers DBT_ENGINE_X to DBT_X, and then gives the value both names.
        for name in sorted(layer, key=_OLD_NAMES.__contains__):
            if (value := layer[name]) is not None:
                variables[_OLD_NAMES.get(name, name)] = value
    # The project's AWS_REGION is for its models. The bucket and the login are the worker's.
    for_dbt = {name: variables.pop(name) for name in list(variables) if name.startswith("AWS_")}
    for name in _OLD_NAMES:
        os.environ.pop(name, None)
    os.environ.update(variables, DBT_USE_COLORS="false")
    os.environ.setdefault("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    os.environ.setdefault("DBT_ENGINE_HINTS_ENABLED", "false")  # they are noted in ~/.dbt
    wanted = job.artifacts is not None or job.command.verb == "docs generate"
    os.environ["DBT_WRITE_JSON"] = str(wanted)
    settings.use_variables(for_dbt)
    for name, value in (variables | for_dbt).items():
        if name.startswith(SECRET) or (_SECRET_NAME.search(name) and len(value) >= 8):
            report.hide(value)
