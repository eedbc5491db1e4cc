import json
import os
import shutil
import subprocess
import zipfile

import pytest
from click.testing import CliRunner

from tests.fixtures.dbt import project as worker_project  # noqa: F401
from tests.fixtures.dbt import worker  # noqa: F401
from weirline.cli.releases import dag
from weirline.dbt.command import Command
from weirline.dbt.graph import Selection
from weirline.dbt.job import END, Job
from weirline.dbt.run import run
from weirline.errors import BadInput
from weirline.project import dag_file
from weirline.releases import bundle, check, contents, layout, publishing

pytestmark = pytest.mark.slow

MARKER = "marker-of-a-secret"
SELECTIONS = {
    "whole": {"source_freshness": True},
    "tagged": {"select": "tag:core"},
    "upstream": {"select": "+b"},
    "units": {"select": "test_type:unit"},
    "dotted": {"select": "sales.eu"},
    "less": {"select": "a+", "exclude": "test_type:generic both"},
    "named": {"selector": "versions"},
    "cautious": {"select": "a", "flags": ["--indirect-selection", "cautious", "--fail-fast"]},
    "optional": {"select": "optional", "vars": {"wanted": True, "day": "{{ ds }}"}},
    "spared": {"select": "people", "exclude": "tag:unused"},
    "aimed": {"select": "in_prod", "target": "prod"},
}
SCHEMA = """
sources:
  - name: raw
    config: {loaded_at_field: at, freshness: {error_after: {count: 1, period: day}}}
    database: "{{ env_var('RAW_DATABASE') }}"
    tables: [{name: events}]
models:
  - name: a
    config: {tags: [core]}
    columns: [{name: id, data_tests: [not_null]}]
  - name: people
    latest_version: 2
    versions: [{v: 1, config: {alias: old_people}}, {v: 2, config: {alias: new_people}}]
unit_tests:
  - {name: adds, model: b, given: [], expect: {rows: [{id: 1}]}}
"""
FILES = {
    "weirline.toml": 'name = "shop"\n[dbt.env]\nRAW_DATABASE = "dev"\n[env.prod]',
    "dbt/dbt_project.yml": """
name: shop
profile: theirs
models: {+database: "{{ env_var('RAW_DATABASE') }}"}
""",
    "dbt/selectors.yml": "selectors: [{name: versions, definition: people}]",
    "dbt/models/schema.yml": SCHEMA,
    "dbt/models/a.sql": "select id from {{ source('raw', 'events') }}",
    "dbt/models/e.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('a') }}",
    "dbt/models/b.sql": "select * from {{ ref('e') }}",
    "dbt/models/blank.sql": "",
    "dbt/models/sales.eu.sql": "select 1 as id",
    "dbt/models/logs/both.sql": "select * from {{ ref('a') }}, {{ ref('sales.eu') }}",
    "dbt/models/people_v1.sql": "select 1 as id",
    "dbt/models/people_v2.sql": "select '{{ env_var('WEIRLINE_INTERVAL_END') }}' as id",
    "dbt/models/off.sql": "{{ config(enabled=env_var('LAPTOP_ONLY', '') != '') }} select 1",
    "dbt/models/optional.sql": "{{ config(enabled=var('wanted', false)) }} select 1",
    "dbt/models/in_prod.sql": "{{ config(enabled=target.name == 'prod') }} select 1",
    "dbt/tests/agree.sql": "select * from {{ ref('a') }}, {{ ref('sales.eu') }}",
    "dbt/.env": f"LAPTOP_ONLY={MARKER}",
    ".env": f"LAPTOP_ONLY={MARKER}",
    "shared/dbt_project.yml": "name: shared\n",
    "shared/models/calendar.sql": "select 1 as day",
    "remote/dbt_project.yml": "name: remote\n",
    "remote/macros/one.sql": "{% macro one() %}1{% endmacro %}",
    "dags/.airflowignore": "helpers/\n",
    "dags/helpers/__init__.py": f"SELECTIONS = {SELECTIONS!r}",
    "dags/shop.py": """
from airflow.sdk import DAG, task
from helpers import SELECTIONS
from weirline.airflow import DbtTaskGroup, settings

with DAG(settings().name):
    for name, arguments in SELECTIONS.items():
        group = DbtTaskGroup(name, **arguments)
        if name == "tagged":
            task(lambda: 1, task_id="load")() >> group["a"]
            assert "load" in group["build"].upstream_task_ids
""",
    **dict.fromkeys(
        [
            *("dbt/models/.env", "dbt/target/run.sql", "dbt/logs/dbt.log", "dbt/.git/config"),
            *("dbt/profiles.yml", "dbt/models/prod.env", "dbt/macros/venv/pyvenv.cfg"),
            *("dbt/dbt_packages/stale/x.sql", "dbt/key.pem", "shared/.env", "shared/profiles.yml"),
            *("dags/.env", "dags/__pycache__/shop.pyc", "dags/.venv/lib.py"),
        ],
        MARKER,
    ),
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def index(folder):
    return json.loads((folder / layout.INDEX).read_text())


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("bundle") / "my café", FILES)
    git = ["git", "-C", root / "remote", "-c", "user.name=test", "-c", "user.email=t@example.com"]
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)
    packages = [{"local": "../shared"}, {"git": (root / "remote").as_uri(), "revision": "main"}]
    return write(root, {"dbt/packages.yml": json.dumps({"packages": packages})})


