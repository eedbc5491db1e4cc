"""What all commands have in common."""

import subprocess
import sys

import pytest

from weirline.cli.main import weirline

REPORTING = (
    "up down run sql connect load backfill coins report sync releases rollback dag doctor "
    "status cost history preview upgrade graph restore undo forget orphans monitors lineage"
)
CALLS = [
    "run a-dag",
    "sql select",
    "connect",
    "load --rebuild",
    "backfill --from 2026-03-01 --to 2026-03-02",
    "report",
    "sync",
    "releases",
    "rollback",
    "dag --schedule @daily",
    "dbt ls",
    "secret API_KEY",
    "doctor",
    "status",
    "cost",
    "image",
    "lineage orders.id",
]


def test_every_command_takes_env_and_those_that_report_take_json():
    for name, command in weirline.commands.items():
        options = {option for parameter in command.params for option in parameter.opts}
        assert "--env" in options, name
        assert ("--json" in options) == (name in REPORTING.split()), name


@pytest.mark.parametrize("call", CALLS)
def test_a_wrong_environment_or_file_exits_2_with_its_cause_and_no_output(cli, tmp_path, call):
    def refusal(*options):
        status, out, err = cli(*call.split(), *options)
        assert (status, out) == (2, "")
        return err

    assert "Did you mean local" in refusal("--env", "lokal")
    (tmp_path / "weirline.toml").write_text('nmae = "trial"')
    assert "Did you mean name" in refusal()
    (tmp_path / "weirline.toml").unlink()
    assert "weirline init" in refusal()


def test_no_command_needs_what_only_workers_have():
    script = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["pyarrow", "numpy", "pandas", "psycopg2", "pymysql", "airflow"]))
for package in ("weirline.cli", "weirline.operate"):
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(found.name)
import weirline.sources.copies.dbt_sources, weirline.releases.orphans, weirline.local.samples
import weirline.lineage.report
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
