"""Read the dbt project and import the DAG files as the environment will, and draw the graph."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from weirline import deployment, files, venvs
from weirline.config import Config
from weirline.dbt import graph_plan
from weirline.dbt.command import Command
from weirline.dbt.graph import Selection
from weirline.dbt.plan import candidates
from weirline.dbt.probe import asking
from weirline.dbt.probe.inputs import NOTHING, Inputs
from weirline.errors import BadInput
from weirline.history.monitors import tuning
from weirline.releases import contents, layout, mwaa_files, schedules
from weirline.warm import calls

MAX_MODELS = 5_000
_MISSING = ("Env var required", "Required var")


@dataclass(frozen=True)
class Checked:
    release: dict[str, bytes]
    dags: dict[str, bytes]
    graph: dict[str, Any]
    models: int
    inputs: Inputs  # what the tasks give dbt, taken together
    watched: list[str]  # all that was read of the dbt project
    notes: list[str]
    schedules: list[dict[str, Any]]  # of the DAGs
    schemas: list[str]  # those that dbt has to itself


def check(root: Path, settings: Config, env: str, work: Path) -> Checked:
    """dbt's packages and its parse cache stay in `work`."""
    environment, variables = settings.environment(env), settings.dbt_variables(env)
    folder, copy, home = (root / settings.dbt.project).resolve(), work / "project", work / "airflow"
    contents.project_name(folder)  # refuses a folder that is no dbt project
    for old in (copy, home):
        shutil.rmtree(old, ignore_errors=True)
    _write(home / "dags", dags := contents.dags(root))
    with zipfile.ZipFile(io.BytesIO(mwaa_files.plugins())) as archive:
        archive.extractall(home / "plugins")
    dbt_venv = venvs.ensure("dbt", mwaa_files.dbt_requirements(environment.airflow))
    python = venvs.airflow("\n".join(environment.airflow.requirements)) / "bin/python"
    with (
        ThreadPoolExecutor(1) as pool,
        asking.start(
            dbt_venv,
            work,
            variables,
            target=env,
            database=environment.warehouse.database,
        ) as dbt,
        calls.session(
            "weirline.airflow.dag_check",
            python,
            home,
            _airflow_env(settings, env, home),
            boot=home / "plugins/weirline/warm/boot.py",
        ) as airflow,
    ):
        first_import = pool.submit(airflow, "import_dags")
        dbt("ready")
        imported = first_import.result()
        tasks = [NOTHING, *imported["tasks"]]
        found = dbt("release_files", folder=folder, tasks=tasks, shell=_shell() | variables)
        _write(copy, release := contents.release(folder, found, variables))
        project = layout.project_in(copy)
        database = environment.warehouse.database
        inputs, models, schemas = _parse_whole(dbt, project, imported["tries"], database)
        graph: dict[str, Any] = {}
        # A file that looks up a model's task fails until its graph is there, and may ask for more.
        while new := _not_drawn(imported["groups"], graph):
            graph |= {one.key: _draw(dbt, project, one, tries) for one, tries in new}
            (home / "dags" / layout.POINTER).write_text(json.dumps({"graph": graph}))
            imported = airflow("import_dags")
        for each in imported["test_first"]:
            _check_test_first(dbt, project, database, **each)
        relations = _relations(dbt, project, imported)
        dags = contents.dags(root, _of_other_projects(dbt, root / "dags", dags))
    dags[layout.STANDBY] = json.dumps(imported["standby"], sort_keys=True).encode()
    dags[layout.INPUTS] = json.dumps(inputs, sort_keys=True).encode()
    dags[layout.RELATIONS] = json.dumps(relations, sort_keys=True).encode()
    if imported["errors"]:
        problems = (
            f"dags/{name} does not import:\n{why}" for name, why in imported["errors"].items()
        )
        raise BadInput("\n".join(problems).replace(f"{home}{os.sep}", "").strip())
    left = set(files.walk(root / "dags", files.is_leftover)) - {root / "dags" / n for n in dags}
    notes = found["notes"] + contents.left_out(left | set(map(Path, found["left"])), root)
    return Checked(
        release,
        dags,
        graph,
        models,
        inputs,
        found["watched"],
        notes,
        imported["schedules"],
        schemas,
    )


def _write(folder: Path, bodies: Mapping[str, bytes]) -> None:
    for name, body in bodies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(body)


def _shell() -> dict[str, str]:
    """A private package needs the caller's git credentials and tokens, but not dbt's own flags."""
    wanted = ("DBT_ENV_", "DBT_PACKAGE_HUB_URL")
    return {k: v for k, v in os.environ.items() if not k.startswith("DBT_") or k.startswith(wanted)}


