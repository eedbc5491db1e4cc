"""The options and the output that all commands share."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

import click

env_option = click.option(
    "--env", default="local", show_default=True, metavar="NAME", help="An environment's name."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def emit(value: object, as_json: bool, text: str) -> None:
    click.echo(json.dumps(value, default=str) if as_json else text)


def table(rows: Iterable[Mapping[str, object]]) -> str:
    return "\n".join(table_lines(rows))


def table_lines(rows: Iterable[Mapping[str, object]]) -> Iterator[str]:
    """Rows as columns under their names. The first thousand set the widths, so any number fit."""
    rest = iter(rows)
    if not (first := list(islice(rest, 1000))):
        yield "(no rows)"
        return
    cells = ([printable(value) for value in row.values()] for row in chain(first, rest))
    lines = [list(first[0]), *islice(cells, len(first))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in chain(lines, cells))


def printable(value: object) -> str:
    """A stored escape sequence must not drive the terminal."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
