import logging
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.differential import compare, only_changed, sides
from tests.fixtures import aws, warehouse
from weirline.progress import say


@click.command()
@click.option("--seed", default=1, show_default=True, help="The first project's.")
@click.option(
    "--projects", default=100, show_default=True, help="How many, on the seeds that follow."
)
@click.option("--runs", type=int, help="How many of each project. The default is one or two.")
@click.option("--only-changed", "skipping", is_flag=True, help="With 20 steps for each project.")
def main(seed, projects, runs, skipping):
    """Run generated projects through weirline and through stock dbt, and compare."""
    logging.disable(logging.WARNING)  # importing Airflow has turned on every library's log
    folder, differing = Path(tempfile.mkdtemp(prefix="weirline-differential-")), []
    tally = Counter()
    with (
        aws.moto() as url,
        warehouse.stand_in(folder / "redshift", url) as redshift,
        sides.opened(redshift, url) as (ours, stock),
    ):
        for number in range(seed, seed + projects):
            kept = folder / str(number)
            if skipping:
                found = only_changed.differences(ours, stock, kept, number, runs or 20, tally)
            else:
                found = compare.differences(ours, stock, kept, number, runs=runs)
            if found:
                differing.append(number)
                say("\n  ".join([f"Seed {number} differs. Its files are in {kept}", *found]))
            else:
                say(f"Seed {number} agrees")
                shutil.rmtree(kept)
    shutil.rmtree(folder / "redshift" if differing else folder)
    click.echo(f"projects: {projects}, differing: {len(differing)}")
    for status, count in tally.most_common():
        click.echo(f"{status}: {count}")
    sys.exit(1 if differing else 0)


main()
