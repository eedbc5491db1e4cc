"""Packages that are installed already serve when their source is out of reach."""

import json
import os
import socket
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

from tests.fixtures.dbt import write
from weirline import venvs
from weirline.dbt.probe import asking
from weirline.dbt.probe.inputs import NOTHING
from weirline.errors import BadInput

pytestmark = pytest.mark.slow

PACKAGE = {"m/dbt_project.yml": "name: m", "m/models/lent.sql": "select 1 as id"}
LENT = "dbt_packages/m/models/lent.sql"
FROM_HUB = "packages: [{package: us/m, version: 1.0.0}]"
# dbt sleeps between its six tries of a download, which would only make these tests slow.
NO_SLEEP = "import time; time.sleep = lambda seconds: None"


@pytest.fixture(scope="module")
def dbt(tmp_path_factory):
    site = write(tmp_path_factory.mktemp("site"), {"sitecustomize.py": NO_SLEEP})
    work = tmp_path_factory.mktemp("probe")
    with asking.start(venvs.dbt(), work, {"PYTHONPATH": str(site)}) as call:
        yield call


@pytest.fixture
def refusing():
    """The address of a loopback port on which nothing listens."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{port.getsockname()[1]}/"


@contextmanager
def hub(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server, ThreadPoolExecutor(1) as thread:
        url = f"http://127.0.0.1:{server.server_port}/"
        version = {"name": "m", "version": "1.0.0", "packages": [], "_source": {}}
        version["downloads"] = {"tarball": f"{url}m.tar.gz"}
        index = {"name": "m", "namespace": "us", "versions": {"1.0.0": version}}
        write(folder, {"api/v1/index.json": '["us/m"]', "api/v1/us/m.json": json.dumps(index)})
        with tarfile.open(folder / "m.tar.gz", "w:gz") as archive:
            archive.add(write(folder / "source", PACKAGE) / "m", "m-1.0.0")
        thread.submit(server.serve_forever)
        try:
            yield url
        finally:
            server.shutdown()


def shell(hub_url, refusing):
    """The proxy keeps dbt from the real hub, whatever else happens."""
    return {"DBT_PACKAGE_HUB_URL": hub_url, "https_proxy": refusing, "DO_NOT_TRACK": "1"}


def project(folder, packages, installed):
    write(folder / "dbt_packages", PACKAGE if installed else {})
    return write(folder, {"dbt_project.yml": "name: p", "packages.yml": packages})


def release(dbt, folder, variables):
    return dbt("release_files", folder=folder, tasks=[NOTHING], shell=variables)


@pytest.mark.parametrize("packages", [FROM_HUB, "packages: [{tarball: 'URLm.tar.gz', name: m}]"])
def test_installed_packages_serve_and_missing_ones_are_refused(dbt, tmp_path, refusing, packages):
    packages, variables = packages.replace("URL", refusing), shell(refusing, refusing)
    found = release(dbt, project(tmp_path / "with", packages, installed=True), variables)
    assert LENT in found["files"]
    assert "could not be installed again" in found["notes"][0]
    with pytest.raises(BadInput, match=r"(?s)could not be installed:.*refused.*dbt -- deps"):
        release(dbt, project(tmp_path / "without", packages, installed=False), variables)


def test_packages_come_from_the_hub_that_the_shell_names_and_outlast_it(dbt, tmp_path, refusing):
    folder = project(tmp_path / "p", FROM_HUB, installed=False)
    with hub(tmp_path / "hub") as url:
        variables = shell(url, refusing)
        assert LENT in release(dbt, folder, variables)["files"]
        deps = [venvs.dbt() / "bin/dbt", "--quiet", "deps"]
        subprocess.run(deps, cwd=folder, env={"PATH": os.defpath} | variables, check=True)

    os.utime(folder / "dbt_packages", (0, 0))  # as when the lock has been pulled since
    assert release(dbt, folder, variables)["files"][LENT] == str(folder / LENT)

    lock = yaml.safe_load((folder / "package-lock.yml").read_text())
    del lock["packages"][0]["name"]  # older versions of dbt write none
    write(folder, {"package-lock.yml": yaml.safe_dump(lock)})
    assert release(dbt, folder, variables)["files"][LENT] == str(folder / LENT)
