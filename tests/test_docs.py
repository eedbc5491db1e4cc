import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.fixtures import docs
from weirline import config, shipped
from weirline.cli.main import weirline

IMPORT_EACH = """
import runpy, sys
from airflow.sdk import DAG
made, init = [], DAG.__attrs_post_init__
DAG.__attrs_post_init__ = lambda dag: (made.append(dag), init(dag))[1]
for file in sys.argv[1:]:
    runpy.run_path(file)
    assert made.pop().tasks, file
"""


@pytest.mark.parametrize("arguments", docs.commands(), ids=" ".join)
def test_each_command_is_one_that_weirline_takes(arguments, tmp_path, monkeypatch):
    shutil.copytree(docs.EXAMPLE, tmp_path, dirs_exist_ok=True)
    project = tmp_path / "project"
    for folder in (project, tmp_path / "my-dbt-project"):
        folder.mkdir()
    for name in ("latest.json", "history.json", "orders.csv"):
        (project / name).touch()
    name, *rest = arguments
    monkeypatch.chdir(tmp_path if "analytics" in rest else project)
    assert weirline.get_command(None, name).make_context(name, rest).params is not None


@pytest.mark.parametrize(("page", "text"), docs.blocks("toml"))
def test_each_setting_loads(page, text, tmp_path):
    named = text if text.startswith("name =") else f'name = "shop"\n{text}'
    (tmp_path / config.FILE).write_text(named)
    assert config.load(tmp_path).name


def test_each_python_example_makes_a_dag_with_tasks(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    files = []
    for number, (page, text) in enumerate(docs.blocks("python")):
        files.append(tmp_path / f"{page}-{number}.py")
        files[-1].write_text(text)
    done = subprocess.run([sys.executable, "-c", IMPORT_EACH, *files], capture_output=True)
    assert files
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("page", docs.PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for name, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    readme = shipped.path("README.md")
    paths = (page.relative_to(readme.parent) for page in docs.PAGES[1:])
    assert [path for path in paths if f"({path})" not in readme.read_text()] == []


@pytest.mark.parametrize(("page", "text"), docs.blocks("json", docs.GUIDES))
def test_each_policy_is_json(page, text):
    assert json.loads(text)["Statement"]


def test_each_file_that_a_guide_takes_from_the_example_is_there():
    named = {word for words in docs.typed(docs.GUIDES) for word in words if word.startswith("../")}
    assert named
    assert [name for name in named if not (docs.EXAMPLE / name.removeprefix("../")).exists()] == []


def test_each_macro_and_model_that_an_example_names_exists():
    files = [*shipped.path("dbt").rglob("*.sql"), *docs.EXAMPLE.rglob("*.sql")]
    macros = {name for file in files for name in re.findall(r"macro (\w+)\(", file.read_text())}
    examples = "".join(text for kind in ("python", "sql") for _, text in docs.blocks(kind))
    assert set(re.findall(r'macro="(\w+)"', examples)) <= macros
    models = re.findall(r"""(?:ref|model_asset)\(["'](\w+)""", examples)
    assert models
    assert set(models) <= {file.stem for file in files}


def test_each_file_of_the_repository_that_a_page_names_exists():
    text = "".join(page.read_text() for page in docs.REFERENCE)
    named = set(re.findall(r"`((?:bench|tests|stacks|lambda|dbt/macros)/[\w/.]+)`", text))
    assert named
    assert [name for name in named if not shipped.path(name).exists()] == []


def test_the_guides_dbt_project_makes_a_project(tmp_path):
    arguments = ["init", str(tmp_path / "shop"), "--dbt-project", str(docs.EXAMPLE / "analytics")]
    done = subprocess.run([sys.executable, "-m", "weirline", *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert (tmp_path / "shop/dags/revenue_dag.py").exists()
