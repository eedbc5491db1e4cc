"""Time each command on a laptop stack: `python -m bench.commands --models 1000`.

With `--beside FOLDER`, the source of another version takes its turn on a project of its own.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from bench import projects
from weirline.cli.common import table
from weirline.progress import say

MODEL = "m0001"
ONE_TASK = """
from airflow.sdk import DAG
from weirline.airflow import DbtRunOperator

with DAG("one", is_paused_upon_creation=False):
    DbtRunOperator(task_id="dbt", select="m0001")
"""
QUICK = [
    "up",
    "sync",
    "status",
    "releases",
    "history",
    f"history {MODEL}",
    "cost",
    "connect",
    "monitors",
    "orphans",
    f"lineage {MODEL}.amount --downstream",
]


class Project:
    def __init__(self, home: Path, source: Path | None, files: dict[str, str]) -> None:
        self._env = os.environ | ({"PYTHONPATH": str(source / "src")} if source else {})
        self.root = projects.write(home / "dbt", files).parent
        self.time("init", "shop", "--dbt-project", "dbt")
        self.root /= "shop"
        (self.root / "dags/one.py").write_text(ONE_TASK)

    def time(self, *words: str) -> float | None:
        """None if it fails, as a command that an earlier version lacks does."""
        start, command = time.monotonic(), [sys.executable, "-m", "weirline", *words]
        done = subprocess.run(command, cwd=self.root, env=self._env, capture_output=True)
        return None if done.returncode else time.monotonic() - start

    def timings(self) -> Iterator[tuple[str, float | None]]:
        try:
            yield "up, the first time", self.time("up")
            yield "run", self.time("run", "one")
            for command in QUICK:
                times = [self.time(*command.split()) for _ in range(5 if command == "up" else 2)]
                yield command, median(filter(None, times)) if all(times) else None
            yield "sql", self.time("sql", f"select * from dbt.{MODEL}")
            with (self.root / f"dbt/models/layer0/{MODEL}.sql").open("a") as file:
                file.write("\n-- An edit")
            yield "sync, after an edit", self.time("sync")
            yield "up, after that sync", self.time("up")
            yield "down", self.time("down")
            yield "up, after down", self.time("up")
        finally:
            self.time("down", "--wipe")


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--models", default=1000, show_default=True)
@click.option("--beside", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(seed: int, models: int, beside: Path | None) -> None:
    sides = {"seconds": None} | ({"beside": beside} if beside else {})
    rows: dict[str, dict[str, object]] = {}
    for side, source in sides.items():
        with TemporaryDirectory() as home:
            Path(home).chmod(0o755)  # The stack's servers may run as another user.
            project = Project(Path(home), source, projects.generate(seed, models, models))
            for command, seconds in project.timings():
                shown = f"{seconds:.2f}" if seconds else "failed"
                say(f"{command}: {shown}")
                rows.setdefault(command, {"command": command})[side] = shown
    click.echo(table(rows.values()))


if __name__ == "__main__":
    main()
