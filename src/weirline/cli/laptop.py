"""up, down and demo."""

import click

from weirline.cli.common import emit, json_option, table
from weirline.errors import BadInput
from weirline.progress import say

MAX_WORKERS = 8

local_option = click.option(
    "--env",
    type=click.Choice(["local"]),
    expose_value=False,
    help="Always local: `cdk deploy` and `cdk destroy` do this for AWS.",
)


@click.command()
@click.option("--schedule", is_flag=True, help="Run DAGs on their schedules, not just on demand.")
@click.option(
    "--live", is_flag=True, help="Use the real CoinMarketCap API. Its data is kept apart."
)
@click.option(
    "--workers",
    type=click.IntRange(0, MAX_WORKERS),
    default=0,
    metavar="N",
    help="Run tasks on N Celery workers, as MWAA does.",
)
@local_option
@json_option
def up(schedule: bool, live: bool, workers: int, as_json: bool) -> None:
    """Deploy to this machine and start Airflow, in the background."""
    from weirline.local import deploy_inputs, state, up_to_date
    from weirline.project_root import find_root

    root, options = find_root(), state.Options(schedule, live, workers)
    if stack := up_to_date.stack(root, options):
        say("The stack is already up")
    else:
        from weirline.local import control

        stack = control.up(root, options)
    say(f"Log in to Airflow as {stack.airflow_user}, with the password {stack.airflow_password}")
    if (root / "samples").is_dir():
        from weirline.cli.target import attach
        from weirline.config import LOCAL
        from weirline.local import samples

        target = attach(LOCAL)
        samples.load(target.root, target.config)
    found = {name: getattr(stack, name) for name in ("airflow_url", "aws_endpoint", "bucket")}
    lines = [
        f"Airflow  {stack.airflow_url}",
        f"AWS      {stack.aws_endpoint} (emulated), bucket {stack.bucket}",
        f"DAGs run {'on their schedules' if schedule else 'on demand: `weirline run DAG_ID`'}",
        "Stop it with `weirline down`.",
    ]
    if deploy_inputs.noted(state.folder(root, live)).has_quotes:
        lines.insert(2, f"Quotes   from {'CoinMarketCap' if live else 'a simulated market'}")
    emit(found, as_json, "\n".join(lines))


@click.command()
@click.option("--wipe", is_flag=True, help="Also delete the bucket, warehouse and run history.")
@click.option("--live", is_flag=True, help="With --wipe: delete the data of `up --live` instead.")
@local_option
@json_option
def down(wipe: bool, live: bool, as_json: bool) -> None:
    """Stop the laptop stack. Its data is kept."""
    from weirline import config
    from weirline.local import control, state

    root = config.find_root()
    control.down(root, state.folder(root, live) if wipe else None)
    kept = [str(data) for data in (state.folder(root), state.folder(root, True)) if data.exists()]
    text = "".join(f" Data is kept in {data}." for data in kept)
    emit({"kept": kept}, as_json, f"The stack is down.{text}")


@click.command()
@local_option
def demo() -> None:
    """Run the quotes pipeline from end to end on a simulated market."""
    from weirline import config
    from weirline.cli.target import attach
    from weirline.local import control
    from weirline.quotes import report
    from weirline.quotes.demo import run as run_demo
    from weirline.quotes.report import terminal

    root = config.find_root()
    if (quotes := config.load(root).quotes) is None:
        raise BadInput(
            f"The demo needs the [quotes] table in {config.FILE}. "
            "To run your own dbt project, use `weirline up`, then `weirline run DAG_ID`."
        )
    with control.borrowed(root):
        attach(config.LOCAL)
        click.echo(table(run_demo(quotes, config.load(root).dbt.schema_name)))
        click.echo(f"\n{terminal.chart()}\n")
        click.echo(f"Report: {report.write(root / 'report.html')}")
    say("To see these runs in Airflow's UI, `weirline up` gives its address and login.")