def _of_other_projects(dbt: calls.Call, folder: Path, names: Mapping[str, bytes]) -> list[Path]:
    """What dbt reads of the projects that lie among the DAG files, for tasks with a `dir`."""
    found: list[Path] = []
    for file in (folder / name for name in names if Path(name).name == "dbt_project.yml"):
        with suppress(BadInput):  # its tasks will say what is wrong
            found += map(Path, dbt("source_files", folder=file.parent)["files"])
    return [path for path in found if path.is_relative_to(folder)]


def _parse(dbt: calls.Call, project: Path, tries: list[Inputs]) -> tuple[Inputs, dict[str, Any]]:
    """The first of `tries` with which the project parses, and its nodes."""
    errors = []
    for task in tries:
        try:
            return task, dbt("nodes", folder=project, task=task)
        except BadInput as error:
            errors.append(str(error))
    why = next((e for e in errors if not any(sign in e for sign in _MISSING)), errors[-1])
    if _MISSING[0] in why:
        why += "\nSet it in weirline.toml, under [dbt.env], or in the task's `env`."
    raise BadInput(f"The dbt project does not parse:\n{why}")


def _parse_whole(
    dbt: calls.Call, project: Path, tries: list[Inputs], database: str
) -> tuple[Inputs, int, list[str]]:
    task, nodes = _parse(dbt, project, tries)
    models = sum(node["kind"] == "model" for node in nodes.values())
    if models > MAX_MODELS:
        raise BadInput(f"The dbt project has {models:,} models. The limit is {MAX_MODELS:,}.")
    schemas = dbt("own_schemas", folder=project, task=task, database=database)
    return tries[1] if task == NOTHING and tries[1:] else task, models, schemas


def _relations(dbt: calls.Call, project: Path, imported: Mapping[str, Any]) -> dict[str, Any]:
    """What `releases.relations` reads."""
    # Every selection is resolved in this one parse, since a parse for each would slow the sync.
    parse = {"folder": project, "task": _parse(dbt, project, imported["tries"])[0]}
    found: dict[str, Any] = dbt("relations", **parse)
    tunings = {id: asdict(tuning.parse(id, given)) for id, given in found["tunings"].items()}
    parsed = schedules.Project(
        built={id for id, (_, kind, _) in found["nodes"].items() if kind != "ephemeral"},
        comparing=dbt("comparing_selectors", **parse),
        select=lambda words: dbt("selected", **parse, words=words, terms=[]),
    )
    dags = schedules.of(imported["schedules"], imported["work"], parsed)
    return found | {"tunings": tunings, "schedules": {id: asdict(dags[id]) for id in dags}}


def _check_test_first(
    dbt: calls.Call, project: Path, database: str, name: str, words: list[str], tries: list[Inputs]
) -> None:
    task, _ = _parse(dbt, project, tries)
    if reasons := dbt("untestable", folder=project, task=task, words=words, database=database):
        raise BadInput(candidates.refusal(name, reasons))


def _not_drawn(
    groups: list[dict[str, Any]], graph: Mapping[str, Any]
) -> list[tuple[Selection, list[Inputs]]]:
    asked = [(Selection(**json.loads(group["selection"])), group["tries"]) for group in groups]
    return [(selection, tries) for selection, tries in asked if selection.key not in graph]


def _draw(
    dbt: calls.Call, project: Path, selection: Selection, tries: list[Inputs]
) -> dict[str, Any]:
    words = Command(
        "ls",
        select=tuple(selection.select),
        exclude=tuple(selection.exclude),
        selector=selection.selector,
        flags=tuple(selection.flags),
    ).argv()[1:]
    terms = " ".join(selection.select).split(" ")
    named = " ".join([f"The task group {selection.group}", *words])
    try:
        task, found = _parse(dbt, project, tries)
        selected = dbt("selected", folder=project, task=task, words=words, terms=terms)
    except BadInput as error:
        raise BadInput(f"{named} cannot be drawn: {error}") from None
    nodes = {id: graph_plan.ManifestNode(**node) for id, node in found.items()}
    plan = graph_plan.plan(nodes, selected, selection)
    if not plan.tasks:
        raise BadInput(f"{named} selects nothing that dbt can build or test.")
    return asdict(plan)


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
        **asking.BARE,
        "HOME": str(home),
        deployment.VARIABLE: likeness.model_dump_json(),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONPATH": str(home / "plugins"),
    }
