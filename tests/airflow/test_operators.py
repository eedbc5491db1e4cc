# ruff: noqa: F811
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import boto3
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.execution_time.context import OutletEventAccessors

from tests.fixtures.dbt import GATED, gate, project, until, worker, write  # noqa: F401
from weirline import airflow as w
from weirline.airflow import assets, base_operator, connection_profile
from weirline.dbt.job import END, START
from weirline.deployment import VARIABLE
from weirline.errors import BadInput

pytestmark = pytest.mark.usefixtures("warehouse")

DAY = datetime(2024, 3, 1, tzinfo=UTC)
AWKWARD = """it's "so" $(x) `y` \\ é😀: #"""
MARKER = "Marker-pass'word-\"91"


class Task:
    """An operator with what Airflow gives it, rendered as Airflow renders it."""

    def __init__(self, kind, project, **arguments):
        with DAG("d", default_args={"dir": project.folder}):
            self.operator = kind(task_id="t", **arguments)
        self.xcom, self.lines = {}, []
        self.operator.on_line = self.lines.append
        run = SimpleNamespace(
            dag_id="d", run_id="r", start_date=DAY, run_after=DAY, logical_date=DAY
        )
        run.data_interval_start, run.data_interval_end = DAY, DAY + timedelta(days=1)
        run.clear_number = 0
        ti = SimpleNamespace(task_id="t", map_index=-1, try_number=1, max_tries=0)
        ti.xcom_push = self.xcom.__setitem__
        self.context = {"dag_run": run, "ti": ti, "outlet_events": OutletEventAccessors()}
        self.context |= {"ds": "2024-03-01", "upstream": AWKWARD}
        self.operator.render_template_fields(self.context)

    def execute(self):
        self.summary = self.operator.execute(self.context)
        return self

    @property
    def log(self):
        return "\n".join(line.text for line in self.lines)


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_all_twelve_run_a_read_only_project_and_get_their_vars_intact(project, warehouse):
    """dbt_project.yml and packages.yml, which every command reads, fail unless the var is exact."""
    check = "var('v') == env_var('E') and var('v').endswith(' 2024-03-01')"
    project.write(
        {
            "dbt_project.yml": f"""
name: p
profile: theirs
clean-targets: [models_built]
version: "{{{{ '1.0.0' if {check} else 'wrong' }}}}"
""",
            "packages.yml": f"""
packages: [{{local: "{{{{ '../shared' if {check} else 'wrong' }}}}"}}]""",
            "../shared/dbt_project.yml": "name: shared",
            "../shared/macros/m.sql": """
                {% macro say(x) %}{{ log(x ~ '|' ~ var('v'), true) }}{% endmacro %}""",
            "models_built/kept": "",
            "seeds/s.csv": "id,at\n1,2999-01-01 00:00:00\n",
            "models/a.sql": """{{ shared.say('model') }} select id,
                '{{ env_var("WEIRLINE_INTERVAL_START") }}'::timestamp as since
                from {{ ref('s') }}""",
            "models/a.yml": """
models: [{name: a, columns: [{name: id, data_tests: [unique]}]}]
sources:
  - name: raw
    schema: dbt
    tables:
      - name: s
        config: {loaded_at_field: '"at"', freshness: {error_after: {count: 1, period: day}}}
snapshots:
  - {name: snap, relation: ref('s'), config: {unique_key: id, strategy: check, check_cols: all}}
""",
        }
    )
    for path in listing(project.folder):
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = listing(project.folder)
    value = "{{ upstream }} {{ ds }}"
    given = {"vars": {"v": value}, "env": {"E": value}}

    done = {
        kind: Task(getattr(w, f"Dbt{kind}Operator"), project, **given).execute()
        for kind in (
            *("Deps", "Debug", "Seed", "Run", "Test", "Snapshot", "SourceFreshness"),
            *("Build", "Compile", "DocsGenerate", "Clean"),
        )
    }
    macro = Task(w.DbtRunOperationOperator, project, macro="say", args={"x": value}, **given)

    exact = f"{AWKWARD} 2024-03-01"
    assert f"{exact}|{exact}" in macro.execute().log
    assert f"model|{exact}" in done["Run"].log
    assert "All checks passed" in done["Debug"].log
    assert done["Build"].summary["counts"] == {"success": 3, "pass": 1}
    assert done["SourceFreshness"].summary["counts"] == {"pass": 1}
    assert warehouse.query("select id, since from dbt.a") == [(1, datetime(2024, 3, 1))]
    page = boto3.client("s3").get_object(Bucket=warehouse.bucket, Key="docs/index.html")["Body"]
    assert b'"model.p.a"' in page.read()
    events = done["Build"].context["outlet_events"][assets.BUILT].asset_alias_events
    assert {event.dest_asset_key.uri for event in events} == {
        w.model_asset(name).uri for name in ("s", "a", "snap")
    }
    assert not done["Compile"].operator.outlets
    assert (listing(project.folder), project.scratch()) == (before, [])