@pytest.fixture(scope="module")
def built(root):
    before = set((root / "dbt").rglob("*"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAPTOP_ONLY", "set")
        folder = bundle.build(root, "local")
    assert set((root / "dbt").rglob("*")) == before
    return shutil.copytree(folder, root.parent / "built")


@pytest.fixture(scope="module")
def drawn(built):
    graph = json.loads((built / layout.graph_file(index(built)["graph"])).read_text())

    def tasks(group, **selection):
        key = Selection(f"shop/{group}", max_tasks=300, **selection).key
        return {id: upstream for id, _, upstream in graph[key]["tasks"]}

    return tasks


def test_the_graph_is_the_one_that_the_environment_will_run(drawn):
    assert drawn("whole", source_freshness=True) == {
        "source.raw.events.freshness": [],
        "a": ["source.raw.events.freshness"],
        "a.test": ["a"],
        "b.unit_test": ["a.test"],
        "b": ["b.unit_test"],
        "sales.eu": [],
        "agree.test": ["a", "sales.eu"],
        "both": ["a.test", "agree.test", "sales.eu"],
        "people.v1": [],
        "people.v2": [],
        "shared.calendar": [],
    }


@pytest.mark.parametrize(
    ("group", "selection", "tasks"),
    [
        ("tagged", {"select": ["tag:core"]}, {"a", "a.test", "agree.test"}),
        ("upstream", {"select": ["+b"]}, {"a", "a.test", "agree.test", "b.unit_test", "b"}),
        ("units", {"select": ["test_type:unit"]}, {"b.unit_test"}),
        ("dotted", {"select": ["sales.eu"]}, {"sales.eu", "agree.test"}),
        (
            "less",
            {"select": ["a+"], "exclude": ["test_type:generic both"]},
            {"a", "agree.test", "b.unit_test", "b"},
        ),
        ("named", {"selector": "versions"}, {"people.v1", "people.v2"}),
        (
            "cautious",
            {"select": ["a"], "flags": ["--indirect-selection", "cautious"]},
            {"a", "a.test"},
        ),
        ("optional", {"select": ["optional"]}, {"optional"}),
        ("spared", {"select": ["people"], "exclude": ["tag:unused"]}, {"people.v1", "people.v2"}),
        ("aimed", {"select": ["in_prod"]}, {"in_prod"}),
    ],
)
def test_a_selection_means_what_it_means_to_dbt(drawn, group, selection, tasks):
    assert drawn(group, **selection).keys() == tasks


def test_a_release_holds_its_packages_and_no_leftovers(built):
    release = unzipped(built / layout.release_file(index(built)["release"]))
    dags = unzipped(built / layout.dags_file(index(built)["dags"]))
    assert {name for name in release if not name.startswith(("models/", "tests/"))} == {
        "dbt_project.yml",
        "selectors.yml",
        "package-lock.yml",
        "dbt_packages/shared/dbt_project.yml",
        "dbt_packages/shared/models/calendar.sql",
        "dbt_packages/remote/dbt_project.yml",
        "dbt_packages/remote/macros/one.sql",
        layout.VARIABLES,
    }
    assert dags.keys() == {
        ".airflowignore",
        "helpers/__init__.py",
        "shop.py",
        "weirline.toml",
        contents.SUPPLIED,
        layout.STANDBY,
        layout.INPUTS,
        layout.RELATIONS,
    }
    standby = json.loads(dags[layout.STANDBY])
    assert standby["triggers"]
    assert ["--select", "tag:core"] in [job["selection"] for job in standby["dbt"]]
    assert MARKER not in repr([release, dags])


@pytest.mark.usefixtures("worker_project")
def test_a_release_builds_its_packages_and_versions_with_no_git(built, warehouse):
    publishing.sync(warehouse.bucket, built)
    env = {"PATH": "/nowhere", "RAW_DATABASE": warehouse.deployment.warehouse.database, END: "2"}

    result = run(Job(Command("build", select=("people", "package:shared"))), env=env).check()

    tables = {node.relation.rpartition(".")[2] for node in result.nodes.values()}
    assert tables == {"old_people", "new_people", "calendar"}
    assert warehouse.query("select o.id, n.id::int from dbt.old_people o, dbt.new_people n") == [
        (1, 2)
    ]


def test_an_unchanged_tree_starts_no_process(root, built, monkeypatch):
    os.utime(root / "dbt/models/a.sql")
    write(root, {"dbt/README.md": "Not something that dbt reads."})
    monkeypatch.setattr(subprocess, "Popen", None)
    assert index(bundle.build(root, "local")) == index(built)


@pytest.fixture
def edit(root, built):
    changed = {}
    yield lambda files: write(root, changed.update(files) or files)
    for name in changed:
        (root / name).unlink()
    write(root, {name: FILES[name] for name in changed if name in FILES})


def test_a_change_to_sql_is_a_new_release_with_the_same_graph(root, built, edit):
    shutil.move(root / "remote", root / "unreachable")
    edit({"shared/models/calendar.sql": "select 2 as day"})
    before, after = index(built), index(bundle.build(root, "local"))
    shutil.move(root / "unreachable", root / "remote")
    assert {part for part in before if before[part] != after[part]} == {"release"}


GROUP = """
from airflow.sdk import DAG
from weirline.airflow import DbtTaskGroup

with DAG("other"):
    DbtTaskGroup({})
"""


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"dbt/models/b.sql": "select {{ ref('gone') }}"}, r"(?s)does not parse.*'gone'"),
        ({"dbt/models/b.sql": "{{ env_var('HOME_TOWN') }}"}, r"(?s)HOME_TOWN.*\[dbt.env\]"),
        ({"dags/bad.py": "import airflow, nonesuch  # dag"}, r"(?s)dags/bad.py.*nonesuch"),
        ({"dags/bad.py": GROUP.format("select='a ordres'")}, r"other/dbt.*'ordres' does not match"),
        ({"dags/x/profiles.yml": "p: {outputs: {dev: {password: abc}}}"}, "password in plain text"),
        ({"weirline.toml": 'name = "a"\ndbt.env.AIRFLOW__WEIRLINE__X = "x"'}, "cannot set AIRFLOW"),
        ({"dbt/dbt_project.yml": "name: [shop"}, "not valid YAML"),
    ],
)
def test_what_would_not_work_is_refused_with_its_cause(root, edit, files, message):
    edit(files)
    with pytest.raises(BadInput, match=message):
        bundle.build(root, "local")


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (contents, "MAX_FILES", "files"),
        (contents, "MAX_BYTES", "MB"),
        (check, "MAX_MODELS", "10 models"),
    ],
)
def test_a_project_past_a_limit_is_refused(root, built, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(BadInput, match=message):
        bundle.build(root, "prod")


@pytest.mark.parametrize("when", [["--schedule", "0 6 * * *"], ["--after", "raw_data.orders"]])
def test_an_option_alone_keeps_the_dag_s_schedule_and_other_option(tmp_path, monkeypatch, when):
    write(tmp_path, {"weirline.toml": 'name = "shop"', "dbt/dbt_project.yml": "name: shop"})
    monkeypatch.chdir(tmp_path)

    def written(*arguments):
        CliRunner().invoke(dag, arguments, catch_exceptions=False)
        return (tmp_path / "dags/shop_dag.py").read_text()

    with pytest.raises(BadInput, match="Give --schedule or --after"):
        written("--test-first")
    with_both = written(*when, "--only-changed", "--test-first")
    assert "test_first" not in written(*when, "--only-changed")
    assert written("--test-first") == with_both


def test_the_dag_file_takes_a_new_schedule_but_keeps_an_edit(tmp_path):
    write(
        tmp_path, {"weirline.toml": 'name = "shop"', "dbt/dbt_project.yml": "\ufeffname: shop\r\n"}
    )
    dag_file.write(tmp_path, "@hourly")
    path, dag_id = dag_file.write(tmp_path, " 0  6 * * * ")
    assert dag_id == "shop"
    assert '"0 6 * * *"' in path.read_text()
    for wrong in ("often", "0 0 30 2 *", '* * * * *")'):
        with pytest.raises(BadInput, match="cron"):
            dag_file.write(tmp_path, wrong)
    path.write_text(path.read_text().replace("DbtTaskGroup(", "DbtTaskGroup(per_task=True, "))
    with pytest.raises(BadInput, match="edited"):
        dag_file.write(tmp_path, "@daily")
