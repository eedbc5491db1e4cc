"""Other databases, which the laptop keeps inside its one.

Another database's schema is kept as "database.schema". A table that is not there is read *at home*:
the laptop's own SCHEMA.TABLE stands in for it, in queries and in the catalog, but never in a write.
Each function changes the tokens in place.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from weirline.local.redshift.dialect.tokens import (
    Token,
    Tokens,
    identifier,
    key_at,
    levels,
    literal,
    name,
    name_end,
    value,
)

# The views that list every database. Each has a function of the same name, in 80_catalog.sql,
# which adds what stands in for the databases that it is given.
LISTINGS = {"svv_all_schemas", "svv_all_tables", "svv_all_columns", "weirline_show_tables"}
LISTINGS |= {"svv_redshift_schemas", "svv_redshift_tables", "svv_redshift_columns"}

_BEFORE_TABLE = {"from", "join", "into", "table", "view", "exists", "update", "using", "on"}
_BEFORE_TABLE |= {"copy", "truncate", "lock", "analyze", "like", "references", "temp", "temporary"}
_BEFORE_ITEM = {"from", "join", "using", ","}
_SET_OPERATORS = {"union", "intersect", "except", "minus"}
_CLAUSES = {"select", "from", "where", "group", "having", "qualify", "order", "set", "table"}
_CLAUSES |= _SET_OPERATORS

# Those in sight at each depth of brackets. Few names need them, so they are worked out on demand.
_Aliases = tuple[Callable[[], set[str]], ...]


class Foreign(NamedTuple):
    """A table of another database."""

    database: str
    schema: str
    table: str


@dataclass(frozen=True)
class _Dotted:
    """A name of several parts, such as lake.crm.people."""

    level: Tokens
    first: Token
    parts: tuple[str, ...]
    is_object: bool  # it stands for a schema or a table, with a database as its first part
    is_read: bool
    after_alias: bool  # its first part also names an item of a FROM that is in sight


def redirect(statement: Tokens, database: str, at_home: Collection[Foreign]) -> set[Foreign]:
    """Return the tables that are read in other databases. Those `at_home` become SCHEMA.TABLE."""
    dotted = list(_dotted_names(statement, statement, (), is_join=False))
    # In FROM, `o.doc.items` unnests a SUPER of the alias `o`, unless `o` is a database elsewhere.
    databases = {each.parts[0] for each in dotted if each.is_object and not each.after_alias}
    read = set()
    schemas: dict[tuple[str, ...], str] = {}  # where each table was found
    for each in dotted:
        if not each.is_object or each.parts[0] not in databases:
            continue
        table = Foreign(each.parts[0], each.parts[1], each.parts[-1])
        if table.database == database.lower():
            schemas[each.parts] = table.schema
            if len(each.parts) == 2:  # PostgreSQL takes its own database's name before a table
                _set_schema(each, table.schema)
            continue
        if each.is_read:
            read.add(table)
        is_at_home = each.is_read and table in at_home
        schemas[each.parts] = table.schema if is_at_home else f"{table.database}.{table.schema}"
        _set_schema(each, schemas[each.parts])
    for column in dotted:
        if not column.is_object and len(column.parts) > 3 and column.parts[:3] in schemas:
            _set_schema(column, schemas[column.parts[:3]])
    return read


def list_stand_ins(statement: Tokens, database: str) -> None:
    """A query of the catalog that asks for a `database_name` also gets what stands in for it."""
    if not (others := set(_asked_databases(statement)) - {database}):
        return
    for level in levels(statement):
        for index, token in enumerate(level):
            is_table = key_at(level, index - 1) in ("from", "join", ",", ".")
            if token.key in LISTINGS and is_table and key_at(level, index + 1) != ".":
                token.kind, token.text, token.key = "sql", listing(token.key, others), ""


def listing(view: str, databases: Iterable[str]) -> str:
    """What to read in place of one of the `LISTINGS`."""
    return f"{view}({', '.join(f'{literal(each)}::text' for each in sorted(databases))})"


def _asked_databases(statement: Tokens) -> Iterator[str]:
    for level in levels(statement):
        for index, token in enumerate(level[:-2]):
            if token.key == "database_name" and level[index + 1].key in ("=", "in"):
                given = level[index + 2].inner or [level[index + 2]]
                yield from (value(each) for each in given if each.text.startswith("'"))


def _dotted_names(
    statement: Tokens, level: Tokens, outer: _Aliases, *, is_join: bool
) -> Iterator[_Dotted]:
    """`outer` gives the aliases of each query around. A level that `is_join` is part of a FROM."""
    clauses = _clauses(level, is_join)
    is_query = is_join or level is statement
    for index, token in enumerate(level):
        is_query = is_query or token.key in ("select", "join")
        begins_name = key_at(level, index + 1) == "." and key_at(level, index - 1) != "."
        if not (token.inner or (begins_name and token.kind in ("word", "quoted"))):
            continue
        is_item = is_query and _begins_item(level, index, clauses[index])
        in_sight: _Aliases = (*outer, partial(_in_sight, level, index, clauses))
        if token.inner:
            inner_join = is_item and _is_join(token)
            yield from _dotted_names(statement, token.inner, in_sight, is_join=inner_join)
            continue
        parts = tuple(map(name, level[index : name_end(level, index) : 2]))
        is_like = index == 1 and level[0].key == "like"
        wanted = 3 if is_item or is_like else _parts_of_object(statement, level, index, is_query)
        is_object = len(parts) == wanted
        is_read = is_like or (is_item and key_at(level, index - 2) != "delete")
        after_alias = is_object and is_item and any(parts[0] in aliases() for aliases in in_sight)
        yield _Dotted(level, token, parts, is_object, is_read, after_alias)


def _clauses(level: Tokens, is_join: bool) -> list[str]:
    """The clause that each token is in. A join's condition is "on", and a USING counts as FROM."""
    found, clause = [], "from" if is_join else ""
    for index, token in enumerate(level):
        before = key_at(level, index - 1)
        if before == "." or (before, token.key) == ("distinct", "from"):
            pass
        elif token.key in _CLAUSES:
            clause = token.key
        elif token.key == "on" and clause == "from":
            clause = "on"
        elif token.key == "using" or (token.key in ("join", ",") and clause == "on"):
            clause = "from"
        found.append(clause)
    return found


