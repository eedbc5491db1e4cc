import logging
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.differential import sides
from tests.edit_loop import campaign
from tests.fixtures import aws, warehouse
from weirline.progress import say


@click.command()
@click.option("--seed", default=1, show_default=True, help="The first project's.")
@click.option("--projects", default=4, show_default=True, help="On the seeds that follow.")
@click.option("--edits", default=50, show_default=True, help="How many of each project.")
@click.option("--no-patches", is_flag=True, help="Set WEIRLINE_PATCHES=0 for weirline's side.")
def main(seed, projects, edits, no_patches):
    """Make generated edits, and compare the warm `weirline dbt` with a fresh stock dbt."""
    logging.disable(logging.WARNING)  # Importing Airflow has turned on every library's log.
    folder, differing, tally = Path(tempfile.mkdtemp(prefix="weirline-edits-")), 0, Counter()
    with (
        aws.moto() as url,
        warehouse.stand_in(folder / "redshift", url) as redshift,
        sides.opened(redshift, url, patches=not no_patches) as both,
    ):
        for number in range(seed, seed + projects):
            kept = folder / str(number)
            if found := campaign.differences(*both, kept, number, edits, tally):
                differing += 1
                say("\n  ".join([f"Seed {number} differs. Its files are in {kept}", *found]))
            else:
                say(f"Seed {number} agrees")
    shutil.rmtree(folder / "redshift" if differing else folder)
    click.echo(f"projects: {projects}, differing: {differing}")
    for what, count in sorted(tally.items()):
        click.echo(f"{what}: {count}")
    sys.exit(1 if differing else 0)


main()
