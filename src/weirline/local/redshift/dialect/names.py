"""Names that PostgreSQL would take otherwise: those of the catalog, and long ones.

Each function changes the tokens in place.
"""

import hashlib
import re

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
