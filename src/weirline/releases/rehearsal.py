"""Parse the dbt project and import the DAG files as the environment will, and draw the graph."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from weirline import deployment, venvs
from weirline.config import Config
from weirline.dbt import graph_plan
from weirline.dbt.command import Command, as_yaml
from weirline.dbt.graph import Selection
from weirline.dbt.job import END, SCHEMA, START, THREADS
from weirline.errors import BadInput
from weirline.releases import layout, mwaa_files, probe

MAX_MODELS = 5_000


@dataclass(frozen=True)
class Contents:
    release: Mapping[str, bytes]
    dags: Mapping[str, bytes]
    plugins: bytes


def rehearse(
    contents: Contents, settings: Config, env: str, work: Path
) -> tuple[dict[str, Any], int]:
    """Return the graph and the number of models. dbt's parse cache stays in `work`."""
    airflow = settings.environment(env).airflow
    project, home = work / "project", work / "airflow"
    for folder in (project, home):
        shutil.rmtree(folder, ignore_errors=True)
    _write(project, contents.release)
    _write(home / "dags", contents.dags)
    with zipfile.ZipFile(io.BytesIO(contents.plugins)) as archive:
        archive.extractall(home / "plugins")
    dbt_venv = venvs.ensure("dbt", mwaa_files.dbt_requirements(airflow))
    airflow_venv = venvs.airflow("\n".join(airflow.requirements))
    with (
        ThreadPoolExecutor(1) as pool,
        probe.start("dbt/graph_probe.py", dbt_venv, project, _dbt_env(settings, env, work)) as dbt,
        probe.start(
            "airflow/dag_check.py", airflow_venv, home, _airflow_env(settings, env, home)
        ) as dags,
    ):

        def ask(question: Any) -> Any:
            _write_profile(settings, env, work, question["env"])
            return dbt(question)

        first_import = pool.submit(dags, None)
        models = _count_models(ask)
        imported = first_import.result()
        graph: dict[str, Any] = {}
        # A file that looks up a model's task fails until its graph is there, and may ask for more.
        while new := _not_drawn(imported["selections"], graph):
            graph |= {selection.key: _draw(ask, selection) for selection in new}
            (home / "dags" / layout.POINTER).write_text(json.dumps({"graph": graph}))
            imported = dags(None)
    if imported["errors"]:
        problems = (
            f"dags/{name} does not import:\n{why}" for name, why in imported["errors"].items()
        )
        raise BadInput("\n".join(problems).replace(f"{home}{os.sep}", "").strip())
    return graph, models


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, body in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(body)


def _not_drawn(asked: list[str], graph: Mapping[str, Any]) -> list[Selection]:
    selections = [Selection(**json.loads(text)) for text in asked]
    return [selection for selection in selections if selection.key not in graph]


def _count_models(dbt: probe.Ask) -> int:
    found = dbt({"words": None, "vars": "{}", "env": {}})
    if error := found.get("error"):
        hint = "\nSet it in weirline.toml, under [dbt.env]." if "Env var required" in error else ""
        raise BadInput(f"The dbt project does not parse:\n{error}{hint}")
    models = sum(node["kind"] == "model" for node in found["nodes"].values())
    if models > MAX_MODELS:
        raise BadInput(f"The dbt project has {models:,} models. The limit is {MAX_MODELS:,}.")
    return models


def _draw(dbt: probe.Ask, selection: Selection) -> dict[str, Any]:
    words = Command(
        "ls",
        select=tuple(selection.select),
        exclude=tuple(selection.exclude),
        selector=selection.selector,
        flags=tuple(selection.flags),
    ).argv()[1:]
    terms = " ".join(selection.select).split(" ")
    variables = as_yaml(selection.vars)
    found = dbt({"words": words, "terms": terms, "vars": variables, "env": selection.env})
    named = " ".join([f"The task group {selection.group}", *words])
    if error := found.get("error"):
        raise BadInput(f"{named} cannot be drawn: {error}")
    nodes = {id: graph_plan.ManifestNode(**node) for id, node in found["nodes"].items()}
    plan = graph_plan.plan(nodes, found["selected"], selection)
    if not plan.tasks:
        raise BadInput(f"{named} selects nothing that dbt can build or test.")
    return asdict(plan)


def _dbt_env(settings: Config, env: str, work: Path) -> dict[str, str]:
    interval = dict.fromkeys((START, END), "2000-01-01 00:00:00")  # every run has one
    return {**interval, **settings.dbt_variables(env), "DBT_PROFILES_DIR": str(work)}


def _write_profile(settings: Config, env: str, work: Path, variables: Mapping[str, str]) -> None:
    """Parsing never connects, so only what a project can read from `target` has to be right."""
    output = {
        "type": "redshift",
        "host": "127.0.0.1",
        "port": 1,
        "user": "weirline",
        "password": "unused",
        "dbname": settings.environment(env).warehouse.database,
        "schema": SCHEMA,
        "threads": THREADS,
    }
    target = {**settings.dbt_variables(env), **variables}.get("DBT_TARGET") or env
    profiles = {"weirline": {"target": target, "outputs": {target: output}}}
    (work / "profiles.yml").write_text(json.dumps(profiles))


def _airflow_env(settings: Config, env: str, home: Path) -> dict[str, str]:
    environment = settings.environment(env)
    name = settings.stack_name(env)
    # The first release is built before its stack, so DAG files see a likeness of one.
    likeness = deployment.Deployment(
        env=env,
        region=environment.region or "us-east-1",
        bucket=name,
        airflow_name=name,
        secrets_prefix=settings.secrets_prefix(env),
        warehouse=deployment.Warehouse(
            kind=environment.warehouse.kind,
            identifier=name,
            host="127.0.0.1",
            port=1,
            database=environment.warehouse.database,
            user="weirline",
        ),
    )
    return {
        deployment.VARIABLE: likeness.model_dump_json(),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONPATH": str(home / "plugins"),
    }
