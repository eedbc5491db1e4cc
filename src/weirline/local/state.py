"""What the laptop keeps under `.weirline/`, and how other commands find a stack that is up."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from weirline.errors import WeirlineError
from weirline.local import processes

FOLDER = ".weirline"
SUPERVISOR = "supervisor"
MARKET_VARIABLE = "WEIRLINE_CMC_URL"

# The user's own AWS and Airflow settings must never steer the laptop's processes.
HIDDEN = ("AWS_", "AIRFLOW", "CDK_DEFAULT_", MARKET_VARIABLE)


@dataclass(frozen=True)
class Options:
    """How `up` was asked to run."""

    schedule: bool = False
    live: bool = False
    workers: int = 0
    environ: dict[str, str] = field(default_factory=dict)  # more variables for Airflow and Lambda


@dataclass(frozen=True)
class Running:
    """A stack that is ready."""

    airflow_url: str
    airflow_user: str
    airflow_password: str
    aws_endpoint: str
    bucket: str
    environment: dict[str, str]  # points boto3 and the quotes client at this stack


def folder(root: Path, live: bool = False) -> Path:
    """Real quotes and simulated ones never share a bucket or a warehouse."""
    return root / FOLDER / ("live" if live else "simulated")


def make(path: Path) -> Path:
    """Others may pass through, since our servers may run as `nobody`, but may not look round."""
    if not path.parent.is_dir():
        make(path.parent)
    path.mkdir(exist_ok=True)
    path.chmod(0o711)
    return path


def write(path: Path, value: object) -> None:
    """Write JSON that only this user can read, and that a reader never sees half of."""
    draft = path.with_suffix(f".{os.getpid()}.draft")
    draft.touch(0o600)
    draft.write_text(json.dumps(value, indent=2, default=asdict))
    draft.replace(path)


def read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text()))
    except FileNotFoundError:
        return {}


def running(root: Path) -> Running | None:
    """A stack that another version started, and recorded otherwise, is one for `up` to replace."""
    for data in (folder(root), folder(root, live=True)):
        if processes.pid(data, SUPERVISOR):
            with suppress(TypeError, ValueError):
                return Running(**read(data / "running.json"))
    return None


def enter(root: Path) -> None:
    """Point this process at the project's laptop stack."""
    stack = running(root)
    if stack is None:
        raise WeirlineError(
            "The laptop stack is not up. Start it with `weirline up`, "
            "or name an AWS environment with --env."
        )
    adopt(stack.environment)


def adopt(environment: dict[str, str]) -> None:
    """Replace this process's AWS settings with the laptop's."""
    wanted = over_ours(environment)
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)


def over_ours(environment: dict[str, str]) -> dict[str, str]:
    """This process's variables, with `environment` in place of the user's AWS settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(HIDDEN)}
    bypass = (kept.get("no_proxy") or kept.get("NO_PROXY") or "").split(",")
    direct = ",".join(dict.fromkeys(filter(None, [*bypass, "127.0.0.1", "localhost"])))
    return kept | {"no_proxy": direct, "NO_PROXY": direct} | environment
