"""Whatever stock dbt builds, `init` and a release take. Stock dbt says what that is."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.fixtures.dbt import project as worker_project  # noqa: F401
from tests.fixtures.dbt import worker, write  # noqa: F401
from weirline import config, files, venvs
from weirline.dbt.command import Command
from weirline.dbt.job import Job
from weirline.dbt.probe import asking
from weirline.dbt.probe.inputs import NOTHING
from weirline.dbt.run import run
from weirline.errors import BadInput
from weirline.project.init import init
from weirline.releases import bundle, fetch, publishing

pytestmark = pytest.mark.slow

SECRET = "marker-of-a-secret"
ONE = "select 1 as id"
PROFILE = {"type": "redshift", "host": "127.0.0.1", "port": 1, "user": "u", "password": SECRET}
PROFILE |= {"dbname": "dev", "schema": "dbt"}
TREE = {
    "team/shop/dbt_project.yml": """
name: shop
profile: shop
model-paths: [models, ../common, "{{ var('more') }}", ../../far, "by/{{ target.type }}"]
seed-paths: [../common/data]
asset-paths: [images]
packages-install-path: "{{ env_var('PKG_DIR', 'vendor') }}"
flags: {allow_jinja_file_extensions: true}
""",
    "team/shop/vars.yml": "vars: {more: extra, region: eu}",
    "team/shop/.dbtignore": "models/draft.sql",
    "team/shop/profiles.yml": json.dumps({"shop": {"target": "a", "outputs": {"a": PROFILE}}}),
    "team/shop/models/day.sql": """
        select '{{ modules.datetime.date.fromisoformat(env_var('RUN_DAY')) }}'::text as day,
            '{{ var('cutoff').strftime('%Y%m%d') }}'::text as cutoff,
            {{ env_var('BATCH') | int + 1 }} as batch, '{{ var('region') }}'::text as region,
            '{{ env_var('AWS_DEFAULT_REGION') }}'::text as aws""",
    "team/shop/models/.old/hidden.sql": ONE,
    "team/shop/models/.old/hidden.yml": "\ufeffmodels: [{name: hidden, config: {tags: [old]}}]",
    "team/shop/models/.old/logins.yml": f"password: {SECRET}",
    "team/shop/models/.backup.sql": SECRET,
    "team/shop/models/node_modules/odd.sql": ONE,
    "team/shop/models/target/LOUD.SQL": ONE,
    "team/shop/models/jinja.sql.j2": ONE,
    "team/shop/models/draft.sql": "{{ broken",
    "team/shop/models/prod.env": SECRET,
    "team/shop/models/key.pem": SECRET,
    "team/shop/extra/extra.sql": ONE,
    "team/shop/by/redshift/typed.sql": ONE,
    "team/shop/images/logo.png": "",
    "team/shop/images/.env": SECRET,
    "team/shop/.env": f"TOKEN={SECRET}",
    "team/common/shared.sql": "select * from {{ ref('regions') }}",
    "team/common/data/regions.csv": "id\n1\n",
    "team/common/.env": SECRET,
    "team/library/dbt_project.yml": "name: library\nmodel-paths: [sql]",
    "team/library/.env": SECRET,
    "team/library/sql/lent.sql": ONE,
    "far/far.sql": ONE,
    "unlinked/not_followed.sql": ONE,
}
DAG = """
from airflow.sdk import DAG, task
from weirline.airflow import DbtRunOperator, DbtTaskGroup

with DAG("shop"):
    env = {"RUN_DAY": "{{ ds }}", "BATCH": task(lambda: 1, task_id="batch")()}
    DbtTaskGroup(vars="{rev: v2, cutoff: 2025-06-15}", env=env)["hidden"]
    DbtRunOperator.partial(task_id="each", vars="{rev: v2}").expand(env=[env])
