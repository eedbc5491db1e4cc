"""The versions of the packages in this environment, which is dbt's."""

import re
import sys
from functools import cache
from importlib import metadata

OLDEST = (1, 11)


@cache
def installed(package: str) -> str | None:
    return next((each.version for each in metadata.distributions(name=package)), None)


def minor(version: str | None) -> tuple[int, ...]:
    """(1, 12) for "1.12.8", and nothing for a package that is not installed."""
    return tuple(map(int, re.findall(r"\d+", version or "")[:2]))


def dbt() -> tuple[int, ...]:
    return minor(installed("dbt-core"))


def unsupported() -> str | None:
    """Why this environment's dbt cannot be used, if it cannot."""
    if not installed("dbt-core") or not installed("dbt-redshift"):
        has = f"no {'dbt-redshift' if installed('dbt-core') else 'dbt-core'}"
    elif not OLDEST <= dbt() < (2, 0):
        has = f"dbt-core {installed('dbt-core')}"
    else:
        return None
    return (
        f"{sys.prefix} has {has}, and weirline needs dbt-core 1.11 or a later 1.x, with "
        "dbt-redshift. Install those there, or leave out dbt_bin to use the stack's own dbt."
    )
