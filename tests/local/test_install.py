"""weirline as a user gets it: a wheel, installed outside the checkout, without Airflow."""

import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

from weirline import shipped, venvs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `weirline` program of a new environment."""
    folder = tmp_path_factory.mktemp("installed")
    venvs.uv("build", "--wheel", "--out-dir", str(folder), str(shipped.path("")))
    (wheel,) = folder.glob("*.whl")
    venvs.uv("venv", "--python", sys.executable, str(folder / "venv"))
    pins = ("--constraint", str(shipped.path("requirements/dev.txt")))
    venvs.uv("pip", "install", "--python", str(folder / "venv"), *pins, str(wheel))
    return folder / "venv/bin/weirline"


@pytest.fixture
def project(installed, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Nothing is compiled yet.
    subprocess.run([installed, "init", "p"], cwd=tmp_path, check=True)
    yield tmp_path / "p"
    subprocess.run([installed, "down", "--wipe"], cwd=tmp_path / "p", check=True)
    assert not (tmp_path / "p/.weirline/simulated").exists()


def working_in(project):
    running = psutil.process_iter(["cwd"])
    return [process for process in running if str(project) in (process.info["cwd"] or "")]


def test_a_demo_runs_whole_after_ctrl_c_in_the_first_deploy(installed, project):
    with subprocess.Popen([installed, "up"], cwd=project, stderr=subprocess.PIPE, text=True) as up:
        while not list(project.glob(".weirline/simulated/redshift/*/data/postmaster.pid")):
            assert up.poll() is None, up.stderr.read()
            time.sleep(0.05)
        assert len(working_in(project)) > 2
        up.send_signal(signal.SIGINT)
        assert "Traceback" not in up.stderr.read()
    assert up.returncode == 1
    assert working_in(project) == []

    # Settings that would send any tool that heeded them elsewhere, or make it fail.
    environ = os.environ | {"AWS_PROFILE": "missing", "AWS_ENDPOINT_URL_STS": "http://127.0.0.1:1"}
    done = subprocess.run(
        [installed, "demo"], cwd=project, env=environ, capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"(?m)^BTC +\d+\.\d+ +USD .* simulated$", done.stdout)) == 5
    assert f"Report: {project / 'report.html'}" in done.stdout
    assert "simulated" in (project / "report.html").read_text().lower()
    assert re.search(r"(?s)cdk deploy.*Starting Airflow.*bitcoin-price.*Stopping", done.stderr)
    assert working_in(project) == []
