"""Which tables a piece of SQL reads. SQL that is not wholly understood raises `Unsure`."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.dialects.redshift import Redshift
from sqlglot.tokens import Token, TokenType

from weirline.dbt.plan.changes import Unsure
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
# Redshift's functions that sqlglot does not know, and whose value depends on their arguments alone.
_KNOWN_CALLS = re.compile(
    r"(json|is|st|h3|hll|bit|bool|regexp|text_to|date|timestamp|timestamptz|interval|array)_\w+"
    r"|(to|from)_(hex|varbyte|char|date|number|timestamp)|can_json_parse|get_array_length|subarray"
    r"|object|object_transform|size|decimal_(precision|scale)|split_to_array|ratio_to_report"
    r"|fnv_hash|func_sha1|checksum|crc32|farmfingerprint64|murmur3_32_hash|strtol|hll|nvl2"
    r"|btrim|bpcharcmp|octet_length|octetindex|quote_(ident|literal)|textlen|replicate|difference"
    r"|dexp|dlog1|dlog10|trunc|timezone|months_between|next_day|last_day|add_months|pgdate_part"
)
# A date is read from text with any punctuation, so 'now()' is the time too.
_RELATIVE_DAY = re.compile(r"(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])")
_SYSTEM = re.compile(r"(pg|stl|stv|svl|svv|svcs|sys)_\w+")
_LOCK = re.compile(r"(?i)\s*lock\s+(?:table\s+)?(?P<table>[\w\".]+)\s*;?\s*")
_STRINGS = (TokenType.STRING, TokenType.HEREDOC_STRING, TokenType.RAW_STRING)

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Reads:
    tables: frozenset[tuple[str, ...]] = frozenset()  # database, schema and name; "" if left out
    steps: frozenset[str] = frozenset()  # the names that WITH gives
    aliases: frozenset[str] = frozenset()  # `alias.column` in FROM unnests a SUPER value
    calls: frozenset[str] = frozenset()  # A function of the team's may have any of these names.

    def without(self, table: str) -> "Reads":
        others = frozenset(each for each in self.tables if ".".join(each[1:]) != table)
        return replace(self, tables=others)


def together(parts: Iterable[Reads]) -> Reads:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Reads(*(frozenset().union(*column) for column in columns))


def of_query(sql: str) -> Reads:
    trees, calls = _parse(sql)
    if len(trees) != 1 or not _only_reads(trees[0]):
        raise Unsure("its SQL is not a plain query")
    return _reads(trees[0], calls)


def of_hook(sql: str, own: str) -> Reads:
    """A hook may write only to its node's `own` table, which is named SCHEMA.NAME."""
    is_single = ";" not in sql.strip()[:-1]
    if is_single and first_word(sql) in ("", "analyze", "vacuum", "commit"):
        return Reads()
    if locked := _LOCK.fullmatch(sql):
        sql = f"select 1 from {locked['table']}"
    trees, calls = _parse(sql)
    for tree in trees:
        if not _only_reads(tree) and _written(tree) != own:
            raise Unsure("a hook of its may write to other tables")
        if isinstance(tree, exp.Grant | exp.Revoke) and re.search(r"(?i)\brole\s", sql):
            raise Unsure("it grants to a role, and the catalog does not show such grants")
    return together(_reads(tree, calls) for tree in trees)


def _parse(sql: str) -> tuple[list[exp.Expression], frozenset[str]]:
    dialect = Redshift()
    try:
        tokens = dialect.tokenize(sql)
        for name in _unsteady(tokens):
            raise Unsure(f"it uses {name}, which can give another value each time")
        trees = list(filter(None, TableParser(dialect=dialect).parse(tokens, sql)))
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        raise Unsure("its SQL could not be analysed") from None
    pairs = pairwise(tokens)
    calls = (token.text.lower() for token, after in pairs if after.token_type == TokenType.L_PAREN)
    return trees, frozenset(filter(str.isidentifier, calls))


class TableParser(Redshift.parser_class):  # type: ignore[misc]
    """sqlglot takes `a.b` in FROM for a column if any table's alias is `a`. The catalog decides."""

    SUPPORTS_IMPLICIT_UNNEST = False


def _only_reads(tree: exp.Expression) -> bool:
    return isinstance(tree, exp.Query) and not tree.find(exp.Into, exp.DML, exp.Command)


def _written(tree: exp.Expression) -> str | None:
    """The one table that a statement changes, if it is of a kind that changes only one."""
    kinds = exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Grant, exp.Revoke, exp.Comment
    target = tree.args.get("securable") or tree.this
    target = target.this if isinstance(target, exp.Schema) else target
    if not isinstance(tree, kinds) or any(step.find(exp.DML) for step in tree.find_all(exp.CTE)):
        return None
    if isinstance(target, exp.Column):  # of a COMMENT
        return f"{target.db}.{target.table}".lower()
    return ".".join(_name(target)[1:]) if isinstance(target, exp.Table) else None


def _unsteady(tokens: Sequence[Token]) -> Iterator[str]:
    quoted = TokenType.IDENTIFIER
    kinds = [None, *(token.token_type for token in tokens), None, None]
    for number, token in enumerate(tokens):
        before, kind, after, next_but_one = kinds[number : number + 4]
        word = token.text.lower()
        if kind in _STRINGS:
            if day := _RELATIVE_DAY.search(word):
                yield f"'{day[0]}'"
        elif after == TokenType.L_PAREN and (word.isidentifier() or kind == quoted):
            bare = next_but_one == TokenType.R_PAREN and word not in _PLAIN
            if bare or _OUTSIDE.fullmatch(word) or _OUTSIDE_CALLS.fullmatch(word):
                yield f"{word}()"
        elif kind != quoted and before != TokenType.DOT and _OUTSIDE.fullmatch(word):
            yield word


def _reads(tree: exp.Expression, calls: frozenset[str]) -> Reads:
    for call in tree.find_all(exp.Anonymous):
        if not _KNOWN_CALLS.fullmatch(call.name.lower()):
            raise Unsure(f"it uses {call.name.lower()}(), which is not known to be steady")
    # A function in FROM has no name, and its arguments were judged with the rest.
    tables = frozenset(name for name in map(_name, tree.find_all(exp.Table)) if name[2])
    for _, schema, name in tables:
        if schema in ("pg_catalog", "information_schema") or (
            _SYSTEM.fullmatch(name) and not schema
        ):
            raise Unsure(f"it reads the system table {name}")
    steps = frozenset(step.alias.lower() for step in tree.find_all(exp.CTE))
    named = tree.find_all(exp.Table, exp.Subquery)
    return Reads(tables, steps, frozenset(each.alias_or_name.lower() for each in named), calls)


def _name(table: exp.Table) -> tuple[str, ...]:
    return table.catalog.lower(), table.db.lower(), table.name.lower()
