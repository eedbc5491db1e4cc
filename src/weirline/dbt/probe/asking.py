"""Start dbt's side of the probe. It is slow to start, and is then asked as often as needed."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from weirline import venvs
from weirline.dbt import profiles_yml
from weirline.dbt.job import END, START
from weirline.warm import calls

# All that a process which must not depend on the caller's shell is given.
BARE = {"PATH": os.defpath, "PYTHONUTF8": "1", "DO_NOT_TRACK": "1"}


@contextmanager
def start(
    venv: Path,
    work: Path,
    env: Mapping[str, str],
    *,
    target: str = "default",
    database: str = "dev",
) -> Iterator[calls.Call]:
    """The functions of `main`, which see only the variables `env` and write only in `work`."""
    # Parsing never connects, so only what a project can read from `target` has to be right.
    login = {"host": "127.0.0.1", "port": 1, "user": "weirline", "password": "unused"}
    output = profiles_yml.output(env, dbname=database, **login)
    variables = {
        **BARE,
        "HOME": str(work),
        "DBT_TARGET": target,
        **dict.fromkeys((START, END), "2000-01-01 00:00:00"),  # every run has an interval
        **env,
        "WEIRLINE_PROBE_OUTPUT": json.dumps(output),
        "PYTHON_DOTENV_DISABLED": "1",  # dbt would read a .env file that no worker has
    }
    with calls.session("weirline.dbt.probe.answers", venv / "bin/python", work, variables) as call:
        yield call


@contextmanager
def in_this_shell(target: str = "default") -> Iterator[calls.Call]:
    """A probe that sees the caller's variables, as dbt would if they ran it."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env["DBT_TARGET"] = target
    with tempfile.TemporaryDirectory() as work, start(venvs.dbt(), Path(work), env) as call:
        yield call
