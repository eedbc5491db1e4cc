"""dbt as a person runs it: on the working folder, which it may write to."""

import json
import os
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from weirline import venvs
from weirline.dbt import flags, own_schema, retry_by_hand
from weirline.dbt.command import SELECTS, WRITES, Command
from weirline.dbt.job import PASSWORD, Job, Profile
from weirline.dbt.overlay import names
from weirline.dbt.results import Result
from weirline.dbt.run import run
from weirline.dbt.runner import Local
from weirline.deployment import Deployment, Warehouse
from weirline.errors import WeirlineError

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
    own_login: Callable[[], Mapping[str, Any]] = dict,
) -> None:
    """With `schema`, build there, and read what is not built there from the live schemas.

    With `warm_folder`, a warm process that is listed there keeps the parse for the next command.
    `own_login` gives the settings of dbt-redshift for a `schema`, if IAM is not to decide.
    """
    warehouse = Deployment.current().warehouse
    job = Job(command_of(words), str(project), writable=True, artifacts=str(project / "target"))
    if job.command.verb in WRITES:
        retry_by_hand.forget(project / _target_path(words))
    if job.command.verb not in OFFLINE:
        _reach(warehouse)
    if job.command.verb == "retry":
        job = retry_by_hand.job_for(job, project / _target_path(words))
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
            schema = own_schema.checked(schema)
            parse = Command("parse", vars=job.command.vars, flags=flags.only(words, "--vars"))
            # The release has variables of its own. Those of weirline.toml may not be live yet.
            run(Job(parse, artifacts=state, parse_only=True), runner).check()
            _prepare_state(schema, Path(state, "manifest.json"))
            settings = {**own_login(), "schema": schema}
            env |= {"DBT_DEFER": "true", "DBT_STATE": state}
            env |= {PASSWORD: settings.pop("password")} if "password" in settings else {}
            job = replace(job, profile=Profile(settings=settings), own_schema=schema)
        result = dbt(job)
        if not result.ok and "package(s) installed" in result.explain():
            dbt(replace(job, command=Command("deps", flags=flags.only(words, "--vars")))).check()
            result = dbt(job)
    is_refused = not result.ok and any(sign in result.explain() for sign in REFUSALS)
    if is_refused and Deployment.current().env != "local":
        raise WeirlineError(
            f"{result.explain()}\ndbt by hand logs in as your own IAM identity, not as "
            f"{warehouse.user}, so it needs a route to the warehouse and grants there. {INSTEAD}"
        )
    if is_refused and job.own_schema:
        raise WeirlineError(
            f"{result.explain()}\nWith --schema, dbt may write only to schemas that it has made "
            "itself. Choose a new name, or keep the hook or macro from writing to a live table."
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


def _target_path(words: Sequence[str]) -> str:
    return ["target", *flags.values(words, "--target-path")][-1]


def _prepare_state(schema: str, manifest: Path) -> None:
    """The live release's manifest must differ from the folder's only by the team's own edits."""
    live = json.loads(manifest.read_bytes())
    nodes = [*live["nodes"].values(), *live["sources"].values()]
    own_schema.refuse_live(schema, (node["schema"] for node in nodes if node.get("relation_name")))
    if snapshots := [node for node in nodes if "target_schema" in node["unrendered_config"]]:
        for snapshot in snapshots:
            names.write_plain_schema(snapshot)
        manifest.write_text(json.dumps(live))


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
