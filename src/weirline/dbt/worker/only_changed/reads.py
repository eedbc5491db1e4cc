"""Which tables a piece of SQL reads, and whether anything else can change its result."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.tokens import Token, TokenType

from weirline.warehouse.sql import first_word

# A function with no argument is constant or reads something outside the query. These do neither.
_PLAIN = {"row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "pi", "array", "object"}
_PLAIN |= {"over", "count"}
_OUTSIDE = re.compile(
    r"sysdate|localtime(stamp)?|(current|session)_(date|time|timestamp|user\w*|role|schemas?"
    r"|database|catalog|setting|aws_account|namespace|session_arn)|user|tablesample"
)
_OUTSIDE_CALLS = re.compile(
    r"(pg|has|user_is|role_is)_\w+|\w*(random|uuid)\w*|rand|age|\w+_description"
)
_RELATIVE_DAYS = re.compile(r"(?i)\s*(now|today|tomorrow|yesterday)\b[\s\d:.+-]*")
_SYSTEM = re.compile(r"(pg|stl|stv|svl|svv|svcs|sys)_\w+")

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


class Unsure(Exception):
    """The message says why a node has to be built."""


@dataclass(frozen=True)
class Reads:
    tables: frozenset[tuple[str, ...]]  # database, schema and name, of which the first may be ""
    steps: frozenset[str]  # the names that WITH gives

    def without(self, table: tuple[str, str]) -> "Reads":
        return Reads(frozenset(each for each in self.tables if each[1:] != table), self.steps)


def of_query(sql: str, functions: Collection[str]) -> Reads:
    """`functions` are the names of those that users have defined in the warehouse."""
    tree = _parse(sql, functions)
    if not _only_reads(tree):
        raise Unsure("its SQL is not a plain query")
    return _reads(tree)


def of_hook(sql: str, functions: Collection[str], own: tuple[str, str]) -> Reads:
    """It may write only the table `own`."""
    if first_word(sql) in ("analyze", "vacuum") and ";" not in sql.strip()[:-1]:
        return together([])
    tree = _parse(sql, functions)
    target = tree.args.get("securable") or tree.this
    target = target.this if isinstance(target, exp.Schema) else target
    writes = isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Grant | exp.Comment)
    if _only_reads(tree) or (writes and isinstance(target, exp.Table) and _name(target)[1:] == own):
        return _reads(tree)
    raise Unsure("a hook of its may write to other tables")


def together(parts: Iterable[Reads]) -> Reads:
    listed = list(parts)
    tables = frozenset(table for part in listed for table in part.tables)
    return Reads(tables, frozenset(step for part in listed for step in part.steps))


def _parse(sql: str, functions: Collection[str]) -> exp.Expression:
    dialect = sqlglot.Dialect.get_or_raise("redshift")
    try:
        tokens = dialect.tokenize(sql)
        for name in _impure(tokens, functions):
            raise Unsure(f"it uses {name}, which can give another value each time")
        (tree,) = filter(None, dialect.parser().parse(tokens, sql))
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        raise Unsure("its SQL could not be analysed") from None
    return tree


def _only_reads(tree: exp.Expression) -> bool:
    return isinstance(tree, exp.Query) and not tree.find(exp.Into, exp.DML)


def _impure(tokens: Sequence[Token], functions: Collection[str]) -> Iterator[str]:
    quoted = TokenType.IDENTIFIER
    kinds = [None, *(token.token_type for token in tokens), None, None]
    for number, token in enumerate(tokens):
        before, kind, after, next_but_one = kinds[number : number + 4]
        word = token.text.lower()
        if kind in (TokenType.STRING, TokenType.HEREDOC_STRING, TokenType.RAW_STRING):
            if _RELATIVE_DAYS.fullmatch(word):
                yield f"'{word}'"
        elif after == TokenType.L_PAREN and (word.isidentifier() or kind == quoted):
            bare = next_but_one == TokenType.R_PAREN and word not in _PLAIN
            named = word in functions or _OUTSIDE.fullmatch(word) or _OUTSIDE_CALLS.fullmatch(word)
            if bare or named:
                yield f"{word}()"
        elif kind != quoted and before != TokenType.DOT and _OUTSIDE.fullmatch(word):
            yield word


def _reads(tree: exp.Expression) -> Reads:
    tables = frozenset(map(_name, tree.find_all(exp.Table)))
    for _, schema, name in tables:
        if schema in ("pg_catalog", "information_schema") or (
            not schema and _SYSTEM.fullmatch(name)
        ):
            raise Unsure(f"it reads the system table {name}")
    steps = frozenset(step.alias.lower() for step in tree.find_all(exp.CTE))
    # A function in FROM has no name, and its arguments were judged with the rest.
    return Reads(frozenset(table for table in tables if table[2]), steps)


def _name(table: exp.Table) -> tuple[str, ...]:
    return table.catalog.lower(), table.db.lower(), table.name.lower()
