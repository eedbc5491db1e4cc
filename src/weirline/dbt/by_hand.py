"""dbt as a person runs it: on the working folder, which it may write to."""

import json
import os
import re
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from weirline import venvs
from weirline.dbt import flags, retry_by_hand
from weirline.dbt.command import SELECTS, Command
from weirline.dbt.job import Job, Profile, is_own
from weirline.dbt.results import Result
from weirline.dbt.run import run
from weirline.dbt.runner import Local
from weirline.deployment import Deployment, Warehouse
from weirline.errors import BadInput, WeirlineError

NO_PROJECT = {"deps", "clean", ""}  # verbs; `--help` and `--version` have none
VERBS = {verb.split()[0] for verb in SELECTS} | {"retry", "run-operation", "parse", "list"}
VERBS |= {"deps", "clean", "debug", "init"}
OFFLINE = {*NO_PROJECT, "parse", "ls", "list"}
# What Redshift and AWS say to a caller without rights.
REFUSALS = ("permission denied", "must be owner", "gave no credentials")
INSTEAD = "`weirline sync` and `weirline run DAG_ID` run dbt in Airflow, which needs neither."


def by_hand(
    words: Sequence[str],
    project: Path,
    variables: Mapping[str, str],
    echo: Callable[[str], None],
    schema: str | None = None,
    requirements: str | None = None,
    warm_folder: Path | None = None,
) -> None:
    """With `schema`, build there, and read what is not built there from the live schemas.

    With `warm_folder`, a warm process that is listed there keeps the parse for the next command.
    """
    warehouse = Deployment.current().warehouse
    job = Job(command_of(words), str(project), writable=True, artifacts=str(project / "target"))
    if job.command.verb not in OFFLINE:
        _reach(warehouse)
    if job.command.verb == "retry":
        job = retry_by_hand.job_for(job, project / "target")
        schema = job.own_schema if schema is None else schema
    # A person may override a variable. Their AWS settings are for weirline, not for the project.
    shell = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    env = {name: shell.get(name, value) for name, value in variables.items()}
    venv = venvs.ensure("dbt", requirements) if requirements else venvs.dbt()
    runner = Local(venv=venv, warm=warm_folder is not None, folder=warm_folder)

    def dbt(job: Job) -> Result:
        return run(job, runner, env=env, on_line=lambda line: echo(line.text))

    with tempfile.TemporaryDirectory() as state:
        if schema is not None and job.command.verb not in NO_PROJECT:
            schema = _checked(schema)
            parse = Command("parse", vars=job.command.vars, flags=flags.only(words, "--vars"))
            # The release has variables of its own. Those of weirline.toml may not be live yet.
            run(Job(parse, artifacts=state, parse_only=True), runner).check()
            _refuse_live(schema, Path(state, "manifest.json"))
            env |= {"DBT_DEFER": "true", "DBT_STATE": state}
            job = replace(job, profile=Profile(settings={"schema": schema}), own_schema=schema)
        result = dbt(job)
        if not result.ok and "package(s) installed" in result.explain():
            dbt(replace(job, command=Command("deps", flags=flags.only(words, "--vars")))).check()
            result = dbt(job)
    as_airflow = Deployment.current().env == "local"
    if not result.ok and not as_airflow and any(sign in result.explain() for sign in REFUSALS):
        raise WeirlineError(
            f"{result.explain()}\ndbt by hand logs in as your own IAM identity, not as "
            f"{warehouse.user}, so it needs a route to the warehouse and grants there. {INSTEAD}"
        )
    result.check()


def command_of(words: Sequence[str]) -> Command:
    """dbt takes its global flags before the verb too."""
    at = flags.position(words, *VERBS)
    if at is None:
        return Command("", flags=tuple(words))
    length = 2 if " ".join(words[at : at + 2]) in SELECTS else 1
    verb, rest = " ".join(words[at : at + length]), (*words[:at], *words[at + length :])
    if "--help" in rest or "-h" in rest:
        return Command("", flags=tuple(words))
    return Command(verb, flags=rest)


def _checked(schema: str) -> str:
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", schema.lower()):
        raise BadInput(
            f"{schema[:70]!r} cannot name a schema. Use up to 63 letters, digits and underscores, "
            "starting with a letter."
        )
    return schema.lower()


def _refuse_live(schema: str, manifest: Path) -> None:
    live = json.loads(manifest.read_bytes())
    for node in (*live["nodes"].values(), *live["sources"].values()):
        if node.get("relation_name") and is_own(node["schema"], schema):
            raise BadInput(
                f"--schema {schema} could build in {node['schema']}, where the live release has "
                f"{node['unique_id']}. Choose another name, such as your own."
            )


def _reach(warehouse: Warehouse) -> None:
    """dbt would wait minutes to learn this."""
    try:
        socket.create_connection((warehouse.host, warehouse.port), timeout=10).close()
    except OSError as error:
        raise WeirlineError(
            f"This machine cannot reach the warehouse at {warehouse.host}:{warehouse.port} "
            f"({error}). It is private: dbt by hand needs a route into its network, such as a "
            f"VPN, and grants. {INSTEAD}"
        ) from None
