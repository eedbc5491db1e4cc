import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

import tests.conftest  # noqa: F401 (it confines this process to loopback)
from tests.fixtures.laptop import Laptop, weirline
from tests.sequences import campaign
from weirline.progress import say

AT_ONCE = 10


@click.command()
@click.option("--seed", default=1, show_default=True, help="That of the first sequence.")
@click.option("--count", default=40, show_default=True, help="How many sequences.")
@click.option("--steps", default=5, show_default=True, help="How many steps each has.")
@click.option(
    "--project", type=Path, help="A project whose laptop stack is up, in place of a new one."
)
def main(seed, count, steps, project):
    """Break, mend, clear and mark generated DAGs, and judge all that is shown after each step."""
    wrong, seeds = 0, range(seed, seed + count)
    with ExitStack() as undo:
        laptop = Laptop(project.resolve() if project else _new_project(undo))
        undo.enter_context(laptop.attached())
        for start in range(0, count, AT_ONCE):
            batch = [campaign.generated(each, steps) for each in seeds[start : start + AT_ONCE]]
            for sequence in campaign.play(laptop, batch):
                say(str(sequence) if sequence.wrongs else f"{sequence.pipeline.name} holds")
                wrong += bool(sequence.wrongs)
    click.echo(f"sequences: {count}, wrong: {wrong}")
    sys.exit(1 if wrong else 0)


def _new_project(undo):
    root = Path(undo.enter_context(tempfile.TemporaryDirectory())) / "sequences"
    weirline("init", root, cwd=None)
    undo.callback(weirline, "down", "--wipe", cwd=root)
    Laptop(root).up()
    return root


main()
