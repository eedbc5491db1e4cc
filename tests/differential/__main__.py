import logging
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.differential import compare, modified, only_changed, scenarios, sides, tested_first
from tests.fixtures import aws, dbt_versions, warehouse
from weirline.progress import say


@click.command()
@click.option("--seed", default=1, show_default=True, help="The first project's.")
@click.option(
    "--projects", default=100, show_default=True, help="How many, on the seeds that follow."
)
@click.option("--runs", type=int, help="How many of each project. The default is one or two.")
@click.option("--only-changed", "skipping", is_flag=True, help="With 20 steps for each project.")
@click.option("--state-modified", "selecting", is_flag=True, help="With 8 edits of each project.")
@click.option("--test-first", "gating", is_flag=True, help="With a reader, and a second writer.")
@click.option(
    "--through",
    type=click.Choice([*scenarios.WAYS, "any"]),
    default="any",
    show_default=True,
    help="How weirline runs dbt. With `any`, the seed chooses.",
)
@click.option("--no-patches", is_flag=True, help="Set WEIRLINE_PATCHES=0 for weirline's side.")
@click.option("--dbt", type=click.Choice(dbt_versions.VERSIONS), help="For both sides.")
def main(seed, projects, runs, skipping, selecting, gating, through, no_patches, dbt):
    """Run generated projects through weirline and through stock dbt, and compare."""
    if skipping + selecting + gating > 1:
        raise click.UsageError("Give one of --only-changed, --state-modified and --test-first.")
    way = None if through == "any" else through
    logging.disable(logging.WARNING)  # importing Airflow has turned on every library's log
    folder, differing = Path(tempfile.mkdtemp(prefix="weirline-differential-")), []
    tally = Counter()
    with (
        aws.moto() as url,
        warehouse.stand_in(folder / "redshift", url) as redshift,
        sides.opened(redshift, url, dbt=dbt, patches=not no_patches) as both,
    ):
        for number in range(seed, seed + projects):
            kept = folder / str(number)
            if skipping:
                found = only_changed.differences(*both, kept, number, runs or 20, tally, way)
            elif selecting:
                found = modified.differences(*both, kept, number, runs or 8, tally, way)
            elif gating:
                found = tested_first.differences(*both, kept, number, tally, way)
            else:
                found = compare.differences(*both, kept, number, runs=runs, through=way)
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