def test_clean_needs_no_clean_targets(project):
    assert Task(w.DbtCleanOperator, project).execute().summary["ok"]


def test_deps_asks_the_hub_that_the_task_names(project, tmp_path):
    version = {
        "name": "m",
        "version": "1.0.0",
        "packages": [],
        "downloads": {"tarball": "unused"},
        "require_dbt_version": [],
        "_source": {},
    }
    index = {"name": "m", "namespace": "us", "versions": {"1.0.0": version}}
    write(tmp_path, {"api/v1/index.json": '["us/m"]', "api/v1/us/m.json": json.dumps(index)})
    project.write({"packages.yml": "packages: [{package: us/m, version: 1.0.0}]"})
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as hub:
        project.threads.submit(hub.serve_forever)
        env = {"DBT_PACKAGE_HUB_URL": f"http://127.0.0.1:{hub.server_port}/"}
        env["https_proxy"] = "http://127.0.0.1:1"  # so that the real hub is never asked
        try:
            assert Task(w.DbtDepsOperator, project, env=env, flags="--lock").execute().summary["ok"]
        finally:
            hub.shutdown()


def test_a_connections_target_is_named_as_the_graph_was_drawn(project, warehouse, monkeypatch):
    extra = {"iam": True, "serverless_work_group": warehouse.deployment.warehouse.identifier}
    connection(monkeypatch, warehouse, extra=json.dumps(extra))
    project.models(a="select '{{ target.name }}'::varchar as name")
    Task(w.DbtRunOperator, project, conn_id="c").execute()
    assert warehouse.query("select name from dbt.a") == [(warehouse.deployment.env,)]


def test_a_seed_loads_twice_from_a_project_that_has_moved(project, warehouse):
    project.write({"seeds/s.csv": "id\n1\n"})
    Task(w.DbtSeedOperator, project).execute()
    project.folder = shutil.move(project.folder, project.folder.with_name("elsewhere"))
    for _ in range(2):
        Task(w.DbtSeedOperator, project).execute()
    assert warehouse.query("select id from dbt.s") == [(1,)]


