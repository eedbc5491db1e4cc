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
_DOTTED = re.compile(r"(?<![\w$])([\w$]+)\s*\.\s*(?=([\w$]+))")
_READ_BARE = re.compile(r"\b(?:from|join)\s+(\w+)\b(?!\s*\.)")
_DEFINED = re.compile(r"\b(\w+)\s+as\s*\(")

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
    dialect, sql = Redshift(), _BARE_EXCLUDE.sub(r"exclude (\1)", sql)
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


def bare_tables(sql: str) -> set[str]:
    """The names with no schema that follow FROM or JOIN, less those that a CTE seems to have."""
    text = sql.lower().replace('"', "")
    return set(_READ_BARE.findall(text)) - set(_DEFINED.findall(text))
