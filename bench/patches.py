"""What each of dbt/worker/patches/speedups.py saves: `python -m bench.patches`.

A job runs with all of them and with none, and the functions that each replaces are timed in both.
The difference is given as a share of the patched job's CPU time.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import tests.conftest  # noqa: F401  # loopback only, with fake credentials
import weirline
from bench import projects
from tests.fixtures.aws import moto
from tests.fixtures.warehouse import new_database, stand_in
from weirline import venvs
from weirline.dbt.command import Command
from weirline.dbt.job import Attempt, Job

CASES = {"one model": (1, 0), "100 models": (100, 100)}


def measure(folder: Path, patched: bool) -> list[dict[str, float]]:
    attempt = Attempt("bench", "run", "2027-01-01T00:00:00+00:00", "dbt")
    job = Job(Command("build"), str(folder), attempt=attempt).to_json()
    timer = Path(__file__).with_name("patch_timer.py")
    env = os.environ | {"PYTHONPATH": str(Path(weirline.__file__).parent.parent)}
    command = [str(venvs.dbt() / "bin/python"), "-P", str(timer), job, "patched" * patched]
    printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in printed.splitlines()]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        moto() as url,
        stand_in(Path(home, "warehouse"), url) as redshift,
    ):
        for case, size in CASES.items():
            folder = projects.write(Path(home, case), projects.generate(1, *size))
            with new_database(redshift, url):
                ours, stock = measure(folder, True), measure(folder, False)
            for run, patched, plain in zip(("first", "second"), ours, stock, strict=True):
                total = patched.pop("total")
                print(f"{case}, {run} job: {total:.2f} s, and {plain.pop('total'):.2f} s unpatched")
                for name, seconds in patched.items():
                    print(f"  {name:28}{(plain[name] - seconds) / total:8.1%}")


if __name__ == "__main__":
    main()
