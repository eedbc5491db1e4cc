"""MWAA's three files. The startup script runs as MWAA runs it, against a folder of wheels."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from weirline import shipped, venvs
from weirline.config import Airflow
from weirline.dbt.runner import Local
from weirline.errors import BadInput, WeirlineError
from weirline.releases import mwaa_files

needs_timeout = pytest.mark.skipif(not shutil.which("timeout"), reason="MWAA's image has coreutils")


def wheel(folder, name, version, python="3", needs=()):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        info = f"{name}-{version}.dist-info"
        fields = [f"Name: {name}", f"Version: {version}", f"Requires-Python: >={python}"]
        fields += [f"Requires-Dist: {each}" for each in needs]
        archive.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields, ""]))
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
        archive.writestr(f"{name}.py", "")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Small stand-ins for the shipped pins, and the only packages that pip and uv can find."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    for name, version in ("base", 1), ("base", 2), ("extra", 1):
        wheel(folder, name, version)
    wheel(folder, "builder", 1, needs=["dbt-core-experimental-parser>=2"])
    wheel(folder, "adapter", 1, needs=["builder", "extra"])
    wheel(folder, "modern", 1, python="3.12")
    wheel(folder, "future", 1, python="3.13")
    wheel(folder, "demanding", 1, needs=["base>=2"])
    pins = {"image": "base==1\n", "workers": "base==1\nextra==1\n", "dbt": "builder==1\n"}
    pins["excludes"] = shipped.pins("excludes")
    monkeypatch.setattr(shipped, "pins", pins.get)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{folder}"]\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("WEIRLINE_CACHE", str(tmp_path / "cache"))
    return folder


def test_requirements_add_only_what_the_image_lacks_and_keep_mwaas_constraints():
    text = mwaa_files.requirements(Airflow())
    assert "awswrangler==" in text
    assert "boto" not in text
    assert not re.search("-c |--constraint |dbt", text)


def test_extra_requirements_are_installed_under_the_pins_they_were_checked_against():
    first, *rest = mwaa_files.requirements(
        Airflow(requirements=["scipy", "emoji==2.14.0"])
    ).splitlines()
    assert {"scipy", "emoji==2.14.0"} < set(rest)
    name = first.removeprefix("--constraint /usr/local/airflow/plugins/")
    assert (
        zipfile.ZipFile(io.BytesIO(mwaa_files.plugins())).read(name).count(b"apache-airflow==") == 1
    )


def test_the_files_depend_on_content_alone(tmp_path, monkeypatch):
    original = tmp_path / "original"
    shutil.copytree(shipped.PACKAGE, original)
    pins = {name: shipped.pins(name) for name in ("image", "workers", "dbt", "excludes")}
    monkeypatch.setattr(shipped, "pins", pins.get)
    monkeypatch.setattr(shipped, "PACKAGE", original)
    before = mwaa_files.files(Airflow(requirements=["a", "b"]))

    copy = tmp_path / "elsewhere"
    shutil.copytree(original, copy, copy_function=shutil.copyfile)
    monkeypatch.setattr(shipped, "PACKAGE", copy)
    (copy / "__pycache__").mkdir(exist_ok=True)
    for name in ("__pycache__/x.pyc", ".DS_Store", "cli/main.py", "local/new.py"):
        (copy / name).write_text("changed")
    assert mwaa_files.files(Airflow(requirements=["b", "a"])) == before

    (copy / "errors.py").write_text("changed")
    assert mwaa_files.plugins() != before[mwaa_files.PLUGINS]


def test_the_plugins_hold_all_that_deployed_code_imports():
    archive = zipfile.ZipFile(io.BytesIO(mwaa_files.plugins()))
    parts = {name.split("/")[1].removesuffix(".py") for name in archive.namelist() if "/" in name}
    sources = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py"))
    imported = set(re.findall(r"(?m)^\s*from weirline\.(\w+)", sources.decode()))
    assert {"airflow", "quotes", "warm"} <= imported <= parts
    assert not parts & {"local", "cli", "operate", "_shipped"}


@pytest.mark.parametrize(
    ("setting", "package"),
    [
        ("requirements", "extar"),
        ("requirements", "base==2"),
        ("requirements", "demanding"),
        ("requirements", "future"),
        ("dbt_requirements", "bulder"),
        ("dbt_requirements", "builder==9"),
    ],
)
def test_a_package_that_mwaa_could_not_install_is_refused_each_time(index, setting, package):
    for _ in range(2):
        with pytest.raises(BadInput, match=rf"(?s){package.split('=')[0]}.*airflow\.{setting}"):
            mwaa_files.check(Airflow(**{setting: [package]}))


def test_packages_resolve_for_mwaas_python_and_a_success_needs_no_index_again(index):
    settings = Airflow(requirements=["modern"], dbt_requirements=["demanding"])
    mwaa_files.check(settings)
    shutil.rmtree(index)
    mwaa_files.check(settings)
    with pytest.raises(WeirlineError):
        mwaa_files.check(Airflow())


@pytest.fixture
def start(tmp_path, index):
    """Source the script in a shell that, like MWAA's, must live on to save its variables."""
    home = tmp_path / "airflow home"
    home.mkdir()

    def start(component, settings=None, **variables):
        (home / "startup.sh").write_text(mwaa_files.startup(settings or Airflow()))
        shell = 'before=$(set +o); source "$HOME/startup.sh"; [ "$before" = "$(set +o)" ] && env'
        environ = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "HOME": str(home),
            "AIRFLOW_HOME": str(home),
            "MWAA_AIRFLOW_COMPONENT": component,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(index),
            **variables,
        }
        return subprocess.check_output(["bash", "-c", shell], env=environ, text=True, timeout=295)

    start.venv = home / "dbt-venv"
    return start


def test_the_script_builds_nothing_where_no_task_runs(start):
    for component in ("webserver", "scheduler"):
        assert f"WEIRLINE_DBT_VENV={start.venv}\n" in start(component)
    assert not start.venv.exists()


@needs_timeout
def test_the_script_builds_dbts_environment_once_where_tasks_run(start):
    settings = Airflow(dbt_requirements=["adapter>=1"])
    assert "weirline: built" in start("hybrid", settings)
    subprocess.run([start.venv / "bin/python", "-c", "import builder, extra"], check=True)
    assert "already" in start("worker", settings)

    assert "holds other packages" in start("worker")
    assert (start.venv / "bin/python").exists()


def test_the_script_takes_up_the_laptops_own_environment(start):
    made = venvs.ensure("dbt", mwaa_files.dbt_requirements(Airflow()))
    assert "already" in start("worker", WEIRLINE_DBT_VENV=str(made))


@needs_timeout
def test_a_failed_build_leaves_the_container_alive_and_a_task_says_why(start, monkeypatch):
    printed = start("worker", Airflow(dbt_requirements=["bulder"]))
    assert "weirline: ERROR" in printed
    assert f"WEIRLINE_DBT_VENV={start.venv}\n" in printed
    monkeypatch.setenv("WEIRLINE_DBT_VENV", str(start.venv))
    with pytest.raises(WeirlineError, match="No matching distribution found for bulder"):
        Local().run("{}", {}, print, None)


@needs_timeout
def test_a_build_that_hangs_is_stopped_before_mwaa_stops_the_container(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stalled = {"PIP_FIND_LINKS": f"http://127.0.0.1:{silent.getsockname()[1]}/"}
        assert "Stopped after 1 s" in start("worker", WEIRLINE_DBT_BUILD_SECONDS="1", **stalled)
    assert not start.venv.exists()
