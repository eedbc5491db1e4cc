"""Quicker ways to make the same calls of dbt. With all of them off, every result is the same.

The *warm fork* imports dbt once, and runs its command line in a fork. A *patch* changes the code of
dbt or of a package beside it. Each is on only for the versions that it is tested with.
"""

import importlib
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from weirline.dbt import versions
from weirline.dbt.engine import run_job  # noqa: F401  # Each job would import it.
from weirline.dbt.engine.process import Call, run_program
from weirline.dbt.engine.workspace import Parse, ParseInputs
from weirline.dbt.speedups import kept_parse
from weirline.dbt.speedups.patching import Patch

FORKED = ((1, 11), (1, 12), (1, 13))  # the versions of dbt-core that the fork is tested with
# These read variables as dbt is imported, or have nothing to gain.
_NOT_FORKED = ("deps", "clean", "debug", "init")

PARSE_CACHE = Patch("parse_cache", "install", ("dbt-common", "dbt-adapters", "jinja2"))
PATCHES = (
    PARSE_CACHE,
    Patch("sessions", "install", ("dbt-adapters", "dbt-redshift", "redshift-connector")),
    Patch("sessions", "share_tls", ("redshift-connector",)),
    Patch("sessions", "preload_aws", ("botocore",)),
    Patch("artifacts", "install", ("dbt-common",)),
    Patch("events", "install", ("dbt-common",)),
    Patch("contexts", "install", ("dbt-common",)),
    Patch("templates", "keep_compiled", ("dbt-common", "jinja2")),
    Patch("templates", "keep_trees", ("dbt-common", "jinja2")),
    Patch("shortcuts", "write_only_what_is_read"),
    Patch("shortcuts", "find_nodes_by_name"),
    Patch("shortcuts", "lock_between_threads", ("dbt-adapters",)),
    Patch("shortcuts", "name_the_application", ("redshift-connector",)),
    Patch("shortcuts", "name_the_flag_source", ("dbt-common",)),
    Patch("shortcuts", "defer_catalog_helpers", ("redshift-connector",)),
    Patch("shortcuts", "share_the_empty_table", ("dbt-common",)),
    Patch("shortcuts", "share_the_calendar", ("parsedatetime",)),
    Patch("shortcuts", "look_up_names_quickly"),
    Patch("shortcuts", "find_secrets_once", ("dbt-common",)),
    Patch("shortcuts", "share_test_contexts", ("dbt-common", "jinja2")),
    Patch("shortcuts", "split_only_scripts", ("sqlparse",)),
    Patch("shortcuts", "find_relations_by_name", ("dbt-adapters",)),
    Patch("shortcuts", "validate_once", ("dbt-common",)),
)

installed: list[Patch] = []
hints: dict[str, Any] = {}  # In dbt's own process, those of its call.
at_end = ExitStack()  # There too, what a patch has put off until the command has ended.


def prepare(patched: bool) -> None:
    if versions.dbt() not in FORKED:
        return
    # Importing dbt would load the first .env above this process's folder, for every later job.
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    for module in ("cli.main", "task.build", "task.list", "adapters.redshift", "adapters.postgres"):
        importlib.import_module(f"dbt.{module}")
    for patch in PATCHES if patched else ():
        install(patch)


def install(patch: Patch) -> None:
    if patch.is_tested_here:
        getattr(importlib.import_module(f"{__name__}.{patch.module}"), patch.function)()
        installed.append(patch)


def warm_up() -> None:
    if versions.dbt() in FORKED:
        importlib.import_module(f"{__name__}.first_use").list_a_project()


def new_parse(inputs: ParseInputs) -> Parse:
    return kept_parse.KeptParse(inputs) if PARSE_CACHE in installed else Parse()


def enter(call: Call) -> int:
    """Run dbt's command line in this process, as its program would."""
    is_forked = versions.dbt() in FORKED and call.argv and call.argv[0] not in _NOT_FORKED
    if not is_forked or _is_off(call.env):
        run_program(call)
    from dbt.cli.main import cli

    hints.update(call.hints)
    sys.argv = ["dbt", *call.argv]
    with kept_parse.handing_over(call.hints), at_end:
        try:
            cli(prog_name="dbt")
        except SystemExit as ending:
            return int(ending.code or 0)
        finally:
            sys.stdout.flush()
    return 0


def _is_off(env: Mapping[str, str]) -> bool:
    """With no patches and no warm process, dbt is simply run as a program."""
    return not installed and env.get("WEIRLINE_WARM") == "0"
