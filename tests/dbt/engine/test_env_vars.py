import datetime
import os

import pytest

from tests.dbt.speedups.test_parse_cache import alias
from weirline.dbt.command import Command
from weirline.dbt.engine import env_vars
from weirline.dbt.job import Job
from weirline.dbt.runner import Local

pytestmark = pytest.mark.slow


def test_variables_win_in_order(tmp_path, monkeypatch):
    worker = {"AWS_REGION": "us-east-1", "OF_TASK": "task", "OF_WORKER": "worker", "ALONE": "kept"}
    monkeypatch.setattr(os, "environ", dict(worker))
    project = dict.fromkeys(("AWS_REGION", "OF_TASK", "OF_WORKER"), "eu-west-1")
    env = env_vars.of_job(Job(Command("run"), env_names=("OF_TASK",)), tmp_path, project)
    assert [env[name] for name in worker] == ["eu-west-1", "task", "eu-west-1", "kept"]
    assert os.environ == worker  # The job still finds its bucket and its warehouse.


def test_a_workers_variable_is_hidden_wherever_its_name_says_so(tmp_path, monkeypatch):
    names = ("CRM_PASSWORD_PROD", "CRM_APIKEY", "PGPASSWORD", "TOKENIZER", "SORT_KEY_COLUMN")
    monkeypatch.setattr(os, "environ", {name: name[:6] for name in names})
    monkeypatch.setattr(env_vars.report, "hide", (hidden := []).append)
    env_vars.of_job(Job(Command("run")), tmp_path, {})
    assert hidden == [name[:6] for name in names[:3]]


def test_only_the_projects_own_dotenv_is_read(project, monkeypatch):
    project.models(a="{{ config(alias=env_var('A', 'x') ~ env_var('B', 'x')) }} select 1")
    project.write({"../.env": "A=stray\nB=stray"})
    monkeypatch.chdir(project.folder.parent)
    assert alias(project, runner=Local(warm=False)) == "xx"
    project.write({".env": "\ufeffA=own\r\nB=own"})
    assert alias(project, env={"B": "task"}) == "owntask"


def test_dbts_newer_names_for_variables_do_not_outrank_the_tasks_arguments(project):
    project.models(a="{{ config(alias=target.name) }} select 1")
    assert alias(project, env={"DBT_ENGINE_TARGET": "ci"}) == "ci"
    assert alias(project, target="prod", env={"DBT_ENGINE_TARGET": "ci"}) == "prod"


def test_vars_keep_their_types(project):
    project.models(a="{{ config(alias=var('d').strftime('t%Y%m%d') ~ var('m')[1]) }} select 1")
    assert alias(project, vars={"d": datetime.date(2025, 6, 15), "m": {1: "x"}}) == "t20250615x"
