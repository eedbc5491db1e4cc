"""test_parse_cache.py also compares a whole patched build with plain dbt's."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

import weirline
from weirline import venvs

PACKAGE = Path(weirline.__file__).parent


@pytest.mark.slow
def test_speedups_lock_names_and_variables_beside_dbts_own_code(tmp_path):
    env = os.environ | {"PYTHONPATH": str(PACKAGE.parent), "DBT_ENV_SECRET_X": "hunter2"}
    script = Path(__file__).with_name("patch_checks.py")
    checks = ("speedups_change_nothing", "lock_names_are_linear", "variables_win_in_order")
    subprocess.run(
        [venvs.dbt() / "bin/python", "-P", script, *checks], env=env, cwd=tmp_path, check=True
    )


@pytest.mark.slow
def test_warming_up_starts_no_thread_that_a_fork_would_wait_for():
    code = "from weirline.dbt import handler as h; h.prepare(); h.warm_up(); print(flush=1)"
    command = [venvs.dbt() / "bin/python", "-c", f"{code}; input()"]
    env, pipe = {"PYTHONPATH": str(PACKAGE.parent)}, subprocess.PIPE
    with psutil.Popen(command, env=env, stdin=pipe, stdout=pipe) as process:
        assert (process.stdout.readline(), process.num_threads()) == (b"\n", 1)
        process.communicate(b"\n")
