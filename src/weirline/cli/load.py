"""`weirline load` and `sources`."""

from pathlib import Path
from typing import Any

import click

from weirline.cli.common import emit, env_option, json_option


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--table", metavar="SCHEMA.TABLE", help="The table to fill. It is made if need be.")
@click.option("--key", multiple=True, metavar="COL", help="A later row replaces one with its key.")
@click.option("--replace", is_flag=True, help="Delete the table's rows first.")
@click.option("--text", multiple=True, metavar="COL", help="Keep this column as text.")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="For 01/02/2024.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For 1,234.")
@click.option("--separator", metavar="C", help="The character between cells, or tab or space.")
@click.option(
    "--quotes",
    type=click.Choice(["double", "backslash", "none"]),
    help='How a quoted cell writes a quote: "" or \\". With none, quotes are plain text.',
)
@click.option("--header-line", type=int, metavar="N", help="Where the names are. 0: nowhere.")
@click.option("--footer-rows", type=int, metavar="N", help="Leave out the last N filled rows.")
@click.option("--records", metavar="PATH", help="Where a JSON file's rows are, as in data.items.")
@click.option("--encoding", metavar="NAME", help="Such as cp1250 or mac-roman.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
@click.option("--rebuild", is_flag=True, help="Also load again all that has landed.")
@env_option
@json_option
def load(
    files: tuple[Path, ...],
    table: str | None,
    replace: bool,
    rebuild: bool,
    env: str,
    as_json: bool,
    **given: Any,
) -> None:
    """Land and load CSV, TSV, Excel, JSON, JSON Lines or Parquet files, or folders of them.

    With no --table, in a project with [quotes], they are saved CoinMarketCap responses.
    """
    from weirline import config
    from weirline.cli import quote_commands
    from weirline.cli.target import attach
    from weirline.config import sources
    from weirline.operate import load_dag
    from weirline.sources import uploads

    if not files and not rebuild:
        raise click.UsageError("Name the files to load, or give --rebuild.")
    given = {name: value for name, value in given.items() if value not in (None, ())}
    if given and not files:
        raise click.UsageError(
            f"--{next(iter(given)).replace('_', '-')} needs a file to load. "
            "A rebuild reads each file as it was first read."
        )
    if table is None:
        if given or replace or not config.load(config.find_root()).quotes:
            raise click.UsageError("Name the table to fill, as in --table raw_data.orders.")
        return quote_commands.load_saved(files, rebuild, env, as_json)
    table = sources.table_name(table)
    paths = uploads.check(files)
    for source in attach(env).config.sources_in(env).values():
        if source.table == table:
            given = source.options.model_dump() | given
    done = load_dag.load(paths, table, sources.options(**given), replace=replace, rebuild=rebuild)
    return emit(done, as_json, load_dag.in_words(table, done))


@click.command("sources")
@click.argument("name")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write this file.")
@env_option
def dbt_sources(name: str, output: Path | None, env: str) -> None:
    """Print dbt's YAML for the tables that a database source has copied, with columns and keys."""
    from weirline.cli.target import attach
    from weirline.config.fields import nearest
    from weirline.errors import BadInput
    from weirline.sources.copies import dbt_sources
    from weirline.sources.landing import Landing

    target = attach(env)
    if name not in (known := target.config.databases_in(env)):
        hint = nearest(name, known) if known else "Give one a `connection` in weirline.toml."
        raise BadInput(f"No source {name!r:.60} is a database. {hint}")
    if output and output.exists():
        raise BadInput(
            f"{output} exists, and may have your edits. Delete it, or leave out --output."
        )
    text = dbt_sources.text(Landing(target.deployment.bucket), name, known[name])
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {output}." if output else text.rstrip())
