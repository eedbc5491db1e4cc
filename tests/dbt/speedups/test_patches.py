"""test_parse_cache.py also compares a whole patched build with plain dbt's."""

import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest

import weirline
from tests.fixtures.dbt_versions import other_dbt
from weirline import shipped, venvs
from weirline.dbt import speedups, versions
from weirline.dbt.speedups.patching import TESTED

PACKAGE = Path(weirline.__file__).parent
PINS = dict(re.findall(r"^([\w-]+)==(\S+)", shipped.pins("dbt"), re.MULTILINE))


@pytest.mark.slow
def test_each_patch_gives_what_the_unpatched_code_gives(tmp_path):
    env = os.environ | {"PYTHONPATH": str(PACKAGE.parent), "DBT_ENV_SECRET_X": "hunter2"}
    script = Path(__file__).with_name("patch_checks.py")
    subprocess.run([venvs.dbt() / "bin/python", "-P", script], env=env, cwd=tmp_path, check=True)


def test_the_tested_versions_are_those_that_ship():
    assert {name: versions.minor(PINS[name]) for name in TESTED} == TESTED


@pytest.mark.parametrize("version", ["99.0.0", "0.0.1", None])
@pytest.mark.parametrize("package", TESTED)
def test_an_untested_version_turns_off_its_patches_and_no_others(package, version, monkeypatch):
    monkeypatch.setattr(versions, "installed", (PINS | {package: version}).get)
    off = [patch for patch in speedups.PATCHES if not patch.is_tested_here]
    assert off == [patch for patch in speedups.PATCHES if package in ("dbt-core", *patch.touches)]
    assert off
    monkeypatch.setattr(speedups, "installed", [])
    for patch in off:
        speedups.install(patch)
    assert speedups.installed == []


def test_the_manual_gives_each_patch_its_figure():
    manual = shipped.path("docs/performance.md").read_text()
    figures = dict(re.findall(r"^\| `(\w+\.\w+)` \|.*\| (\d+)% \|", manual, re.MULTILINE))
    assert figures.keys() == {patch.name for patch in speedups.PATCHES}
    assert min(map(int, figures.values())) >= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "patched"), [("1.12", True), ("1.12", False), ("1.11", True), ("1.13", True)]
)
def test_warming_up_starts_no_thread_that_a_fork_would_wait_for(version, patched):
    code = f"from weirline.dbt import handler as h; h.prepare({patched}); h.warm_up()"
    command = [other_dbt(version) / "bin/python", "-c", f"{code}; print(flush=1); input()"]
    env, pipe = {"PYTHONPATH": str(PACKAGE.parent)}, subprocess.PIPE
    with psutil.Popen(command, env=env, stdin=pipe, stdout=pipe) as process:
        assert (process.stdout.readline(), process.num_threads()) == (b"\n", 1)
        process.communicate(b"\n")
