"""Where dbt runs."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Protocol

from weirline.errors import BadInput, WeirlineError
from weirline.warm import client

PATCHES = "WEIRLINE_PATCHES"
VENV = "WEIRLINE_DBT_VENV"


def handler(env: Mapping[str, str]) -> str:
    """The module that serves a job. Each has a warm process of its own."""
    is_off = env.get(PATCHES, "").strip().lower() in ("0", "off", "false", "no")
    return "weirline.dbt.unpatched" if is_off else "weirline.dbt.handler"


class Runner(Protocol):
    def run(
        self, job: str, env: Mapping[str, str], on_line: Callable[[str], None], stop: Event
    ) -> int | None:
        """Run `handler` on `job` with the further variables `env`, and pass on what it prints.

        Return its exit status, if that is known. When `stop` is set, or an exception interrupts
        this call, send the process SIGINT or SIGTERM and wait for it to end.
        """


@dataclass(frozen=True)
class Local:
    """This machine, in dbt's own virtual environment."""

    venv: Path | None = None  # default: the one that the startup script built
    dbt_bin: str | None = None  # or the environment that this `dbt` program belongs to
    warm: bool = True
    folder: Path | None = None  # that has the warm process; default: TMPDIR
    inherit: bool = True  # whether dbt sees this process's variables, beside `env`

    def run(
        self, job: str, env: Mapping[str, str], on_line: Callable[[str], None], stop: Event
    ) -> int | None:
        # Airflow's import path would put its packages in front of dbt's.
        names = os.environ.keys() - {"PYTHONPATH"} if self.inherit else {"PATH", "HOME", "TMPDIR"}
        env = {name: os.environ[name] for name in names & os.environ.keys()} | dict(env)
        python = self._python()
        module = handler(env)
        return client.run(
            module,
            job,
            on_line,
            python=python,
            env=env,
            warm=self.warm,
            stop=stop,
            folder=self.folder,
        )

    def _python(self) -> str:
        if self.venv:
            return str(self.venv / "bin/python")
        built = os.environ.get(VENV)
        if not built or self.dbt_bin not in (None, "dbt"):
            return _python_of(self.dbt_bin or "dbt")
        # The list of pins is written last, so a build that was cut short has none.
        if not Path(built, "requirements.txt").exists():
            raise WeirlineError(_unbuilt(built))
        return f"{built}/bin/python"


def _unbuilt(venv: str) -> str:
    log = Path(f"{venv}.log")
    lines = log.read_text(errors="replace").splitlines()[-30:] if log.exists() else []
    said = "\n".join([f"{log} ends:", *lines]) if lines else f"It left nothing in {log}."
    return (
        f"dbt's environment is missing from {venv}: the startup script did not finish building "
        f"it on this worker. {said}\nMend the cause, then deploy again."
    )


def _python_of(dbt_bin: str) -> str:
    found = shutil.which(dbt_bin)
    if found is None:
        raise BadInput(
            f"There is no program {dbt_bin!r} on this worker. Give dbt_bin the path of dbt in "
            f"its virtual environment, or leave it out and set {VENV}, as a deploy does."
        )
    program = Path(found).resolve()
    with program.open(errors="replace") as script:
        shebang = script.readline(1000).removeprefix("#!").strip()
    for python in (Path(shebang), program.with_name("python"), program.with_name("python3")):
        if python.name.startswith("python") and python.is_file():
            return str(python)
    raise BadInput(
        f"{found} does not belong to a Python environment. Give dbt_bin the path of dbt itself, "
        "such as /path/to/venv/bin/dbt, and pass what a wrapper would add as `env` and `flags`."
    )
