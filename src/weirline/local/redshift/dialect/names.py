"""Names that PostgreSQL would take otherwise: of the catalog, of other databases, and long ones.

Each function changes the tokens in place.
"""

import hashlib
import re
from collections.abc import Collection
from typing import NamedTuple

from weirline.local.redshift.dialect.tokens import (
    Token,
    Tokens,
    identifier,
    key_at,
    levels,
    name,
)

MAX_BYTES, MAX_POSTGRES_BYTES = 127, 63
CATALOG = re.compile(r"(?i)information_schema|\b(?:pg|svv|stv)_|\bshow\s")
LONG = re.compile(r'[\w$#]{64}|"[^"\n]{64}|[^\x00-\x7f]')

# The schema pg_redshift has these as Redshift shows them.
_AS_REDSHIFT = {
    "information_schema": {"tables", "views", "columns", "routines"},
    "pg_catalog": {"pg_class", "pg_attribute", "pg_views", "pg_group", "pg_proc"},
}
_BEFORE_TABLE = {"from", "join", "into", "table", "view", "exists", "update", "using", "on"}
_BEFORE_TABLE |= {"copy", "truncate", "lock", "analyze", "like", "references", "temp", "temporary"}
_CLAUSES = {"select", "from", "where", "group", "having", "qualify", "order", "set", "table"}


def catalog(statement: Tokens) -> None:
    for level in levels(statement):
        for index, token in enumerate(level):
            if not _is_name(token) or key_at(level, index + 1) == ".":
                continue
            before = key_at(level, index - 1)
            if before == "." and name(token) in _AS_REDSHIFT.get(name(level[index - 2]), ()):
                _set(level[index - 2], "pg_redshift")
            elif token.key in _AS_REDSHIFT["pg_catalog"] and (
                not index or before in ("from", "join", ",")
            ):
                _set(token, f"pg_redshift.{token.key}")


def in_catalog(bare: str) -> str:
    """What to write for one of the stand-in's own objects, whichever schema has it."""
    return f"pg_redshift.{bare}" if any(bare in some for some in _AS_REDSHIFT.values()) else bare


class Foreign(NamedTuple):
    """A table of another database."""

    database: str
    schema: str
    table: str


def other_databases(statement: Tokens, database: str, at_home: Collection[Foreign]) -> set[Foreign]:
    """Another database's schema is kept in this one, as "database.schema".

    Return the tables that are read there. Those `at_home` are read as SCHEMA.TABLE instead.
    """
    read = set()
    for level in levels(statement):
        clause, is_query = "", level is statement
        for index, token in enumerate(level):
            is_query = is_query or token.key in ("select", "join")
            clause = token.key if token.key in _CLAUSES else clause
            if key_at(level, index + 1) != "." or key_at(level, index - 1) == ".":
                continue
            before, parts = key_at(level, index - 1), 2
            while key_at(level, index + 2 * parts - 1) == ".":
                parts += 1
            if level is statement and key_at(level, 1) == "schema":
                wanted = 2 if level[0].key in ("create", "drop", "alter") else 0
            elif level is statement and before in ("schema", "column"):
                wanted = 2 if before == "schema" else 4
            elif before == "on":
                wanted = 3 * (statement[0].key in ("grant", "revoke"))
            elif before == "," and clause in ("from", "table"):
                wanted = 3 * is_query
            else:
                distinct = key_at(level, index - 2) == "distinct"
                wanted = 3 * (is_query and before in _BEFORE_TABLE and not distinct)
            if parts != wanted or not _is_name(token):
                continue
            if name(token) == database.lower():
                if parts == 2:
                    _drop_database(level, index, name(level[index + 2]))
            elif clause != "from" or not _is_alias(statement, token):
                schema = name(level[index + 2])
                table = Foreign(name(token), schema, name(level[index + 2 * parts - 2]))
                is_read = before in ("from", "join", ",") and clause == "from"
                is_read = is_read and key_at(level, index - 2) != "delete"
                read.update([table] if is_read else [])
                is_at_home = is_read and table in at_home
                _drop_database(level, index, schema if is_at_home else f"{table.database}.{schema}")
    return read


def _drop_database(level: Tokens, index: int, schema: str) -> None:
    assert isinstance(level, list)
    level[index : index + 3] = [Token("quoted", identifier(schema))]


def _is_alias(statement: Tokens, token: Token) -> bool:
    """In FROM, `o.doc.items` unnests a SUPER if the statement has a table or an alias `o`."""
    return any(
        _is_name(other) and name(other) == name(token) and key_at(level, index + 1) != "."
        for level in levels(statement)
        for index, other in enumerate(level)
        if key_at(level, index - 1) not in ("select", ",", "by", "with")
    )


def long(statement: Tokens, *, in_strings: bool) -> set[str]:
    """Shorten each long name, and give those. A query of the catalog has them `in_strings`."""
    found = set()
    for level in levels(statement):
        for token in level:
            quoted = in_strings and re.fullmatch(r"'\w+'", token.text)
            if len(token.text.encode()) > MAX_POSTGRES_BYTES and (quoted or _is_name(token)):
                whole = _cut(name(token).strip("'") if quoted else name(token), MAX_BYTES)
                if (short := shorten(whole)) != whole:
                    found.add(whole)
                    token.text, token.key = f"'{short}'" if quoted else identifier(short), ""
                    token.kind = "string" if quoted else "quoted"
    return found


def shorten(whole: str) -> str:
    """PostgreSQL would cut a name at 63 bytes, and two names might become one."""
    if len(whole.encode()) <= MAX_POSTGRES_BYTES:
        return whole
    return f"{_cut(whole, 50)}${hashlib.sha256(whole.encode()).hexdigest()[:12]}"


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _is_name(token: Token) -> bool:
    return token.kind in ("word", "quoted")


def _set(token: Token, text: str) -> None:
    token.kind, token.text, token.key = "sql", text, ""
