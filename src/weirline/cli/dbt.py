"""`weirline dbt`."""

import os

import click

from weirline.cli.common import env_option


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
    from weirline import config
    from weirline.cli.target import attach
    from weirline.dbt.by_hand import by_hand
    from weirline.dbt.command import BUILDS
    from weirline.progress import say
    from weirline.quotes import schedule
    from weirline.releases.mwaa_files import dbt_requirements

    target = attach(env)
    if env == config.LOCAL:
        from weirline.local.mwaa.components import ACCESS_KEY

        # Airflow's user owns the models, and on the laptop we can be that user.
        os.environ["AWS_ACCESS_KEY_ID"] = ACCESS_KEY
    elif schema is None and BUILDS.intersection(args[:1]):
        say(
            "Warning: you will own any table that this makes in the live schemas, and Airflow "
            "cannot replace it. `--schema NAME` builds in a schema of your own."
        )
    requirements = dbt_requirements(target.config.environment(env).airflow)
    project = target.root / target.config.dbt.project
    variables, quotes = target.config.dbt_variables(env), target.config.quotes
    variables = (schedule.dbt_variables(quotes.schedule) if quotes else {}) | variables
    by_hand(args, project, variables, click.echo, schema, requirements)
