"""Time `weirline monitors` and its page on a laptop stack that has watched many tables for long.

    python -m bench.monitoring PROJECT

Give it a project of its own that is up, since it replaces what that stack's monitors remember.
"""

import os
import random
import subprocess
import sys
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from weirline.aws import s3
from weirline.cli.target import attach
from weirline.history import keys
from weirline.history.change import Arrived, Change
from weirline.history.monitors.clock import DAY, is_weekend
from weirline.history.monitors.watch import Look, advance
from weirline.history.record import NodeRun, Record, pack
from weirline.releases import monitored

KINDS = 10  # of table, whose year is worked through. The others begin as copies of these.
COLUMNS = {f"column_{number}": "text" for number in range(30)}
DAG = "weirline-load"


def run(at: int, tables: int, draw: random.Random) -> Record:
    nodes = []
    for name in (f"raw.table_{number}" for number in range(tables)):
        rows = round(draw.gauss(20_000, 500) * (0.6 if is_weekend(at) else 1))
        arrived = Arrived(rows, COLUMNS, {"column_1": rows // 50})
        change = Change(name, written=rows, added=rows, arrived=arrived)
        nodes.append(NodeRun(f"load.{name}", name, "success", at, rows=at, change=change))
    of = keys.Try(DAG, f"scheduled__{at}", "load", at * 1000)
    return Record(of, 1, "load", "success", nodes=tuple(nodes))


@click.command()
@click.argument("project", type=click.Path(exists=True, file_okay=False))
@click.option("--tables", default=1000, show_default=True)
@click.option("--every", default=3600, show_default=True, help="Seconds between runs.")
def main(project: str, tables: int, every: int) -> None:
    os.chdir(project)
    bucket, now, draw = attach("local").deployment.bucket, int(time.time()), random.Random(1)
    look = Look(bucket, monitored.live(bucket), now)
    look.memory.tables = {}
    year = (run(at, KINDS, draw) for at in range(now - 365 * DAY, now - every, every))
    advance(look.memory, look.graph, year, {}, now - every)
    known = list(look.memory.tables.values())
    names = {f"raw.table_{number}": known[number % KINDS] for number in range(tables)}
    look.memory.tables = {f"load.{n}": replace(deepcopy(t), name=n) for n, t in names.items()}
    assert look.store()
    # Every table has had one more run, which the monitors have yet to take in.
    last = run(now, tables, draw)
    s3.put(bucket, keys.ended(int(time.time() * 1000), last.of), pack(last.to_json()))
    with TemporaryDirectory() as folder:
        for name, words in {"command": [], "page": ["--output", Path(folder, "a.html")]}.items():
            times = []
            for _ in range(5):
                start = time.monotonic()
                command = [sys.executable, "-m", "weirline", "monitors", *words]
                said = subprocess.run(command, capture_output=True, text=True).stdout
                times.append(time.monotonic() - start)
            click.echo(f"{name}: {median(times):.2f} s. {said:.200}".strip())


if __name__ == "__main__":
    main()
