"""What each of `speedups.PATCHES` saves: `python -m bench.patches [CASE...]`.

Each figure is a share of the CPU time of a warm job with every patch. Totals are too noisy to show
a small patch, so the functions that it replaces are timed, with and without it. A large patch saves
work elsewhere too, so there the totals are compared.
"""

import json
import os
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import tests.conftest  # noqa: F401  # loopback only, with fake credentials
from bench import projects
from tests.fixtures.aws import moto
from tests.fixtures.warehouse import new_database, stand_in
from weirline import venvs
from weirline.dbt.command import Command
from weirline.dbt.job import Attempt, Job
from weirline.dbt.run import run
from weirline.dbt.speedups import PATCHES
from weirline.warm import client, place

SMALL = [p.name for p in PATCHES if p.module == "shortcuts" or p.function == "keep_trees"]
_VALIDATION = "shortcuts.validate_once"
SMALL.remove(_VALIDATION)  # Its method is one that subclasses call, which the timer cannot wrap.
LARGE = [p.name for p in PATCHES if p.name not in SMALL]


@dataclass(frozen=True)
class Case:
    models: int
    tests: int
    command: Command = Command("build")  # noqa: RUF009  # It is frozen.
    large: Sequence[str] = ()  # the large patches to measure
    other_tables: int = 0  # in the models' schema
    rounds: int = 1
    exports: bool = False  # whether dbt's files are left in target/, as by `weirline dbt`


_PARSING = Command("build", select=("m0000",), flags=("--no-partial-parse",))
_PER_NODE = ("sessions.install", "events.install", "contexts.install")
_ONE = Command("build", select=("m0000",))
_EACH = tuple(f"fqn:bench.layer{n // 200}.m{n // 10:03}[{n % 10}]" for n in range(1000))
CASES = {
    "one-model": Case(1, 0, large=LARGE, rounds=5),
    "parse-1": Case(1, 0, _PARSING, rounds=2),
    "100-models": Case(100, 100, large=_PER_NODE, rounds=2),
    "parse-100": Case(100, 100, _PARSING, large=(_VALIDATION,), rounds=3),
    "full-schema": Case(20, 0, other_tables=1000),
    "exports-100": Case(100, 100, _ONE, large=("artifacts.install",), rounds=3, exports=True),
    "1000-terms": Case(1000, 0, Command("ls", select=_EACH)),
}


@dataclass(frozen=True)
class Timer:
    """A runner whose warm process is patch_timer.py."""

    orders: str

    def run(
        self, job: str, env: Mapping[str, str], on_line: Callable[[str], None], stop: Event
    ) -> int | None:
        env = {**os.environ, **env, "PYTHONPATH": str(Path(__file__).parent), "ORDERS": self.orders}
        python = str(venvs.dbt() / "bin/python")
        return client.run("patch_timer", job, on_line, python=python, env=env, stop=stop)


def seconds(
    case: Case, folder: Path, without: Sequence[str] = (), timed: Sequence[str] = ()
) -> dict[str, float]:
    """The job's "total", and what each timed patch's functions took: the least of the rounds."""
    rounds = []
    for _ in range(case.rounds):
        with tempfile.NamedTemporaryFile("r") as file:
            orders = json.dumps({"without": without, "timed": timed, "file": file.name})
            attempt = Attempt("bench", uuid.uuid4().hex, "2027-01-01T00:00:00+00:00", "dbt")
            artifacts = str(folder / "target") if case.exports else None
            job = Job(case.command, str(folder), attempt=attempt, artifacts=artifacts)
            run(job, Timer(orders)).check()
            found = Counter[str]()
            for line in file:
                found.update(json.loads(line))
            rounds.append(found)
    return {name: min(found[name] for found in rounds) for name in ("total", *timed)}


def measure(name: str, case: Case, folder: Path) -> None:
    seconds(case, folder)  # This parses the project, and makes its tables.
    total = seconds(case, folder)["total"]
    patched, stock = (seconds(case, folder, without, SMALL) for without in ((), SMALL))
    saved = {patch: stock[patch] - patched[patch] for patch in SMALL}
    saved |= {patch: seconds(case, folder, [patch])["total"] - total for patch in case.large}
    print(f"{name}: {total:.2f} s")
    for patch, less in saved.items():
        print(f"  {patch:36}{less / total:8.1%}", flush=True)


def main(names: Sequence[str]) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        moto() as url,
        stand_in(Path(home, "warehouse"), url) as redshift,
    ):
        os.environ["TMPDIR"] = tempfile.tempdir = home
        try:
            for name in names:
                case = CASES[name]
                files = projects.generate(1, case.models, case.tests)
                with new_database(redshift, url) as database:
                    for number in range(case.other_tables):
                        database.query(f"create table dbt.other{number} (id int)")
                    measure(name, case, projects.write(Path(home, name), files))
        finally:
            place.stop_all(Path(home))


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
