"""Boot one component as MWAA boots a container: a fresh disk, the startup script, the options."""

import json
import os
import subprocess
from pathlib import Path

from weirline.errors import WeirlineError
from weirline.local import processes, state, unprivileged
from weirline.local.mwaa import mirror
from weirline.local.mwaa.boot_files import Image

STARTUP_SECONDS = 295

# What MWAA's image sets, which the environment's own options may override.
MWAA_DEFAULTS = {
    "core.execute_tasks_new_python_interpreter": "True",
    "core.sensitive_var_conn_names": "proxy,proxies",
    "scheduler.schedule_after_task_execution": "False",
    "secrets.backend_kwargs": '{"connections_lookup_pattern": "^(?!aws_default$).*$"}',
    "workers.secrets_backend_kwargs": '{"connections_lookup_pattern": "^(?!aws_default$).*$"}',
}
# Of the user's variables, only those that say how this machine speaks and reaches the network.
INHERITED = {"LANG", "LC_ALL", "TZ", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE"}
# Sourced, as on MWAA: its exit status is ignored, but leaving the shell ends the container.
SOURCE = """source "$1" >&2
"$2" -I -c 'import json, os; print(json.dumps(dict(os.environ)))'"""
# This is `python -m airflow`, but it looks for garbage less often, which spares a sixth of a boot.
LAUNCH = (
    "import gc, runpy; gc.set_threshold(50_000); "
    "runpy.run_module('airflow', run_name='__main__', alter_sys=True)"
)


def variables(options: dict[str, str]) -> dict[str, str]:
    return {f"AIRFLOW__{name.upper().replace('.', '__')}": str(v) for name, v in options.items()}


def boot(
    folder: Path, name: str, image: Image, arguments: list[str], fixed: dict[str, str]
) -> subprocess.Popen[bytes]:
    """Start `airflow ARGUMENTS`. Nothing in the image can override the variables in `fixed`."""
    home = fresh_disk(folder, name)
    (home / "dags").symlink_to(image.dags)
    (home / "plugins").symlink_to(image.plugins)
    # Airflow's own choice asks DNS for this machine's name.
    (home / "config").mkdir()
    (home / "config/laptop_host.py").write_text("def name():\n    return 'localhost'\n")
    base = {key: value for key, value in state.over_ours({}).items() if key.upper() in INHERITED}
    base |= variables(MWAA_DEFAULTS) | {
        "PATH": os.pathsep.join([str(image.venv / "bin"), *os.get_exec_path()]),
        "AIRFLOW_CONN_AWS_DEFAULT": "aws://",
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
    }
    over = variables(image.options | {"core.hostname_callable": "laptop_host.name"}) | {
        "AIRFLOW_HOME": str(home),
        "HOME": str(home),
        "TMPDIR": str(unprivileged.folder(home / "tmp")),
        # Otherwise a process's title overwrites the variables by which it is found again.
        "SPT_NOENV": "1",
        **fixed,
    }
    exported = _source(image, base | over, home, processes.log(folder, name))
    command = [str(image.venv / "bin/python"), "-P", "-c", LAUNCH, *arguments]
    command = unprivileged.command(command, home, image.venv, image.dags, image.plugins)
    return processes.spawn(folder, name, command, base | exported | over, home, piped=True)


def fresh_disk(folder: Path, name: str) -> Path:
    """End what is left of the component's last life, and give it an empty folder."""
    processes.stop(folder, [name], grace=0)
    state.make(processes.machine(folder))
    mirror.remove(processes.machine(folder, name))
    return unprivileged.folder(processes.machine(folder, name))


def _source(image: Image, environ: dict[str, str], home: Path, log: Path) -> dict[str, str]:
    if image.startup is None:
        return {}
    shell = ["bash", "-c", SOURCE, "startup", str(image.startup), str(image.venv / "bin/python")]
    with log.open("ab") as output:
        try:
            done = subprocess.run(
                unprivileged.command(shell, home, image.venv),
                env=environ,
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=output,
                timeout=STARTUP_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise WeirlineError(
                f"The startup script ran past the {STARTUP_SECONDS} s that MWAA allows. See {log}."
            ) from None
    if not done.stdout:
        raise processes.failure("The startup script left its shell, which stops MWAA", log)
    return dict(json.loads(done.stdout))
