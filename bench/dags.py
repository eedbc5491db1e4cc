"""Each side's DAG file, in the fastest set-up that its own documentation gives."""

import shlex
from pathlib import Path

from weirline import venvs

# dbt's documented ways to do less, for every peer: no artifacts, no log file, no calls home.
PEER_ENVIRONMENT = {
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
    "DBT_LOG_LEVEL_FILE": "none",
    "DO_NOT_TRACK": "1",
    "AIRFLOW_CONN_FS_DEFAULT": "fs://?path=/",
    "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
    "AIRFLOW__COSMOS__ENABLE_WATCHER_RELIABLE_RETRY": "False",
    "AIRFLOW__COSMOS__ENABLE_MEMORY_OPTIMISED_IMPORTS": "True",
    "AIRFLOW__COSMOS__ENABLE_DAG_VERSIONING": "False",
    "AIRFLOW__COSMOS__UPLOAD_SQL_TO_XCOM": "False",
}


def _dag(dag_id: str, imports: str, body: str) -> str:
    return f"from airflow.sdk import DAG\n{imports}\n\nwith DAG({dag_id!r}) as dag:\n    {body}\n"


def weirline(dag_id: str, name: str, arguments: str = "") -> str:
    return _dag(dag_id, f"from weirline.airflow import {name}", f"{name}({arguments})")


def _bash_task(project: Path, command: str) -> str:
    return f"BashOperator(task_id='dbt', bash_command={command!r}, cwd={str(project)!r})"


def _dbt_task(project: Path, verb: str) -> str:
    return _bash_task(project, shlex.join([str(venvs.dbt() / "bin/dbt"), verb, "--no-write-json"]))


_BASH = "from airflow.providers.standard.operators.bash import BashOperator"


def bash(dag_id: str, project: Path, verb: str) -> str:
    """The project stays writable, so dbt keeps its parse cache from run to run."""
    return _dag(dag_id, _BASH, _dbt_task(project, verb))


ORCHESTRA_STATE = "orchestra.json"


def orchestra(dag_id: str, project: Path, venv: Path) -> str:
    """Its state is a file in the project, so it calls no service."""
    state = f"ORCHESTRA_USE_STATEFUL=true ORCHESTRA_STATE_FILE={ORCHESTRA_STATE}"
    command = f"PATH={shlex.quote(str(venv / 'bin'))}:$PATH {state} orc dbt build"
    return _dag(dag_id, _BASH, _bash_task(project, command))


def airflow_dbt_python(dag_id: str, project: Path, verb: str) -> str:
    name, folder = f"Dbt{verb.title()}Operator", str(project)
    return _dag(
        dag_id,
        f"from airflow_dbt_python.operators.dbt import {name}",
        f"{name}(task_id='dbt', project_dir={folder!r}, profiles_dir={folder!r}, target='bench', "
        "profile='bench', dbt_conn_id=None, write_json=False, log_level_file='none', "
        "send_anonymous_usage_stats=False, partial_parse=True)",
    )


def cosmos(dag_id: str, project: Path) -> str:
    """One dbt run in the task's own process, drawn from a manifest, with quick sensors."""
    return f"""\
from pathlib import Path

from cosmos.airflow.dag import DbtDag
from cosmos.config import ExecutionConfig, ProfileConfig, ProjectConfig, RenderConfig
from cosmos.constants import ExecutionMode, InvocationMode, LoadMode, TestBehavior

project = Path({str(project)!r})
dag = DbtDag(
    dag_id={dag_id!r},
    project_config=ProjectConfig(
        project, manifest_path=project / "target/manifest.json", install_dbt_deps=False
    ),
    profile_config=ProfileConfig("bench", "bench", profiles_yml_filepath=project / "profiles.yml"),
    render_config=RenderConfig(
        load_method=LoadMode.DBT_MANIFEST,
        test_behavior=TestBehavior.AFTER_EACH,
        emit_datasets=False,
    ),
    execution_config=ExecutionConfig(
        execution_mode=ExecutionMode.WATCHER, invocation_mode=InvocationMode.DBT_RUNNER
    ),
    operator_args={{"deferrable": False, "poke_interval": 0.5}},
)
"""


QUOTE_MODEL = """\
{{ config(materialized='incremental') }}
select * from public.plain_quote
{% if is_incremental() %}
where last_updated > (select max(last_updated) from {{ this }})
{% endif %}
"""


def pipeline(dag_id: str, project: Path, url: str) -> str:
    """As a tutorial writes it: no landing, no lock, no check for duplicates, a stored password."""
    return f"""\
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Variable
{_BASH}


def save_quote():
    import json

    import awswrangler as wr
    import pandas as pd
    import redshift_connector
    import requests

    key = {{"X-CMC_PRO_API_KEY": Variable.get("API_KEY")}}
    answer = requests.get("{url}/v3/cryptocurrency/quotes/latest?id=1", headers=key)
    coins = answer.json()["data"]
    frame = pd.DataFrame(coin["quote"][0] | {{"coin_id": coin["id"]}} for coin in coins)
    frame["last_updated"] = pd.to_datetime(frame["last_updated"]).dt.tz_localize(None)
    with open({str(project / "profiles.yml")!r}) as file:
        profile = json.load(file)["bench"]["outputs"]["bench"]
    login = {{name: profile[name] for name in ("host", "port", "user", "password", "sslmode")}}
    with redshift_connector.connect(database=profile["dbname"], **login) as connection:
        wr.redshift.to_sql(frame, connection, schema="public", table="plain_quote")


with DAG({dag_id!r}):
    PythonOperator(task_id="save-quote", python_callable=save_quote) >> {_dbt_task(project, "run")}
"""
