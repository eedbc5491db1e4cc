"""What `doctor` and `status` have in common: a probe either describes, or raises with the fix."""

from collections.abc import Callable
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from weirline.errors import WeirlineError


@dataclass(frozen=True)
class Check:
    check: str
    ok: bool
    detail: str


class Notice(Check):
    """Something to look at, which is no fault of the environment's and so fails nothing."""


def attempt(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, True, probe())
    except WeirlineError as error:
        return Check(name, False, str(error))
    except (BotoCoreError, ClientError, OSError) as error:
        fix = "Check your connection, and that your AWS role may make this call."
        return Check(name, False, f"Could not be checked: {str(error).rstrip('.')}. {fix}")


def refuse(problems: list[str]) -> None:
    if problems:
        raise WeirlineError("\n".join(problems))
