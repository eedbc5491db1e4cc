import json
import sys
from pathlib import Path

import pytest

from weirline import venvs
from weirline.dbt.command import Command
from weirline.dbt.job import Job, Profile
from weirline.dbt.results import Node, Result
from weirline.dbt.run import run
from weirline.dbt.runner import Local
from weirline.errors import BadInput, WeirlineError


def python_alone(folder, **installed):
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to(Path(sys.executable).resolve())
    (folder / "pyvenv.cfg").write_text(f"home = {Path(sys.executable).resolve().parent}")
    packages = folder / "lib/python{}.{}/site-packages".format(*sys.version_info)
    for name, version in installed.items():
        (info := packages / f"{name}-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    return Local(venv=folder, warm=False)


def test_a_process_that_cannot_start_is_a_failure_with_its_last_words(tmp_path):
    runner = python_alone(tmp_path, dbt_core="1.12.0", dbt_redshift="1.11.0")
    result = run(Job(Command("run"), "."), runner)
    assert "died" in result.error
    assert "No module named" in result.error


@pytest.mark.parametrize(
    ("installed", "named"),
    [
        ({"dbt_core": "1.10.9", "dbt_redshift": "1.10.1"}, "has dbt-core 1.10.9"),
        ({"dbt_core": "2.0.0", "dbt_redshift": "1.11.1"}, "has dbt-core 2.0.0"),
        ({"dbt_core": "1.12.1"}, "has no dbt-redshift"),
    ],
)
def test_a_dbt_that_is_too_old_or_incomplete_is_refused_by_name(tmp_path, installed, named):
    with pytest.raises(BadInput, match=f"{named}, .* needs dbt-core 1.11 or a later"):
        run(Job(Command("run"), "."), python_alone(tmp_path, **installed)).check()


def test_a_missing_environment_is_explained_by_the_startup_log(tmp_path, monkeypatch):
    monkeypatch.setenv("WEIRLINE_DBT_VENV", str(tmp_path / "dbt"))
    (tmp_path / "dbt.log").write_text("noise\n" * 500 + "No matching distribution for dbt-utlis\n")
    with pytest.raises(WeirlineError, match=r"(?s)startup script.*dbt-utlis") as caught:
        run(Job(Command("run")))
    assert len(str(caught.value)) < 1000


@pytest.mark.slow
def test_dbt_bin_names_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("WEIRLINE_DBT_VENV", "/not/this/one")
    (tmp_path / "dbt_project.yml").write_text("name: p")
    (tmp_path / "dbt").symlink_to(venvs.dbt() / "bin/dbt")
    job = Job(Command("deps"), str(tmp_path), Profile(folder=""))

    run(job, Local(dbt_bin=str(tmp_path / "dbt"), warm=False)).check()

    with pytest.raises(BadInput, match="no program 'dtb'"):
        run(job, Local(dbt_bin="dtb"))


def test_the_summary_and_the_message_stay_short():
    nodes = [Node(f"model.p.m{n}", ("error", "skipped")[n % 2], "x" * 1000) for n in range(2000)]
    result = Result("build", {node.id: node for node in nodes})
    assert result.summary()["counts"] == {"error": 1000, "skipped": 1000}
    assert len(json.dumps(result.summary())) < 6000
    assert "990 more failed" in result.explain()
