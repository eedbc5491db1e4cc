"""The edit loop: change one model, then show or build it, beside dbt with its partial parse."""

import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bench import meter, projects
from bench.figures import OURS
from bench.rig import SETTLE, Failed, Rig
from bench.runs import Results
from weirline import venvs
from weirline.dbt.job import SCHEMA
from weirline.progress import say
from weirline.project_root import warm_folder
from weirline.warm import place

PEER = "stock_dbt"


def case(
    rig: Rig, seed: int, rounds: int, *, verb: str, models: int, tests: int, jinja: bool = False
) -> Results:
    """Each command is timed whole, from a shell's point of view, after an edit of its own.

    With `jinja`, the edit changes the model's config too.
    """
    draw, files = random.Random(seed), projects.generate(seed, models, tests)
    file = draw.choice(sorted(name for name in files if name.startswith("models/layer2/m")))
    model = Path(file).stem
    rig.ready()
    rig.admin(f"drop schema if exists {SCHEMA} cascade")
    rig.admin(f'create schema {SCHEMA} authorization "{rig.deployment.warehouse.user}"')
    shutil.rmtree(rig.root / "dbt")
    place.stop_all(warm_folder(rig.root))
    stock = [venvs.dbt() / "bin/dbt", "--no-send-anonymous-usage-stats"]
    sides = {
        OURS: (projects.write(rig.root / "dbt", files), [sys.executable, "-m", "weirline", "dbt"]),
        PEER: (rig.peer_project(SCHEMA, files, venvs.dbt()), stock),
    }
    _run([*stock, "run", "--select", f"+{model}"], sides[PEER][0])  # Both sides read these tables.

    results = {name: meter.Series() for name in sides}
    for _ in range(1 + rounds):
        for name, (folder, program) in sides.items():
            mark = f"edit{draw.randrange(10**9)}"
            edited = files[file].replace("select id,", f"select id, '{mark}'::text as mark,")
            config = f"{{{{ config(tags=['{mark}']) }}}}" if jinja else ""
            (folder / file).write_text(config + edited)
            sample, said = _timed(rig, [*program, verb, "--select", model], folder)
            _check(rig, verb, model, mark, said)
            results[name].samples.append(sample)
            results[name].peak_mb = max(results[name].peak_mb, _kept_mb(rig) * (name == OURS))
            say(f"  {name}: {sample.wall:.2f} s, {sample.cpu:.2f} CPU-s")
    return results


def _check(rig: Rig, verb: str, model: str, mark: str, said: str) -> None:
    if verb == "show":
        is_right = mark in said
    else:
        built = rig.admin(f"select distinct mark from {SCHEMA}.{model}")
        is_right = built == [(mark,)] and "PASS=3 " in said  # The model has two tests.
    if not is_right:
        raise Failed(f"`{verb}` did not give the edited {model}:\n{said}")


def _timed(rig: Rig, command: Sequence[object], folder: Path) -> tuple[meter.Sample, str]:
    before, began = _cpu(rig), time.monotonic()
    said = _run(command, folder)
    wall = time.monotonic() - began
    time.sleep(SETTLE)
    return meter.Sample(wall, _cpu(rig) - before), said


def _run(command: Sequence[object], folder: Path) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _cpu(rig: Rig) -> float:
    """Of the commands that have ended, the warm processes with their forks, and the warehouse."""
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + meter.cpu(rig.shared)
    return total + sum(sum(process.cpu_times()[:4]) for process in _warm(rig))


def _kept_mb(rig: Rig) -> float:
    """What the warm processes hold between two commands."""
    return sum(process.memory_full_info().uss for process in _warm(rig)) / meter.MB


def _warm(rig: Rig) -> list[psutil.Process]:
    found = []
    for pid_file in place.running(warm_folder(rig.root)):
        with suppress(psutil.Error):
            found.append(psutil.Process(int(pid_file.read_text())))
    return found
