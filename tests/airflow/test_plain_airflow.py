"""A team's own Airflow 3: weirline from its wheel, outside the checkout, with no stack."""

import json
import os
import sqlite3
import subprocess
import sys

import pytest

from tests.fixtures.dbt import write
from weirline import shipped, venvs
from weirline.warm import place

pytestmark = pytest.mark.slow

DAGS = """
from airflow.sdk import DAG
from weirline.airflow import DbtTaskGroup

with DAG("together"):
    DbtTaskGroup(dir="shop", dbt_bin={dbt!r})

with DAG("apart"):
    DbtTaskGroup(dir="shop", dbt_bin={dbt!r}, select="+b", per_task=True)
"""
SHOP = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "models/a.sql": "select 1 as id",
    "models/a.yml": "models: [{name: a, columns: [{name: id, data_tests: [unique]}]}]",
    "models/b.sql": "select id + 1 as id from {{ ref('a') }}",
    "models/c.sql": "select 3 as id",
}


@pytest.fixture
def theirs(tmp_path, warehouse):
    """Run a program of an environment that has only Airflow and the wheel."""
    venvs.uv("build", "--wheel", "--out-dir", str(tmp_path), str(shipped.path("")))
    venvs.uv("venv", "--python", sys.executable, str(tmp_path / "venv"))
    wanted = ["apache-airflow", *map(str, tmp_path.glob("*.whl"))]
    pins = ("--constraint", str(shipped.path("requirements/dev.txt")))
    venvs.uv("pip", "install", "--python", str(tmp_path / "venv"), *pins, *wanted)
    (tmp_path / "tmp").mkdir()
    env = {
        "PATH": os.defpath,
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path / "tmp"),
        "WEIRLINE_CACHE": str(venvs.cache()),
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "SSL_CERT_FILE": os.environ["SSL_CERT_FILE"],  # the stand-in's
    }

    def run(program, *words):
        command = [tmp_path / "venv/bin" / program, *words]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=tmp_path, env=env, timeout=600, **output)

    yield run
    place.stop_all(tmp_path / "tmp")


def test_a_group_runs_from_its_graph_file_and_not_from_a_stale_one(theirs, tmp_path, warehouse):
    at = warehouse.deployment.warehouse
    warehouse.instance.logins.set_password("ana", "Password1")
    warehouse.admin(f'grant "{at.user}" to ana')
    output = {"type": "redshift", "host": at.host, "port": at.port, "dbname": at.database}
    output |= {"user": "ana", "password": "Password1", "schema": "dbt"}
    profiles = json.dumps({"shop": {"target": "t", "outputs": {"t": output}}})
    shop = write(tmp_path / "dags/shop", SHOP | {"profiles.yml": profiles})
    write(tmp_path, {"dags/shops.py": DAGS.format(dbt=str(venvs.dbt() / "bin/dbt"))})

    for words in (["weirline", "graph", shop], ["airflow", "db", "migrate"]):
        assert (done := theirs(*words)).returncode == 0, done.stdout

    def states(dag):
        done = theirs("airflow", "dags", "test", dag)
        with sqlite3.connect(tmp_path / "airflow.db") as database:
            query = "select task_id, state from task_instance where dag_id = ? order by start_date"
            return dict(database.execute(query, [dag])), done

    found, done = states("together")
    assert done.returncode == 0, done.stdout
    assert {found[f"dbt.{name}"] for name in ("a", "a.test", "b", "c", "verdict")} == {"success"}
    assert warehouse.admin("select b.id, c.id from dbt.b, dbt.c") == [(2, 3)]

    write(shop, {"models/b.sql": "select c.id from {{ ref('a') }}, {{ ref('c') }} c"})
    found, done = states("apart")
    assert found == {"dbt.a": "failed", "dbt.a.test": "upstream_failed", "dbt.b": "upstream_failed"}
    assert f"Run `weirline graph {shop}`" in done.stdout
