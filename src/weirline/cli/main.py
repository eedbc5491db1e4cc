"""The `weirline` command. Each subcommand imports what it needs when it runs, not before."""

import sys
from importlib import import_module

import click

from weirline import __version__
from weirline.errors import BadInput, WeirlineError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def weirline() -> None:
    """dbt on Amazon MWAA and Redshift, and the same stack on a laptop."""


for _module in (
    *("cost", "dbt", "history", "image", "laptop", "load", "monitors", "operate"),
    *(
        "preview_command",
        "project",
        "query",
        "quote_commands",
        "releases",
        "repairs",
        "run_command",
    ),
):
    for _command in vars(import_module(f"weirline.cli.{_module}")).values():
        if isinstance(_command, click.Command):
            weirline.add_command(_command)


def main() -> None:
    try:
        weirline()
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        click.echo(f"Error: {message}", err=True)
        sys.exit(2 if isinstance(error, BadInput) else 1)


def _explain(error: Exception) -> str | None:
    """The message for a failure that users can act on; None for a bug of ours."""
    if isinstance(error, WeirlineError | OSError):
        return str(error)
    from botocore.exceptions import BotoCoreError, ClientError

    if isinstance(error, BotoCoreError | ClientError):
        return f"{error}\n`weirline doctor` checks your AWS credentials, account and region."
    return None
