import compileall
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.fixtures.released import unpack
from weirline import shipped, venvs


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Run the command line of the first release, from the repository's history."""
    return command_line("0.1.0", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return command_line("0.2.0", tmp_path_factory.mktemp("second"))


def command_line(version, folder):
    unpack(version, folder)
    compileall.compile_dir(folder / "src", quiet=2)
    # These have only been added to, and sharing them saves building Airflow's environment twice.
    shutil.copy(shipped.path("requirements/workers.txt"), folder / "requirements")
    venvs.uv("venv", "--python", sys.executable, str(folder / "venv"))
    (site,) = folder.glob("venv/lib/*/site-packages")
    (site / "released.pth").write_text(f"{folder / 'src'}\n{sysconfig.get_path('purelib')}\n")
    (folder / "venv/bin/uv").symlink_to(sysconfig.get_path("scripts") + "/uv")

    def run(*words, cwd):
        command = [folder / "venv/bin/python", "-m", "weirline", *words]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