def test_airflow_dbts_arguments_keep_their_meaning(project, warehouse):
    project.models(a="{{ config(materialized='incremental') }} select 1 as id", b="select nope")
    project.write(
        {
            "models/a.yml": "models: [{name: a, columns: [{name: id, data_tests: [not_null]}]}]",
            "tests/mine.sql": "select 1 from {{ ref('a') }} where '{{ target.name }}' <> 'prod'",
        }
    )

    def rows(**arguments):
        Task(w.DbtRunOperator, project, models="a", dbt_bin="dbt", **arguments).execute()
        return len(warehouse.query("select id from dbt.a"))

    assert [rows(), rows(full_refresh="{{ 1 > 2 }}"), rows(full_refresh=True)] == [1, 2, 1]
    assert (
        "not_null" not in Task(w.DbtTestOperator, project, data=True, target="prod").execute().log
    )
    assert "mine" not in Task(w.DbtTestOperator, project, schema=True).execute().log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"select": "qoute"}, "'qoute' matches no"),
        ({"select": "{{ '' }}"}, "selection is empty"),
        ({"select": []}, "selection is empty"),
        ({"vars": "a: b: c"}, "vars is not valid YAML"),
        ({"env": ["A=1"]}, "env must be a dictionary"),
        ({"env": {"A=": "1"}}, "env cannot hold 'A='"),
        ({"full_refresh": "maybe"}, "must be true or false"),
        ({"flags": "--x 'y"}, "flags"),
    ],
)
def test_a_wrong_call_fails_with_its_cause_and_is_not_retried(project, arguments, cause):
    project.models(quote="select 1 as id")
    with pytest.raises(AirflowFailException, match=cause):
        Task(w.DbtRunOperator, project, **arguments).execute()


def test_on_kill_cancels_the_query_and_fails_the_task(project, gate):
    project.models(slow=GATED)
    task = Task(w.DbtRunOperator, project)
    running = project.threads.submit(task.execute)
    until(gate.waiting)

    task.operator.on_kill()

    with pytest.raises(AirflowException, match="was stopped") as caught:
        running.result()
    assert not isinstance(caught.value, AirflowFailException)
    until(lambda: not gate.waiting())


def connection(monkeypatch, warehouse, **fields):
    at = warehouse.deployment.warehouse
    fields |= {"conn_type": "redshift", "host": at.host, "port": at.port, "schema": at.database}
    monkeypatch.setenv("AIRFLOW_CONN_C", json.dumps(fields))


@pytest.mark.parametrize("source", ["connection", "profiles.yml"])
def test_a_password_is_in_no_log_file_command_line_or_xcom(
    project, warehouse, gate, monkeypatch, source
):
    at = warehouse.deployment.warehouse
    warehouse.instance.logins.set_password("ana", MARKER)
    warehouse.admin(f'grant "{at.user}" to ana')
    if source == "connection":
        connection(monkeypatch, warehouse, login="ana", password=MARKER)
        arguments = {"conn_id": "c"}
    else:
        output = {"type": "redshift", "host": at.host, "port": at.port, "dbname": at.database}
        output |= {"user": "ana", "schema": "dbt", "password": "{{ env_var('PW') }}"}
        project.write({"conf/profiles.yml": json.dumps({"mine": {"outputs": {"t": output}}})})
        arguments = {"profiles_dir": "conf", "target": "t", "env": {"PW": MARKER}}
    # The database's error repeats the password.
    warehouse.admin("create table public.leak as select %s::text as p", MARKER)
    warehouse.admin("grant select on public.leak to public")
    project.models(slow=GATED, a="-- {{ ref('slow') }}\nselect p::int from public.leak")
    task = Task(w.DbtRunOperator, project, flags="--debug", **arguments)
    running = project.threads.submit(task.execute)
    until(gate.waiting)
    files = [path.read_bytes() for path in project.worker.rglob("*") if path.is_file()]
    seen = [files, [(job.cmdline(), job.environ()) for job in project.jobs()]]

    gate.open()

    with pytest.raises(AirflowException, match=r'model\.p\.a: (?s:.*)"\*\*\*\*\*"') as caught:
        running.result()
    assert list(task.xcom["dbt"]["failed"]) == ["model.p.a"]
    assert "create  table" in task.log or "create table" in task.log
    assert "Marker" not in repr([seen, task.log, task.xcom, caught.value])
    assert warehouse.admin("select tableowner from pg_tables where tablename = 'slow'") == [
        ("ana",)
    ]


