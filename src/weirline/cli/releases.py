"""`sync`, `releases`, `rollback` and `dag`."""

import click

from weirline.cli.common import emit, env_option, json_option, table


@click.command()
@env_option
@json_option
def sync(env: str, as_json: bool) -> None:
    """Publish dags/ and the dbt project. The next run uses them."""
    from weirline.cli.target import attach
    from weirline.operate import erasure
    from weirline.progress import say
    from weirline.releases import bundle, orphans, publishing

    target = attach(env, same_version=True)
    bucket, built = target.deployment.bucket, bundle.build(target.root, env)
    live = publishing.sync(bucket, built)
    if left := [each.table for each in orphans.find(bucket)]:
        more = f" and {len(left) - 5:,} more" * (len(left) > 5)
        say(f"No model builds {', '.join(left[:5])}{more} any more. See `weirline orphans`.")
    erasure.finish_cleaning(bucket)
    if env == "local":
        from weirline.local import samples

        samples.load(target.root, target.config)
    emit({"release": live.release}, as_json, f"Release {live.release} is live.")


@click.command()
@env_option
@json_option
def releases(env: str, as_json: bool) -> None:
    """List the releases that are kept, the live one first."""
    from weirline.cli.target import attach
    from weirline.releases import pointer

    rows = pointer.read(attach(env).deployment.bucket).releases()
    emit(rows, as_json, table(rows))


@click.command()
@click.argument("release", metavar="[ID]", required=False)
@env_option
@json_option
def rollback(release: str | None, env: str, as_json: bool) -> None:
    """Undo the last sync, or go back to release ID, with the DAG files that it had."""
    from weirline.cli.target import attach
    from weirline.releases import publishing

    live = publishing.rollback(attach(env).deployment.bucket, release)
    emit({"release": live.release}, as_json, f"Release {live.release} is live.")


@click.command()
@click.option("--schedule", metavar="CRON", help="When to run, in UTC. `loads`: after any source.")
@click.option("--after", multiple=True, metavar="SOURCE", help="Run once any of these has loaded.")
@click.option("--only-changed", is_flag=True, help="Build a model only if its result could differ.")
@click.option("--test-first", is_flag=True, help="Show readers a model only once its tests pass.")
@env_option
@json_option
def dag(
    schedule: str | None,
    after: tuple[str, ...],
    only_changed: bool,
    test_first: bool,
    env: str,
    as_json: bool,
) -> None:
    """Write a DAG file that runs the dbt project with a task per model.

    With no --schedule or --after, the DAG keeps its schedule and the options that it has.
    """
    from weirline import config
    from weirline.project import dag_file

    if schedule and after:
        raise click.UsageError("Give either --schedule or --after.")
    if not (schedule or after or only_changed or test_first):
        raise click.UsageError("Give --schedule, --after, --only-changed or --test-first.")
    root = config.find_root()
    config.load(root).environment(env)
    path, dag_id = dag_file.write(root, schedule, only_changed, test_first, after)
    text = f"Wrote {path.relative_to(root)}, the DAG {dag_id}. Publish it with `weirline sync`."
    emit({"path": str(path), "dag_id": dag_id}, as_json, text)
