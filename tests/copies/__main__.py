import contextlib
import io
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.copies import rounds
from tests.copies.site import Site
from tests.fixtures import aws, databases, warehouse
from weirline.progress import say


@click.command()
@click.option("--source", "kind", type=click.Choice(databases.KINDS), default="postgres")
@click.option("--seed", default=1, show_default=True, help="The first database's.")
@click.option("--databases", "count", default=10, show_default=True, help="How many.")
@click.option("--rounds", "length", default=20, show_default=True, help="For each database.")
def main(kind, seed, count, length):
    """Write to generated databases, and compare each copy with the snapshot that it was of."""
    differing, tally = 0, Counter()
    with (
        tempfile.TemporaryDirectory(prefix="weirline-copies-") as folder,
        aws.moto() as url,
        warehouse.stand_in(Path(folder, "redshift"), url) as redshift,
        databases.started(kind) as server,
    ):
        for number in range(seed, seed + count):
            with (
                warehouse.new_database(redshift, url) as database,
                contextlib.redirect_stderr(io.StringIO()),
            ):
                wrong, done = rounds.play(Site(database, server.new_database()), number, length)
            say("\n  ".join([f"Seed {number} {'differs' if wrong else 'agrees'}", *wrong]))
            differing, tally = differing + bool(wrong), tally + done
    click.echo(f"rounds: {count * length}, databases differing: {differing}, {dict(tally)}")
    sys.exit(1 if differing else 0)


main()
