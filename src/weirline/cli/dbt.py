"""`weirline dbt`. Its work is done in a warm process, by `dbt_handler`, so this imports little."""

import json
import sys

import click

from weirline.cli.common import env_option
from weirline.errors import WeirlineError


@click.command(context_settings={"ignore_unknown_options": True})
@env_option
@click.option(
    "--schema",
    metavar="NAME",
    help="Build in a schema of your own. Parents not built there are read from the live schemas.",
)
@click.argument("args", nargs=-1, required=True, type=click.UNPROCESSED)
def dbt(env: str, schema: str | None, args: tuple[str, ...]) -> None:
    """Run dbt on the project's folder, with the profile that Airflow uses.

    For example: weirline dbt -- build --select quote
    """
    from weirline.project_root import find_root, warm_folder
    from weirline.warm import client, messages

    def show(line: str) -> None:
        match messages.read(line):
            case {"echo": text}:
                click.echo(text)
            case _:
                click.echo(line, err=True)

    request = json.dumps({"env": env, "schema": schema, "args": args})
    folder = warm_folder(find_root())
    status = client.run("weirline.cli.dbt_handler", request, show, folder=folder)
    if status is None:
        raise WeirlineError("The command's process was killed, perhaps for want of memory.")
    sys.exit(status)
