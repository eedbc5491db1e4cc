"""The `weirline` command. Each subcommand imports what it needs when it runs, not before."""

import sys
from importlib import import_module

import click

from weirline import __version__
from weirline.cli import failures


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def weirline() -> None:
    """dbt on Amazon MWAA and Redshift, and the same stack on a laptop."""


for _module in (
    *("cost", "dbt", "history", "image", "laptop", "lineage", "load", "monitors", "operate"),
    *("preview_command", "project", "query", "quote_commands", "releases", "repairs"),
    "run_command",
):
    for _command in vars(import_module(f"weirline.cli.{_module}")).values():
        if isinstance(_command, click.Command):
            weirline.add_command(_command)


def main() -> None:
    try:
        weirline()
    except Exception as error:
        sys.exit(failures.report(error))
