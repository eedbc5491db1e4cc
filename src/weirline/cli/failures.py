"""How a command that has failed says so."""

import click

from weirline.errors import BadInput, WeirlineError


def report(error: Exception) -> int:
    """Print a failure that users can act on, and return the exit status. A bug is raised again."""
    message = _explain(error)
    if message is None:
        raise error
    click.echo(f"Error: {message}", err=True)
    return 2 if isinstance(error, BadInput) else 1


def _explain(error: Exception) -> str | None:
    if isinstance(error, WeirlineError | OSError):
        return str(error)
    from botocore.exceptions import BotoCoreError, ClientError

    if isinstance(error, BotoCoreError | ClientError):
        return f"{error}\n`weirline doctor` checks your AWS credentials, account and region."
    return None
