import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click
import pytest

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.fixtures import aws, warehouse
from tests.preview.judge import chain
from weirline.progress import say
from weirline.warm import place

GOAL = 0.05  # the share of models that may be not known


@click.command()
@click.option("--seed", default=1, show_default=True, help="The first project's.")
@click.option("--projects", default=20, show_default=True, help="On the seeds that follow.")
@click.option("--edits", default=10, show_default=True, help="How many of each project.")
def main(seed, projects, edits):
    """Preview generated edits, build each with stock dbt, and compare."""
    folder, tally, wrong = Path(tempfile.mkdtemp(prefix="weirline-previews-")), Counter(), 0
    with (
        pytest.MonkeyPatch.context() as patch,
        aws.moto() as url,
        warehouse.stand_in(folder / "redshift", url) as redshift,
        warehouse.new_database(redshift, url) as database,
        chain.opened(database) as judge,
    ):
        patch.setenv("TMPDIR", str(folder))
        patch.setattr(tempfile, "tempdir", str(folder))
        try:
            for number in range(seed, seed + projects):
                kept = folder / str(number)
                if found := judge.mistakes(number, edits, kept, tally):
                    wrong += 1
                    say("\n  ".join([f"Seed {number} is wrong. Its files are in {kept}", *found]))
                else:
                    say(f"Seed {number} agrees")
                    shutil.rmtree(kept)
        finally:
            place.stop_all(folder)
    shutil.rmtree(folder / "redshift" if wrong else folder)
    for what, count in sorted((+tally).items()):
        click.echo(f"{what}: {count}")
    share = tally["models not known"] / max(tally["models reported"], 1)
    click.echo(f"wrong previews: {wrong}, models not known: {share:.1%} (goal: under {GOAL:.0%})")
    sys.exit(1 if wrong or share >= GOAL else 0)


main()
