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

with DAG("with_vars"):
    DbtTaskGroup(dir="shop", dbt_bin={dbt!r}, vars={{"said": "Planted-value"}})
"""
# Airflow imports this file when it starts, and from then on says that it is another version.
UNTESTED = {"config/airflow_local_settings.py": "import airflow; airflow.__version__ = '3.99.0'"}
# `airflow dags test` tells no listener that its run has ended. This does, as a scheduler would,
# and then says whether anything in Airflow's database has changed.
END_THE_RUN = """
import sqlite3
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session

before = list(sqlite3.connect("airflow.db").iterdump())
with create_session() as session:
    run = session.query(DagRun).order_by(DagRun.id.desc()).first()
    run.dag = DBDagBag().get_dag_for_run(run, session=session)
    run.notify_dagrun_state_changed("task_failure")
print("same" if list(sqlite3.connect("airflow.db").iterdump()) == before else "written")
"""
TWICE = "select 1 as id union all select 1 -- {{ var('said', '') }}"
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


@pytest.fixture
def states(theirs, tmp_path, warehouse):
    """Test a DAG, and give its tasks' states and the process that ran them."""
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
        with sqlite3.connect(tmp_path / "airflow.db") as database:
            database.executescript("delete from xcom; delete from task_instance")
        done = theirs("airflow", "dags", "test", dag)
        with sqlite3.connect(tmp_path / "airflow.db") as database:
            query = "select task_id, state from task_instance where dag_id = ? order by start_date"
            return dict(database.execute(query, [dag])), done

    return states


def test_a_group_runs_from_its_graph_file_on_any_airflow(theirs, states, tmp_path, warehouse):
    """The steps share one installation, which takes longer to make than they do to run."""
    green(states("together"), warehouse)
    red(states, tmp_path)
    assert theirs("python", "-c", END_THE_RUN, "scheduler").stdout.endswith("written\n")
    assert read(tmp_path, "select state from task_instance where task_id = 'dbt.b'") == [
        ("upstream_failed",)
    ]

    write(tmp_path, UNTESTED)
    warehouse.admin("drop schema dbt cascade")
    green(states("together"), warehouse)
    red(states, tmp_path)
    assert theirs("python", "-c", END_THE_RUN, "scheduler").stdout.endswith("same\n")
    ((xcoms,),) = read(tmp_path, "select group_concat(value) from xcom")
    assert "-- *****" in xcoms and "Planted" not in xcoms

    shop = write(
        tmp_path / "dags/shop",
        {"models/b.sql": "select c.id from {{ ref('a') }}, {{ ref('c') }} c"},
    )
    found, done = states("apart")
    assert found == {"dbt.a": "failed", "dbt.a.test": "upstream_failed", "dbt.b": "upstream_failed"}
    assert f"Run `weirline graph {shop}`" in done.stdout


def read(home, query):
    with sqlite3.connect(home / "airflow.db") as database:
        return database.execute(query).fetchall()


def red(states, home):
    """A test fails, so the run is red, and the model behind it is not built."""
    write(home / "dags/shop", {"models/a.sql": TWICE})
    found, done = states("with_vars")
    write(home / "dags/shop", SHOP)
    assert done.returncode == 1, done.stdout
    assert found == {
        **dict.fromkeys(("dbt.a", "dbt.c", "dbt.assets"), "success"),
        **dict.fromkeys(("dbt.build", "dbt.a.test", "dbt.b", "dbt.verdict"), "failed"),
    }, done.stdout


def green(ran, warehouse):
    found, done = ran
    assert done.returncode == 0, done.stdout
    assert {found[f"dbt.{name}"] for name in ("a", "a.test", "b", "c", "verdict")} == {"success"}
    assert warehouse.admin("select b.id, c.id from dbt.b, dbt.c") == [(2, 3)]
