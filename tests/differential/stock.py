"""Ask stock dbt to run. `stock_dbt.py` is the other end."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "Stock-password-1"


@contextmanager
def started(venv, *flags):
    """The process, in dbt's environment `venv`. The `flags` are for every invocation."""
    script = Path(__file__).with_name("stock_dbt.py")
    command = [venv / "bin/python", "-I", "-W", "ignore", script, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        yield process


def write_profile(database, scratch):
    """The profile `p`, for the user `stock`, who may do all that Airflow's user may."""
    at = database.deployment.warehouse
    database.instance.logins.set_password("stock", PASSWORD)
    database.admin(f'grant "{at.user}" to stock')
    output = {"type": "redshift", "host": at.host, "port": at.port, "dbname": at.database}
    output |= {"user": "stock", "password": PASSWORD, "schema": "dbt"}
    profile = {"p": {"target": "local", "outputs": {"local": output}}}
    (scratch / "profiles.yml").write_text(json.dumps(profile))


def own_certificate(scratch):
    """The stand-in's, alone. Reading the system's as well would be most of what a login costs."""
    first, end, _ = Path(os.environ["SSL_CERT_FILE"]).read_text().partition("END CERTIFICATE-----")
    (path := scratch / "trusted.pem").write_text(f"{first}{end}\n")
    return path


def invoke(process, folder, scratch, argv, env):
    """Whether it went `ok`, the status of its `nodes`, and any `error` that stopped it."""
    argv = [*argv, "--no-write-json", "--log-level", "none", "--log-level-file", "none"]
    for option in ("--profiles-dir", "--target-path", "--log-path"):
        argv += [option, str(scratch)]
    asked = {"folder": str(folder), "env": env, "argv": argv}
    print(json.dumps(asked), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())
