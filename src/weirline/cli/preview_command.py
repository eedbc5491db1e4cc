"""`weirline preview`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from weirline.cli.common import emit, env_option, json_option, printable


@click.command()
@click.option(
    "--select",
    "-s",
    multiple=True,
    metavar="SELECTION",
    help="Report only these nodes, in dbt's syntax. Their changed parents are built too.",
)
@click.option("--exclude", multiple=True, metavar="SELECTION", help="Do not build these nodes.")
@click.option("--markdown", is_flag=True, help="Print a summary for a pull request: counts only.")
@click.option("--keep", is_flag=True, help="Keep the scratch schemas for a week.")
@click.option("--vars", "variables", metavar="YAML", help="dbt's vars, for both versions.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=1800,
    show_default=True,
    metavar="SECONDS",
    help="End the preview, and cancel its queries, after this long.",
)
@env_option
@json_option
def preview(
    select: tuple[str, ...],
    exclude: tuple[str, ...],
    markdown: bool,
    keep: bool,
    variables: str | None,
    timeout: int,
    env: str,
    as_json: bool,
) -> None:
    """Show what the working folder's changes would do to the data. Live tables are only read."""
    from weirline.cli.target import attach
    from weirline.dbt.command import as_yaml
    from weirline.dbt.probe.inputs import Inputs
    from weirline.preview import render
    from weirline.preview.findings import Selection, Side
    from weirline.preview.start import run
    from weirline.progress import say
    from weirline.releases import bundle, fetch, pointer

    if markdown and as_json:
        raise click.UsageError("Give --markdown or --json, not both.")
    if any(not term.strip() for term in (*select, *exclude)):
        raise click.UsageError("--select and --exclude take a selection, such as 'orders+'.")
    target, asked = attach(env), _mapping(variables)
    root, bucket = target.root, target.deployment.bucket

    published = pointer.read(bucket).live
    live_inputs = fetch.task_inputs(bucket, published.dags)

    def side(release: fetch.Release, inputs: Inputs | None = None) -> Side:
        inputs = inputs or bundle.task_inputs(root, env)
        given = as_yaml(_mapping(inputs["vars"]) | asked)
        return Side(str(release.path), release.env | inputs["env"], given)

    def prepare() -> tuple[Side, Side]:
        working = bundle.checkout(root, env, Path(folder, "working"))
        return side(live, live_inputs), side(working)

    chosen = Selection(list(select), list(exclude))
    with TemporaryDirectory(prefix="weirline-preview-") as folder:
        live = fetch.download(bucket, published.release, Path(folder, "live"))
        found = run(
            side(live, live_inputs), prepare, say, selection=chosen, seconds=timeout, keep=keep
        )
    lines = map(printable, render.terminal(found))
    emit(found.to_json(), as_json, render.markdown(found) if markdown else "\n".join(lines))
    sys.exit(0 if found.ok else 1)


def _mapping(text: str | None) -> dict[str, object]:
    import yaml

    try:
        return dict(yaml.safe_load(text or "{}"))
    except (yaml.YAMLError, TypeError, ValueError):
        raise click.UsageError("--vars takes a dictionary, such as '{day: 2027-01-02}'.") from None
