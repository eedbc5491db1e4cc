"""The variables that dbt runs with."""

import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from weirline.dbt import versions
from weirline.dbt.engine import report
from weirline.dbt.job import SECRET, Job

# dbt reads each of its older settings under a second name, which outranks the first.
_SETTINGS = re.compile(
    r"DBT_ENGINE_(TARGET|TARGET_PATH|PROFILE|PROFILES_DIR|PROJECT_DIR|LOG_\w+|QUIET|DEBUG|STATE"
    r"|DEFER|DEFER_STATE|FAVOR_STATE|FULL_REFRESH|STORE_FAILURES|PARTIAL_PARSE|WRITE_JSON|PRINT"
    r"|USE_COLORS|SEND_ANONYMOUS_USAGE_STATS|INDIRECT_SELECTION|EVENT_TIME_\w+|WARN_ERROR"
    r"|FAIL_FAST|EMPTY|SAMPLE)"
)
# A project can read any of the worker's variables, and write it into SQL that history keeps.
_SECRET_NAME = re.compile(
    r"(?i)(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|(API|ACCESS|PRIVATE)_?KEY)(?![A-Z])"
    r"|_(KEY|PASS)$|^AIRFLOW_CONN_"
)
_SHORTEST = 5  # as in Airflow; a shorter text would be found everywhere


def of_job(job: Job, folder: Path, project: Mapping[str, str]) -> dict[str, str]:
    """The task's own win, then the `project`'s [dbt.env], the worker's, and its folder's .env."""
    given = {name: os.environ[name] for name in job.env_names if name in os.environ}
    # A release has no .env, and `weirline dbt` shows what a release would do.
    dotenv = {} if job.writable else _dotenv(folder / ".env")
    env = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    if versions.dbt() >= (1, 12):
        env["DBT_ENGINE_HINTS_ENABLED"] = "false"  # dbt notes its hints in ~/.dbt.
    for layer in (dotenv, os.environ, project, given):
        for name in sorted(layer, key=lambda name: name.startswith("DBT_ENGINE_")):
            env[_SETTINGS.sub(r"DBT_\1", name) if _SETTINGS.fullmatch(name) else name] = layer[name]
    for name, value in env.items():
        may_be_secret = len(value) >= _SHORTEST and value.lower() != "false"
        # What a person runs by hand goes to their terminal alone, where stars would hide data.
        is_guessed = not job.writable and may_be_secret and _SECRET_NAME.search(name)
        if name.startswith(SECRET) or is_guessed:
            report.hide(value)
    # dbt would look for a .env in every folder above the project.
    env["PYTHON_DOTENV_DISABLED"] = "1"
    if versions.dbt() >= (1, 13):
        env["DBT_ENGINE_MANAGE_STATE"] = "false"  # That plugin would skip models by its own rules.
    return env


def _dotenv(file: Path) -> dict[str, str]:
    """dbt 1.11 reads no such file, and does not bring the package that does."""
    if not file.is_file() or not find_spec("dotenv"):
        return {}
    from dotenv import dotenv_values

    found = dotenv_values(file, encoding="utf-8-sig")
    return {name: value for name, value in found.items() if value is not None}