def test_a_connection_can_log_in_by_iam_where_there_is_no_stack(project, warehouse, monkeypatch):
    extra = {"iam": "True", "serverless_work_group": warehouse.deployment.warehouse.identifier}
    connection(
        monkeypatch, warehouse, extra=json.dumps(extra | {"schema": "other", "threads": "2"})
    )
    monkeypatch.delenv(VARIABLE)
    project.models(a="select 1 as id")

    assert "2 threads" in Task(w.DbtRunOperator, project, conn_id="c").execute().log

    assert warehouse.query("select id from other.a") == [(1,)]
    connection(monkeypatch, warehouse, login="ana")
    with pytest.raises(BadInput, match="has no password"):
        connection_profile.from_connection("c", None)


def test_the_warm_process_has_one_thread_and_a_job_fits_a_micro_worker(project, gate):
    project.models(slow=GATED)
    running = project.threads.submit(Task(w.DbtRunOperator, project).execute)
    until(gate.waiting)
    (job,) = project.jobs()
    threads = job.parent().num_threads()
    # Forks share pages, and this measure counts each page once.
    family = [job.parent(), job, *job.children(recursive=True)]
    held = sum(process.memory_full_info().pss for process in family)
    gate.open()
    running.result()
    assert threads == 1
    assert len(family) == 4  # with the keeper and dbt
    assert held < 450 << 20


def test_any_name_gives_a_valid_asset_of_its_own():
    names = ["self", "a b", "a%20b", "a/b", "a.v2", "é", "x://y", "A", "a", "a?", "a#", "a/"]
    made = [w.model_asset(name, package) for name in names for package in (None, "a", "b")]
    assert len({asset.uri for asset in made}) == len({asset.name for asset in made}) == len(made)


def test_a_packages_model_has_an_asset_apart_from_the_projects_of_that_name(project):
    project.models(orders="select 1 as id")
    project.write(
        {
            "packages.yml": "packages: [{local: shop}]",
            "dbt_packages/shop/dbt_project.yml": "name: shop",
            "dbt_packages/shop/models/orders.sql": "{{ config(alias='theirs') }} select 1 as id",
        }
    )
    task = Task(w.DbtRunOperator, project).execute()
    events = task.context["outlet_events"][assets.BUILT].asset_alias_events
    assert {e.extra["relation"].split(".")[-1]: e.dest_asset_key.uri for e in events} == {
        "orders": w.model_asset("orders").uri,
        "theirs": w.model_asset("orders", package="shop").uri,
    }


def test_a_model_that_filters_on_no_interval_is_never_green(project):
    start, end = (f"'{{{{ env_var('{name}') }}}}'" for name in (START, END))
    project.models(
        filters=f"select * from (select '2024'::varchar as t) r where t >= {start} and t < {end}",
        as_of=f"select {end}::timestamp as t",
    )
    task = Task(w.DbtRunOperator, project)
    task.context["dag_run"].data_interval_end = DAY
    with pytest.raises(AirflowException, match=r"(?s)model\.p\.filters.*has no schedule"):
        task.execute()
    assert task.xcom["dbt"]["counts"] == {"success": 1, "error": 1}


def test_a_task_imports_nothing_heavy():
    code = """
import sys, airflow.sdk
airflow.sdk.BaseOperator, airflow.sdk.Asset
before = set(sys.modules)
from weirline.airflow import DbtRunOperator
import weirline.dbt.run
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""
    added = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(added.stdout.split()) - sys.stdlib_module_names <= {"weirline", "airflow"}
    assert base_operator.DEPLOYED == VARIABLE


def test_jinja_that_comes_in_through_a_template_stays_text(project, warehouse):
    said = "{{ 6 * 7 }} {% if x %} {# {{{ ds"
    project.models(a="""select '{{ var("said") }}' as said, {{ var("meant") }} as meant""")
    written = {"said": "{{ upstream }}", "meant": "{% raw %}{{ 6 * 7 + 1 }}{% endraw %}"}
    task = Task(w.DbtRunOperator, project, vars=written)
    task.operator.vars["said"] = said
    task.execute()
    assert warehouse.admin("select said, meant from dbt.a") == [(said, 43)]
