"""`weirline connect --profile`, with plain dbt."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from weirline import config, venvs
from weirline.cli import target
from weirline.cli.query import connect
from weirline.errors import BadInput
from weirline.releases import pointer

FILES = {
    "weirline.toml": 'name = "shop"',
    "dbt/dbt_project.yml": "{name: shop, profile: theirs}",
    "dbt/models/sources.yml": "sources: [{name: crm, database: lake, tables: [{name: people}]}]",
    "dbt/models/people.sql": "{{ config(materialized='table') }} "
    "select * from {{ source('crm', 'people') }}",
    "dbt/snapshots/s.yml": """snapshots: [{name: s, relation: ref('people'), config:
        {target_schema: dbt, unique_key: id, strategy: check, check_cols: all}}]""",
}


@pytest.fixture
def profile(warehouse, tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    (tmp_path / ".weirline").mkdir()
    live = SimpleNamespace(live=pointer.Move("r", "d", "g", 1, "sync", ""))
    monkeypatch.setattr(pointer, "read", lambda bucket: live)

    def printed(*words, env="local"):
        deployment = warehouse.deployment.model_copy(update={"env": env})
        attached = target.Target(tmp_path, config.load(tmp_path), deployment)
        monkeypatch.setattr(target, "attach", lambda _: attached)
        return CliRunner().invoke(connect, ["--profile", *words], catch_exceptions=False).stdout

    return printed


def test_plain_dbt_reads_a_raw_table_and_writes_no_live_one(profile, warehouse, tmp_path):
    warehouse.query("create schema crm")
    warehouse.query("create table crm.people as select 7 as id")
    (tmp_path / "dbt/profiles.yml").write_text(text := profile("--schema", "Mine"))
    assert profile("--schema", "mine") == text
    bare = {name: os.environ[name] for name in ("PATH", "DO_NOT_TRACK")}
    dbt = [venvs.dbt() / "bin/dbt", "build", "--no-send-anonymous-usage-stats"]
    done = subprocess.run(dbt, cwd=tmp_path / "dbt", env=bare, capture_output=True, text=True)
    assert "permission denied for schema dbt" in done.stdout  # The snapshot names a live schema.
    assert warehouse.admin("select id from mine.people") == [(7,)]


def test_on_aws_it_holds_no_secret(profile, tmp_path):
    (tmp_path / "weirline.toml").write_text('name = "shop"\n[env.prod]')
    output = yaml.safe_load(profile(env="prod"))["theirs"]["outputs"]["prod"]
    assert output["method"] == "iam_role" and output["sslmode"] == "verify-full"
    assert "password" not in output and output["schema"].startswith("dev_")


@pytest.mark.parametrize(("schema", "said"), [("DBT", "live release"), ("a b", "cannot name")])
def test_a_schema_that_is_live_or_no_name_is_refused(profile, schema, said):
    with pytest.raises(BadInput, match=said):
        profile("--schema", schema)