"""
VARS = "{rev: v2, cutoff: 2025-06-15}"
ENV = {"RUN_DAY": "2026-02-03", "BATCH": "6"}


def repository(folder):
    """A package whose tag v1 has the model `first`, and v2 `second` as well."""
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=t@example.com"]
    write(folder, {"dbt_project.yml": "name: remote"})
    subprocess.run([*git, "init", "-qb", "main"], check=True)
    for tag, model in ("v1", "first"), ("v2", "second"):
        write(folder, {f"models/{model}.sql": ONE})
        for words in (["add", "."], ["commit", "-qm", tag], ["tag", tag]):
            subprocess.run([*git, *words], check=True)
    return folder.as_uri()


def with_secrets(folder):
    return [path for path in files.walk(folder, lambda _: False) if SECRET in path.read_text()]


def stock(folder, *words):
    command = [venvs.dbt() / "bin/dbt", "--quiet", *words, "--vars", VARS]
    done = subprocess.run(command, cwd=folder, env=os.environ | ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    top = write(tmp_path_factory.mktemp("source"), TREE)
    (top / "team/shop/models/link").symlink_to(top / "unlinked")
    remote = {"git": repository(top / "remote"), "revision": "{{ var('rev') }}"}
    packages = json.dumps({"packages": [{"local": "../library"}, remote]})
    return write(top / "team/shop", {"packages.yml": packages})


@pytest.mark.usefixtures("worker_project")
def test_a_project_builds_as_under_stock_dbt_and_its_secrets_stay_behind(
    source, tmp_path, warehouse, capsys
):
    root = tmp_path / "new"
    init(root, source)
    assert "models/.old/logins.yml, models/key.pem, models/link" in capsys.readouterr().err
    assert config.load(root).dbt.project == "dbt/team/shop"
    assert not with_secrets(root)

    # As if the team had written their secrets into the new project.
    write(root / "dbt", {name: text for name, text in TREE.items() if SECRET in text})
    with (root / config.FILE).open("a") as settings:
        settings.write('\n[dbt.env]\nAWS_DEFAULT_REGION = "eu-west-1"')
    write(root, {"dags/shop_dag.py": DAG, "dags/.hidden.py": SECRET})
    publishing.sync(warehouse.bucket, bundle.build(root, "local"))
    said = capsys.readouterr().err
    for name in ("dags/.hidden.py", "common/.env", "logins.yml", "draft.sql", "profiles.yml"):
        assert name in said
    assert "no current package-lock.yml" in said
    release = bundle.checkout(root, "local", tmp_path / "release")
    assert not with_secrets(tmp_path / "release")
    assert (release.path / "images/logo.png").exists()
    assert bundle.task_inputs(root, "local")["env"] == {"RUN_DAY": "2000-01-01", "BATCH": "1"}

    stock(source, "deps")
    listing = stock(source, "ls", "--output", "json", "--output-keys", "unique_id")
    wanted = {json.loads(line)["unique_id"] for line in listing.splitlines()}
    assert {"model.shop.hidden", "model.library.lent", "model.remote.second"} < wanted
    variables = yaml.safe_load(bundle.task_inputs(root, "local")["vars"])
    result = run(Job(Command("build", vars=variables)), env=ENV).check()
    assert result.nodes.keys() == wanted
    assert warehouse.query("select * from dbt.day") == [
        ("2026-02-03", "20250615", 7, "eu", "eu-west-1")
    ]
    chosen = Command("run", select=("tag:old", "path:../common"), vars=variables)
    assert run(Job(chosen), env=ENV).check().nodes.keys() == {
        "model.shop.hidden",
        "model.shop.shared",
    }


def test_folders_just_beside_a_project_stay_beside_dbt(tmp_path):
    tree = {
        "shop/dbt_project.yml": "name: shop\nmodel-paths: [../sql]\nversion: \"{{ var('b') }}\"",
        "shop/packages.yml": "packages: [{local: ../common}, {git: \"{{ env_var('URL') }}\"}]",
        "shop/README.md": "",
        "common/dbt_project.yml": "name: common",
        "common/packages.yml": "packages: [{local: ../deeper}]",
        "deeper/dbt_project.yml": "name: deeper",
        "sql/a.sql": ONE,
        "other/b.sql": ONE,
    }
    init(tmp_path / "new", write(tmp_path / "old", tree) / "shop")
    copied = [name for name in tree if (tmp_path / "new" / name.replace("shop/", "dbt/")).exists()]
    assert copied == list(tree)[:-1]


@pytest.fixture(scope="module")
def dbt(tmp_path_factory):
    with asking.start(venvs.dbt(), tmp_path_factory.mktemp("probe"), {}) as call:
        yield call


@pytest.fixture
def listing(tmp_path):
    """A project that lists one git package."""
    url = repository(tmp_path / "remote")

    def make(revision, name="packages.yml"):
        packages = json.dumps({"packages": [{"git": url, "revision": revision}]})
        return write(tmp_path / "p", {"dbt_project.yml": "name: p", name: packages})

    return make


def found(dbt, folder, *tasks, **shell):
    tasks = [NOTHING, *(NOTHING | task for task in tasks)]
    return dbt("release_files", folder=folder, tasks=tasks, shell=dict(os.environ) | shell)


def models(answer):
    return {name.rpartition("/")[2][:-4] for name in answer["files"] if name.endswith(".sql")}


def test_a_packages_revision_comes_from_a_task_the_shell_or_its_default(dbt, listing):
    folder = listing("{{ var('rev', env_var('REV', 'v1')) }}")
    assert models(found(dbt, folder, {"vars": "{other: 1}"})) == {"first"}
    assert models(found(dbt, folder, {}, {"vars": "{rev: v2}"})) == {"first", "second"}
    assert models(found(dbt, folder, {"env": {"REV": "v2"}})) == {"first", "second"}
    assert models(found(dbt, folder, REV="v2")) == {"first", "second"}
    with pytest.raises(BadInput, match="two tasks choose different dbt packages"):
        found(dbt, folder, {"vars": "{rev: v2}"}, {"vars": "{rev: main}"})
    with pytest.raises(BadInput, match="Required var 'rev'"):
        found(dbt, listing("{{ var('rev') }}"))
    assert {path.name for path in folder.iterdir()} == {"dbt_project.yml", "packages.yml"}


def test_installed_packages_serve_while_they_are_those_listed(dbt, listing, tmp_path):
    folder = listing("v1")
    stock(folder, "deps")
    shutil.move(tmp_path / "remote", tmp_path / "out of reach")
    answer = found(dbt, folder)
    assert (models(answer), answer["notes"]) == ({"first"}, [])

    os.utime(folder / "dbt_packages", (0, 0))  # as when the lock has been pulled since
    assert "could not be installed again" in found(dbt, folder)["notes"][0]
    with pytest.raises(BadInput, match="could not be installed:"):
        found(dbt, listing("v2"))
    (folder / "package-lock.yml").unlink()
    assert models(found(dbt, listing("v1"))) == {"first"}

    shutil.move(tmp_path / "out of reach", tmp_path / "remote")
    (folder / "packages.yml").unlink()
    assert models(found(dbt, listing("v2", "dependencies.yml"))) == {"first", "second"}


def test_each_tasks_folders_are_taken_and_absolute_ones_are_moved_in(dbt, tmp_path):
    settings = {
        "name": "p",
        "model-paths": ["{{ env_var('TEAM', 'a') }}", str(tmp_path / "far")],
        "packages-install-path": str(tmp_path / "vendor"),
    }
    tree = {"p/dbt_project.yml": json.dumps(settings), "vendor/v/dbt_project.yml": "name: v"}
    tree |= {f"{at}/{at[-1]}.sql": ONE for at in ("p/a", "p/b", "p/c", "far", "vendor/v/models")}
    answer = found(dbt, write(tmp_path, tree) / "p", {"env": {"TEAM": "b"}})
    assert models(answer) == {"a", "b", "r", "s"}

    texts = {name: Path(path).read_text() for name, path in answer["files"].items()}
    release = write(tmp_path / "release", texts | answer["texts"])
    for gone in ("far", "vendor"):
        shutil.rmtree(tmp_path / gone)
    for team in "ab":
        nodes = dbt("nodes", folder=release, task={"vars": "{}", "env": {"TEAM": team}})
        assert nodes.keys() == {f"model.p.{team}", "model.p.r", "model.v.s"}


def test_a_release_of_the_first_version_opens_with_its_packages(dbt, tmp_path):
    tree = {"dbt_project.yml": "name: p", "weirline-env.json": "{}"}
    tree |= {"dbt_packages/v/dbt_project.yml": "name: v", "dbt_packages/v/models/a.sql": ONE}
    archive = shutil.make_archive(tmp_path / "old", "zip", write(tmp_path / "old", tree))
    release = fetch.unpack((tmp_path / archive).read_bytes(), tmp_path / "new")
    assert dbt("nodes", folder=release.path, task=NOTHING).keys() == {"model.v.a"}


def test_a_folder_whose_packages_a_task_installs_keeps_the_same_nodes(worker_project, warehouse):  # noqa: F811
    tree = {
        "../common/beside.sql": ONE,
        "../unlinked/not_followed.sql": ONE,
        "../library/dbt_project.yml": "name: library",
        "../library/models/lent.sql": ONE,
        "models/own.sql": ONE,
        "dbt_project.yml": "{name: p, model-paths: [models, ../common]}",
        "packages.yml": "packages: [{local: ../library}]",
    }
    worker_project.write(tree)
    (worker_project.folder / "models/link").symlink_to("../../unlinked")
    built = worker_project.run().check().nodes
    assert built.keys() == {"model.p.own", "model.p.beside", "model.library.lent"}
