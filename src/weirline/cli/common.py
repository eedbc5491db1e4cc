"""The options and the output that all commands share."""

import json
from collections.abc import Mapping, Sequence

import click

env_option = click.option(
    "--env", default="local", show_default=True, metavar="NAME", help="An environment's name."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def emit(value: object, as_json: bool, text: str) -> None:
    click.echo(json.dumps(value, default=str) if as_json else text)


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """Rows as aligned columns under their names."""
    if not rows:
        return "(no rows)"
    lines = [list(rows[0]), *([printable(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def printable(value: object) -> str:
    """A stored escape sequence must not drive the terminal."""
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
