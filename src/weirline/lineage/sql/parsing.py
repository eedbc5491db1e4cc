"""Parse a query, keeping every argument of every function as it was written."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.redshift import Redshift
from sqlglot.errors import ParseError, SqlglotError

_NAME = r'(?:\w+|"[^"]+")'
# Without brackets, sqlglot takes every excluded name but the first for one more selected column.
_BARE_EXCLUDE = re.compile(rf"(?i)\bexclude\s+({_NAME}(?:\s*,\s*{_NAME})+)(?=\s+from\b)")
_NUMBERED = re.compile(r"(?i)(?<!array)\[\d+\]")
_DOTTED = re.compile(r"(?<![\w$])([\w$]+)\s*\.\s*(?=([\w$]+))")
_MAY_BE_READ = re.compile(r"(?:\b(?:from|join|using)\b|[,(])\s*([\w$]+)(?![\w$]|\s*\.)")
_COMMENT = re.compile(r"(?s)--[^\n]*|/\*.*?\*/")
# sqlglot knows this word only with its own functions. It does not change what is read.
_APPROXIMATE = re.compile(r"(?i)\bapproximate\s+(?=(?:count|percentile_disc)\s*\()")

# sqlglot warns on standard error of a statement that it does not know. That is reported as a gap.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Unreadable(Exception):
    """The message is the reason of a gap."""


class _Parser(Redshift.Parser):  # type: ignore[misc]
    # sqlglot rebuilds the functions that it knows, which can turn a column into a keyword.
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    # Only the project can say whether `a.b` in FROM is a table, or an array in the table `a`.
    SUPPORTS_IMPLICIT_UNNEST = False


def parse(sql: str) -> exp.Expression:
    """Of one query."""
    if not isinstance(found := statement(sql), exp.Query):
        raise Unreadable("its SQL is not one query")
    return found


def statement(sql: str) -> exp.Expression:
    try:
        return _statement(sql)
    except Unreadable:
        # sqlglot refuses some subscripts in FROM. A number in one reads no column, so it can go.
        return _statement(_NUMBERED.sub("", sql))


def _statement(sql: str) -> exp.Expression:
    dialect, sql = Redshift(), _BARE_EXCLUDE.sub(r"exclude (\1)", _APPROXIMATE.sub("", sql))
    try:
        found = _Parser(dialect=dialect).parse(dialect.tokenize(sql), sql)
    except ParseError as error:
        line = f" at line {error.errors[0]['line']}" if error.errors else ""
        raise Unreadable(f"its SQL does not parse{line}") from None
    except (SqlglotError, RecursionError):
        raise Unreadable("its SQL does not parse") from None
    statements = [each for each in found if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise Unreadable("its SQL is not one query")
    return statements[0]


@contextmanager
def within_the_stack() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Unreadable("its SQL is nested too deeply") from None


def has_clauses(query: exp.Expression) -> bool:
    """Of a union or a query in brackets: whether it adds anything to what it holds."""
    return any(query.args.get(part) for part in ("with_", "order", "limit", "offset"))


def name(node: exp.Expression) -> str:
    """Redshift folds even a quoted name to lower case."""
    return str(node.name).lower()


def alias(node: exp.Expression) -> str:
    return str(node.alias).lower()


def column_aliases(node: exp.Expression) -> list[str]:
    return [each.lower() for each in node.alias_column_names]


def path(node: exp.Expression) -> list[str]:
    """The names in `a.b.c`, up to any subscript. It is empty if the node is no such thing."""
    if isinstance(node, exp.Column | exp.Table):
        return [name(part) for part in node.parts]
    if isinstance(node, exp.Identifier):
        return [name(node)]
    return []


def dotted_names(sql: str) -> set[str]:
    """Each `a.b` in the text, with no parse. Every table named with its schema is one."""
    return set(map(".".join, _DOTTED.findall(sql.lower().replace('"', ""))))


def possible_tables(sql: str) -> set[str]:
    """Every table that the text reads, with a schema or with none, among much that is no table."""
    text = sql.lower().replace('"', " ")
    # What looks like a comment may be within a string, so the text is read both ways.
    return dotted_names(sql).union(_MAY_BE_READ.findall(f"{text} {_COMMENT.sub(' ', text)}"))
