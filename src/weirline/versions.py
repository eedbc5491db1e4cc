"""A project, this library and a deployment each have a version, and must have the same."""

import json
from pathlib import Path

from weirline import __version__
from weirline.errors import BadInput

# In a project: the version that wrote its stack's files, and what it wrote.
RECORD = "weirline.lock"
# In a project: where `upgrade` puts the files that a team had edited.
ASIDE = "set-aside"
FIRST = "0.1.0"  # which kept no record


def of_project(root: Path) -> str:
    if not (root / RECORD).exists():
        of_the_first = ("stacks/functions.py", "lambda/cloudformation.py")
        is_first = any((root / name).exists() for name in of_the_first)
        return FIRST if is_first else __version__
    try:
        version = str(json.loads((root / RECORD).read_bytes())["version"])
        _numbers(version)
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{root / RECORD} is damaged. Restore it from version control.") from None
    return version


def is_newer(version: str) -> bool:
    return _numbers(version) > _numbers(__version__)


def project_problem(root: Path) -> str | None:
    return _problem("This project", of_project(root), "Run `weirline upgrade`.")


def deployment_problem(version: str, env: str) -> str | None:
    step = "weirline up" if env == "local" else f"cdk deploy -c env={env}"
    return _problem(f"The environment {env}", version, f"Run `{step}`.")


def require_project(root: Path) -> None:
    if problem := project_problem(root):
        raise BadInput(problem)


def edits_problem(root: Path) -> str | None:
    if not any(path.is_file() for path in (root / ASIDE).rglob("*")):
        return None
    return (
        f"`weirline upgrade` put edited files in {ASIDE}/. Carry those edits over, then delete "
        "that folder: a deploy deletes any resource that only they describe."
    )


def _problem(what: str, version: str, step: str) -> str | None:
    if version == __version__:
        return None
    step = f"Install weirline {version}." if is_newer(version) else step
    return f"{what} is of weirline {version}, and the installed weirline is {__version__}. {step}"


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
