"""`weirline lineage`."""

import click

from weirline.cli.common import emit, env_option, json_option, printable


@click.command()
@click.argument("column", metavar="MODEL.COLUMN")
@click.option("--downstream", is_flag=True, help="Show what it feeds, down to the exposures.")
@env_option
@json_option
def lineage(column: str, downstream: bool, env: str, as_json: bool) -> None:
    """Show where a column comes from, or what it feeds. The warehouse sleeps on.

    A source's or a loaded table's column is given as SCHEMA.TABLE.COLUMN.
    """
    from weirline.cli.target import attach
    from weirline.lineage.report import Report
    from weirline.quotes import quote_table

    fixed = {quote_table.TABLE: quote_table.COLUMNS}
    report = Report(attach(env).deployment.bucket, column, fixed, is_downstream=downstream)
    emit(report.to_json(), as_json, "" if as_json else "\n".join(map(printable, report.lines())))
