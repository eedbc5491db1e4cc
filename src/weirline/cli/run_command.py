"""Commands that drive Airflow."""

import json

import click

from weirline.cli.common import emit, env_option, json_option
from weirline.errors import BadInput, WeirlineError
from weirline.progress import several


@click.command()
@click.argument("dag_id")
@click.option("--date", help="Run, or run again, the period that covers this date or time.")
@click.option("--from", "first", metavar="DATE", help="With --to: backfill each period from here.")
@click.option("--to", "last", metavar="DATE", help="The last date or time of the backfill.")
@click.option("--conf", default="{}", metavar="JSON", help="Values for the DAG's params.")
@click.option("--unpause", is_flag=True, help="Unpause the DAG first, if it is paused.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop following after this long. The run goes on.",
)
@env_option
@json_option
def run(
    dag_id: str,
    date: str | None,
    first: str | None,
    last: str | None,
    conf: str,
    unpause: bool,
    timeout: float | None,
    env: str,
    as_json: bool,
) -> None:
    """Trigger a DAG run, or a backfill, and follow it. Exit 1 if a run fails."""
    from weirline.cli.target import attach
    from weirline.operate import backfill, erasure, runs

    try:
        params = json.loads(conf)
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        raise BadInput("""--conf takes a JSON object, as in --conf '{"start": "2026-01-01"}'.""")
    if (first is None) != (last is None) or (first is not None and date is not None):
        raise BadInput("Give --from and --to together, or --date alone.")
    bucket = attach(env).deployment.bucket
    if first is None or last is None:
        ran = runs.run(dag_id, date=date, conf=params, unpause=unpause, timeout=timeout)
        erasure.finish_cleaning(bucket)
        emit(ran.summary(), as_json, f"{dag_id}: {ran.state} in {ran.seconds:.1f} s")
        ran.check()
        return
    ended = backfill.run(dag_id, first, last, conf=params, unpause=unpause, timeout=timeout)
    listed = [{"date": at, "run": ran.run_id} | ran.summary() for at, ran in ended.items()]
    emit(listed, as_json, "\n".join(f"{at}: {ran.state}" for at, ran in ended.items()))
    if failed := [ran.explain() for ran in ended.values() if ran.state != "success"]:
        headline = f"{len(failed):,} of {several(len(ended), 'run')} failed."
        raise WeirlineError("\n".join([headline, *failed[:3]]))
