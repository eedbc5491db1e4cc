"""What the jobs of 0.2.0 have stored serves today's."""

import os
import subprocess
import sys

import pytest

from tests.dbt.engine.test_stored_state import MODIFIED, attempt
from tests.fixtures import released
from weirline.history.reader import Reader

pytestmark = pytest.mark.slow

JOB = """
import sys
from weirline import __version__
from weirline.dbt.command import Command
from weirline.dbt.job import Attempt, Job
from weirline.dbt.run import run
from weirline.dbt.runner import Local

assert __version__ == "0.2.0"
first = Attempt("shop", "run1", "2027-01-01T00:00:00+00:00", "dbt")
run(Job(Command("build"), sys.argv[1], attempt=first, only_changed=True), Local(warm=False)).check()
"""


def test_its_history_is_compared_with_and_its_memos_open(project, warehouse, tmp_path):
    project.models(a="select 1 as id", b="select 2 as id")
    old = {"PYTHONPATH": str(released.unpack("0.2.0", tmp_path / "old") / "src")}
    subprocess.run([sys.executable, "-c", JOB, project.folder], env=os.environ | old, check=True)

    (stored,) = Reader(warehouse.bucket).runs("run1")
    assert {entry.node.name: entry.node.rows for entry in stored.entries} == {"a": 1, "b": 1}
    project.models(b="select 3 as id")
    assert set(project.run(select=MODIFIED, job={"attempt": attempt(2)}).nodes) == {"model.p.b"}
    third, fourth = (
        project.run(job={"attempt": attempt(day), "only_changed": True}).nodes["model.p.a"]
        for day in (3, 4)
    )
    assert "an earlier version of weirline" in third.reason
    assert fourth.status == "unchanged"