def _begins_item(level: Tokens, index: int, clause: str) -> bool:
    return clause == "from" and (not index or level[index - 1].key in _BEFORE_ITEM)


def _is_join(bracket: Token) -> bool:
    """Whether an item of a FROM is `(a join b …)`, and not a query."""
    return bracket.key == "(" and not any(each.key == "select" for each in bracket.inner)


def _in_sight(level: Tokens, index: int, clauses: list[str]) -> set[str]:
    """The aliases that a token can see: in a FROM those before it, and else all of its query's."""
    if not clauses[index]:  # in a WITH, or before the query
        return set()
    edges = [at for at, token in enumerate(level) if token.key in _SET_OPERATORS]
    start = max((at for at in edges if at < index), default=0)
    end = min((at for at in edges if at > index), default=len(level))
    return _aliases(level, clauses, range(start, index if clauses[index] == "from" else end))


def _aliases(level: Tokens, clauses: list[str], places: range) -> set[str]:
    found = set()
    for index in places:
        token = level[index]
        if clauses[index] != "from":
            continue
        if token.kind in ("word", "quoted") and key_at(level, index + 1) != ".":
            found.add(name(token))
        elif _is_join(token) and _begins_item(level, index, "from"):
            found |= _aliases(token.inner, _clauses(token.inner, True), range(len(token.inner)))
    return found


def _parts_of_object(statement: Tokens, level: Tokens, index: int, is_query: bool) -> int:
    """How many parts a name outside FROM has if its first is a database. 0 if none may be."""
    before = key_at(level, index - 1)
    if level is statement and key_at(level, 1) == "schema":
        return 2 if level[0].key in ("create", "drop", "alter") else 0
    if level is statement and before in ("schema", "column"):
        return 2 if before == "schema" else 4
    if before == "on":
        return 3 * (statement[0].key in ("grant", "revoke"))
    if before == ",":
        return 3 * (level is statement and key_at(level, 1) == "table" and level[0].key != "create")
    return 3 * (is_query and before in _BEFORE_TABLE and key_at(level, index - 2) != "distinct")


def _set_schema(dotted: _Dotted, schema: str) -> None:
    """Put one name in place of the database's and the schema's."""
    assert isinstance(dotted.level, list)
    index = next(at for at, token in enumerate(dotted.level) if token is dotted.first)
    dotted.level[index : index + 3] = [Token("quoted", identifier(schema))]
