import json
import sys

import click

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.chaos import arena, storm
from weirline.progress import say


@click.command()
@click.option("--seed", default=1, show_default=True, help="Orders the faults.")
@click.option("--faults", default=30, show_default=True, help="How many must hit their target.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as one JSON value.")
@click.option("--keep", metavar="FOLDER", help="Make the project here, and leave its logs.")
@click.option("--only-changed", is_flag=True, help="Give it to both DAGs that run dbt.")
@click.option("--no-patches", is_flag=True, help="Give every dbt task WEIRLINE_PATCHES=0.")
@click.option("--test-first", is_flag=True, help="Also publish, undo and restore, under a reader.")
@click.option("--database", is_flag=True, help="Also copy a database, and cut and restart it.")
def main(seed, faults, as_json, keep, only_changed, no_patches, test_first, database):
    """Break the laptop stack while it works, then check that nothing was lost or left."""
    with arena.opened(keep, only_changed, not no_patches, test_first, database) as stack:
        found = storm.storm(stack, seed, faults)
        if only_changed:
            say(f"Nodes were left unchanged {stack.unchanged()} times")
        if done := stack.mending:
            say(f"{done.rounds} rounds of undo and restore, under {done.reads} reads")
    hit = found.pop("faults")
    for kind, wrongs in found.items():
        for wrong in wrongs:
            say(f"{kind}: {wrong}")
    counts = {"faults": hit} | {kind: len(wrongs) for kind, wrongs in found.items()}
    text = ", ".join(f"{kind}: {count}" for kind, count in counts.items())
    click.echo(json.dumps(counts) if as_json else text)
    sys.exit(1 if hit < faults or any(found.values()) else 0)


main()
