"""The second half of translating: what depends on the columns and types that a statement reads.

PostgreSQL resolves the names. It is asked to describe the statement, and says where it finds no
column or no common type. That place is mended, and it is asked again. So a real column always wins
over an alias or a path, and what cannot be mended fails with PostgreSQL's own error. What
PostgreSQL would run and Redshift would not is then refused, by signatures.py.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from weirline.local.redshift.dialect import (
    aliases,
    branches,
    columns,
    outer_joins,
    paths,
    signatures,
)
from weirline.local.redshift.dialect.decimals import NUMERIC, Sizes
from weirline.local.redshift.dialect.scopes import (
    Describe,
    Description,
    Edit,
    ProbeError,
    apply,
    holds,
    insert,
    selects,
    trail,
)
from weirline.local.redshift.dialect.tokens import (
    EMBEDDED,
    MAX_TRANSLATED_DEPTH,
    OUTER,
    Refused,
    Tokens,
    contents,
    find,
    identifier,
    is_from_definition,
    key_at,
    levels,
    parse,
    split,
)

MAX_GROWTH = 2**20  # each use of an alias repeats its expression, so a chain of them can double
MAX_MENDS = 1000
MAX_REMEMBERED = 2**16
SUPER = 4000

_READS = re.compile(r"\b(select|update|delete|merge)\b|'[\[{]", re.IGNORECASE)
_WORDS = branches.WORDS | {"/", "[", "exclude", "pivot", "unpivot", "all", OUTER}
_VERBS = ("select", "with", "(", "insert", "update", "delete", "merge")
_TARGET = re.compile(
    r'(?>(?:\s|/\*.*?\*/|--[^\n]*)*)(?:insert\s+into|update)\s+((?:"[^"]*"|[\w$.])+)',
    re.IGNORECASE | re.DOTALL,
)
_LIKE_JSON = re.compile(r"""'\s*(?:[-\d\[{"]|true|false|null)""")
_READ_AS_JSON = re.compile(rf":consttype\s{SUPER}\s[^}}]*:constisnull\sfalse\s:location\s(\d+)")
_OWN_QUOTIENT = re.compile(r":opfuncid\s1727\s")


class Query(NamedTuple):
    """A query among the statements of a text, and what PostgreSQL must be asked of it."""

    start: int
    end: int
    stored: bool  # it makes a table
    needs_mending: bool
    needs_checking: bool


def resolve(sql: str, describe: Describe) -> str:
    """`sql` is what `translate` gave. PostgreSQL is asked only if the text shows a need."""
    sql = _bind_strings(sql, describe)
    if not _READS.search(sql.rstrip("0123456789$,() ")):  # past a bulk INSERT's parameters
        return sql
    try:
        queries = (_remembered if len(sql) <= MAX_REMEMBERED else _queries)(sql)
        return apply(sql, [_edit(sql, query, describe) for query in queries])
    except RecursionError:
        raise Refused("This query is nested too deep for the laptop's warehouse") from None
    except (IndexError, StopIteration, ValueError):
        # Rules read ahead on trust. What breaks that trust is cut short or malformed.
        raise Refused("syntax error in this query") from None


def _edit(sql: str, query: Query, describe: Describe) -> Edit:
    text = sql[query.start : query.end]
    if query.needs_mending:
        text = _resolve(text, describe, query.stored)
    if query.needs_checking:
        signatures.check(text, describe(text, True).tree)
    return Edit(query.start, query.end, text)


def _queries(sql: str) -> list[Query]:
    """Those of which PostgreSQL must be asked something."""
    found: list[Query] = []
    for statement in filter(None, split(parse(sql, MAX_TRANSLATED_DEPTH), ";")):
        verb = statement[0].key
        stored = verb == "create" and find(statement, "table") < find(statement, "as")
        if verb in ("create", "prepare"):
            statement = statement[find(statement, "as") + 1 :]
        elif verb in ("explain", "declare"):
            statement = statement[find(statement, *_VERBS) :]
        elif verb == "copy":
            statement = list(statement[1].inner)
        elif verb == "call":
            for token in (t for t in statement[-1].inner if t.text.startswith(EMBEDDED)):
                shift = token.start + len(EMBEDDED)
                found += (
                    query._replace(start=shift + query.start, end=shift + query.end)
                    for query in _queries(contents(token))
                )
        if key_at(statement, 0) in _VERBS:
            needs = stored or _suspected(statement), signatures.suspected(statement)
            if any(needs):
                found.append(Query(statement[0].start, statement[-1].end, stored, *needs))
    return found


_remembered = lru_cache(maxsize=512)(_queries)


def _suspected(statement: Tokens) -> bool:
    marks = [token.key for level in levels(statement) for token in level]
    return (
        not _WORDS.isdisjoint(marks)
        or (statement[0].key in ("insert", "update") and _has_json(statement))
        or (statement[0].key in ("update", "delete", "merge") and marks.count(".") > 1)
        or any(aliases.reused(select) or paths.suspected(select) for select in selects(statement))
    )


def _has_json(statement: Tokens) -> bool:
    """Whether a value that it stores, as it stands, is a string that holds JSON."""
    values = (value for token in statement for value in (token, *token.inner))
    return any(value.text.lstrip("E").startswith(("'{", "'[")) for value in values)


