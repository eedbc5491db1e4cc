import json
import shutil
import sys
import tempfile
import time

import psutil
import pytest

from tests.fixtures.dbt import until
from weirline import shipped, venvs
from weirline.dbt.command import Command
from weirline.dbt.job import END, START, Job
from weirline.dbt.run import run
from weirline.dbt.runner import Local
from weirline.warm import client, place, server

MB = 1_000_000
QUOTES = "weirline.quotes.task_work"


def at_rest(processes):
    before = [process.cpu_times() for process in processes]
    time.sleep(server.LULL + 0.5)
    return before == [process.cpu_times() for process in processes]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells which pages are shared.")
def test_the_starters_warm_processes_hold_under_260_mb_of_their_own(
    warehouse, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("WEIRLINE_WARM", raising=False)
    folder = str(shutil.copytree(shipped.path("dbt"), tmp_path / "dbt"))
    interval = dict.fromkeys((START, END), "2000-01-01 00:00:00")
    try:
        # These are the requests of airflow/standby.py, and then those of some tasks.
        look = json.dumps([QUOTES, "look", {}])
        assert client.run(QUOTES, look, print, python=str(venvs.airflow() / "bin/python")) == 0
        jobs = [Job(Command("build"), folder, parse_only=True)]
        jobs += [Job(Command(verb), folder) for verb in ("seed", "seed")]
        for job in jobs:
            run(job, Local(venvs.dbt()), env=interval).check()
        processes = [psutil.Process(int(file.read_text())) for file in place.running(tmp_path)]
        assert len(processes) == 2
        until(lambda: at_rest(processes))
        # Libraries add up to 45 MB. Their share depends on what else runs, so it is left out.
        used = [process.memory_info() for process in processes]
        held = sum(each.rss - each.shared for each in used) / MB
    finally:
        place.stop_all(tmp_path)
    assert held < 260
