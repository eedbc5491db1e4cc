"""The variables, vars and target under which dbt reads a project."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbt.config.project import vars_data_from_root
from dbt.config.utils import parse_cli_vars
from dbt_common.context import set_invocation_context

from weirline.dbt import profiles_yml

WORK = Path.cwd()


@contextmanager
def variables(env: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(env)
    set_invocation_context(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def all_vars(folder: Path, given: str) -> dict[str, Any]:
    """Those that dbt_project.yml and packages.yml can read."""
    return {**vars_data_from_root(str(folder)), **parse_cli_vars(given)}


class BareProfile:
    """As much of dbt's as rendering needs."""

    def __init__(self) -> None:
        self.target = os.environ["DBT_TARGET"]
        self.output: dict[str, Any] = json.loads(os.environ["WEIRLINE_PROBE_OUTPUT"])

    def to_target_dict(self) -> dict[str, Any]:
        names = dict.fromkeys(("name", "target_name"), self.target)
        return self.output | names | {"database": self.output["dbname"]}

    def flags(self) -> list[str]:
        """Write it, and return the flags by which dbt finds it."""
        profiles_yml.write(WORK, "weirline", self.target, self.output)
        return ["--profiles-dir", str(WORK), "--profile", "weirline"]