def _resolve(sql: str, describe: Describe, stored: bool) -> str:
    def names(query: str) -> list[str]:
        _, found = _mend(query, parse(query, MAX_TRANSLATED_DEPTH), describe)
        if found.failure:
            raise Refused(found.failure.message)
        return [column.name for column in found.columns]

    limit = len(sql) + MAX_GROWTH
    while edits := _expansion(statement := parse(sql, MAX_TRANSLATED_DEPTH), names):
        sql = _within(limit, apply(sql, edits))
    outer_joins.refuse_stray(statement)
    sql, found = _mend(sql, statement, describe)
    if not found.failure and _may_take_json(sql, describe):
        strings, text = map(int, _READ_AS_JSON.findall(describe(sql, True).tree)), sql.encode()
        written = (at for at in strings if not is_from_definition(text, at))
        sql = _insert_at_bytes(sql, dict.fromkeys(written, " text "))
        sql, found = _mend(sql, parse(sql, MAX_TRANSLATED_DEPTH), describe)
    divides = "/" in sql and any(t.key == "/" for level in levels(statement) for t in level)
    unsized = stored and any(column[1:] == (NUMERIC, -1) for column in found.columns)
    return sql if found.failure or not (divides or unsized) else _size(sql, describe, unsized)


def _may_take_json(sql: str, describe: Describe) -> bool:
    """PostgreSQL reads a quoted word as JSON where a SUPER is wanted. Redshift keeps a string."""
    navigates = "weirline_at(" in sql and bool(_LIKE_JSON.search(sql))
    return navigates or _stores_super(sql, describe)


def _stores_super(sql: str, describe: Describe) -> bool:
    target = _TARGET.match(sql)
    described = describe(f"select * from {target[1]}", False).columns if target else []
    return any(column.type == SUPER for column in described)


def _bind_strings(sql: str, describe: Describe) -> str:
    """A parameter that is stored as a SUPER is a string too, as the cells of a dbt seed are."""
    if "$1" not in sql or not _stores_super(sql, describe):
        return sql
    types = describe(sql, False).parameters
    supers = {f"${number}" for number, kind in enumerate(types, 1) if kind == SUPER}
    tokens = (token for level in levels(parse(sql, MAX_TRANSLATED_DEPTH)) for token in level)
    return apply(sql, (insert(token.end, "::text") for token in tokens if token.text in supers))


def _insert_at_bytes(sql: str, texts: dict[int, str]) -> str:
    """PostgreSQL's tree counts places in bytes."""
    edits = (insert(at, text) for at, text in texts.items())
    return apply(sql.encode().decode("latin-1"), edits).encode("latin-1").decode()


def _expansion(statement: Tokens, names: Callable[[str], list[str]]) -> list[Edit]:
    for select in selects(statement):
        if edits := (
            paths.unnest(select)
            or columns.expand(select, names)
            or aliases.named_as_tables(select, names)
            or outer_joins.expand(select, names)
        ):
            return edits
    return []


def _mend(sql: str, statement: Tokens, describe: Describe) -> tuple[str, Description]:
    limit = len(sql) + MAX_GROWTH
    for _ in range(MAX_MENDS):
        found = describe(sql, False)
        if not (found.failure and (edits := _remedy(statement, found.failure))):
            return sql, found
        sql = _within(limit, apply(sql, edits))
        statement = parse(sql, MAX_TRANSLATED_DEPTH)
    raise Refused(f"The laptop's warehouse resolves {MAX_MENDS} aliases, paths and casts a query")


def _remedy(statement: Tokens, failure: ProbeError) -> list[Edit]:
    if not trail(statement, failure.position):
        return []
    select = next((s for s in selects(statement) if holds(s.tokens, failure.position)), None)
    return (
        (select and aliases.mend(select, failure))
        or paths.mend(statement, select, failure)
        or branches.mend(statement, failure)
    )


def _within(limit: int, sql: str) -> str:
    if len(sql) > limit:
        raise Refused(
            f"The laptop's warehouse writes aliases out to {MAX_GROWTH} characters, and this query "
            "needs more. Move a step of it into a WITH query"
        )
    return sql


def _size(sql: str, describe: Describe, unsized: bool) -> str:
    """Cut each quotient of decimals at Redshift's scale, and size a new table's decimals."""
    found = describe(sql, True)
    if not found.tree or not (unsized or _OWN_QUOTIENT.search(found.tree)):
        return sql
    (average,) = re.findall(r":aggfnoid\s(\d+)", describe("select avg(0.0)", True).tree)
    sizes = Sizes(found.tree, average)
    scaled = " * row(null::{0}, {0.scale})::weirline_scaled ".format
    sql = _insert_at_bytes(sql, {at: scaled(size) for at, size in sizes.quotients().items()})
    names = [identifier(column.name) for column in found.columns]
    if not unsized or len(set(names)) < len(names):
        return sql
    for index, column in enumerate(found.columns):
        if column[1:] == (NUMERIC, -1) and (wanted := sizes.column(index)):
            names[index] += f"::{wanted}"
    return f" select {', '.join(names)} from ({sql}) as sized"
