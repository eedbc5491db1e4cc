import re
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
    project = tmp_path / "project"
    for folder in (project, tmp_path / "my-dbt-project"):
        folder.mkdir()
    for name in ("latest.json", "history.json", "orders.csv"):
        (project / name).touch()
    monkeypatch.chdir(project)
    name, *rest = arguments
    assert weirline.commands[name].make_context(name, rest).params is not None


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
    readme = shipped.path("README.md").read_text()
    assert [page.name for page in docs.PAGES[1:] if f"(docs/{page.name})" not in readme] == []
