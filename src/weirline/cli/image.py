"""`weirline image`."""

import click

from weirline.cli.common import env_option


@click.command()
@env_option
def image(env: str) -> None:
    """Write the build folder of dbt's container image, and print its path.

    For example: docker build -t dbt "$(weirline image --env prod)"
    """
    from weirline import config
    from weirline.containers import build_context

    root = config.find_root()
    settings = config.load(root).environment(env)
    folder = root / ".weirline" / "image" / env
    build_context.write(folder, settings.airflow)
    click.echo(folder)
