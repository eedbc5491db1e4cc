"""The way in: the text of a query, to what PostgreSQL should run in its place."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from weirline.local.redshift.dialect import (
    copy,
    databases,
    definitions,
    names,
    privileges,
    refusals,
    show,
    tables,
    views,
)
from weirline.local.redshift.dialect.expressions import write
from weirline.local.redshift.dialect.tokens import (
    Refused,
    Tokens,
    contents,
    find,
    finished,
    key_at,
    keys,
    literal,
    parse,
    source,
    split,
)

MAX_BYTES = 16 * 2**20  # Redshift's own limit
MAX_REMEMBERED = 2**16

_ENDINGS = {"commit", "end", "rollback", "abort"}
_SECOND_ROW = re.compile(r"\),\s*\(\$\d")
_ONLY_PARAMETERS = re.compile(r"[\s\d$,()]*")


@dataclass(frozen=True)
class Translation:
    sql: str
    first: str = ""  # a statement for the proxy to run before it, where the protocol takes only one
    transfers: tuple[copy.Transfer, ...] = ()
    long_names: frozenset[str] = frozenset()
    reads_catalog: bool = False
    alone: bool = False  # whether Redshift refuses it inside a transaction
    foreign: frozenset[databases.Foreign] = frozenset()  # what it reads in other databases


def translate(
    sql: str, database: str = "dev", at_home: frozenset[databases.Foreign] = frozenset()
) -> Translation:
    """Raises `Refused` for what Redshift would not run."""
    if len(sql) > MAX_BYTES:
        raise Refused(f"Statement is too large. Maximum Allowed: {MAX_BYTES} bytes")
    # A bulk INSERT is one row of interest and then thousands of bare parameters.
    rows = _SECOND_ROW.search(sql)
    if rows and sql[:6].lower() == "insert" and _ONLY_PARAMETERS.fullmatch(sql, rows.start()):
        head = sql[: rows.start() + 1]
        if "--" not in head and head.count("(") == head.count(")"):
            start = _remembered(head, database)
            return replace(start, sql=start.sql + sql[len(head) :])
    return (_remembered if len(sql) <= MAX_REMEMBERED else _translate)(sql, database, at_home)


def from_psql(sql: str, database: str) -> Translation:
    """psql writes its backslash commands for the server's version, which here is PostgreSQL's."""
    if not re.match(r"(?s)SELECT\s.*\bFROM\s+pg_catalog\.", sql):
        return translate(sql, database)
    names.catalog(statement := parse(sql))
    return Translation(source(statement), reads_catalog=True)


def _translate(
    sql: str, database: str, at_home: frozenset[databases.Foreign] = frozenset()
) -> Translation:
    statements = list(filter(None, split(parse(sql), ";")))
    verbs = [statement[0].key for statement in statements]
    reads_catalog, has_long = bool(names.CATALOG.search(sql)), bool(names.LONG.search(sql))
    texts, transfers, long_names = [], [], set[str]()
    foreign: set[databases.Foreign] = set()

    def rename(tokens: Tokens) -> Tokens:
        definitions.unpack(tokens)
        if reads_catalog and tokens[0].key not in ("grant", "revoke"):
            names.catalog(tokens)
            databases.list_stand_ins(tokens, database)
        if tokens[0].key != "show":
            foreign.update(databases.redirect(tokens, database, at_home))
        if has_long:
            long_names.update(names.long(tokens, in_strings=reads_catalog))
        return tokens

    for place, statement in enumerate(statements):
        verb, later = verbs[place], verbs[place + 1 :]
        try:
            written = source(statement[1:]) if verb == "create" else ""
            rename(statement)
            if verb not in ("copy", "unload"):
                refusals.check(statement)
                texts.append(_statement(privileges.keep_owner_case(statement), written, database))
            elif verb == "unload" and not _ENDINGS.issuperset(later):
                raise refusals.not_served("statements after an UNLOAD in the same query string")
            else:
                if verb == "copy":
                    text, transfer = copy.copy(statement)
                else:
                    text, transfer = copy.unload(statement, rename(copy.unloaded_query(statement)))
                transfers.append(transfer)
                texts += [transfer.announce, text]
        except (IndexError, StopIteration, ValueError):
            # Rules read ahead on trust. What breaks that trust is cut short or malformed.
            raise Refused(f"syntax error in this {statement[0].text.upper()} statement") from None
        if verb == "truncate" and later:  # it commits. The session sees to a last statement
            in_block = _ENDINGS.intersection(later) or {"begin", "start"} & {*verbs[:place]}
            texts.append("commit; begin" if in_block else "commit")
    first = texts.pop(0) if transfers and len(statements) == 1 else ""
    alone = any(map(tables.changes_type, statements))
    sql = ";".join(texts)
    return Translation(
        sql,
        first,
        tuple(transfers),
        frozenset(long_names),
        reads_catalog,
        alone,
        frozenset(foreign),
    )


_remembered = lru_cache(maxsize=512)(_translate)


def _statement(statement: Tokens, written: str, database: str) -> str:
    """`written` is the user's own text of a CREATE statement, after that word."""
    verb, subject = key_at(statement, 0), key_at(statement, 1)
    if verb in ("create", "alter", "drop") and subject in ("user", "role", "group"):
        return privileges.principal(statement)
    if verb in ("grant", "revoke") or (verb, subject) == ("alter", "default"):
        return privileges.grant(statement)
    if verb == "create" and subject in ("table", "temp", "temporary", "local", "materialized"):
        return tables.create(statement, written)
    if keys(statement, 0, 3) == ("create", "external", "schema"):
        return privileges.external_schema(statement)
    if subject == "external" and verb in ("create", "alter", "drop"):
        raise Refused(f"{refusals.not_served('external tables')}. A sample can stand in for one")
    if (verb, subject) == ("alter", "materialized"):
        return views.alter_materialized(statement)
    if keys(statement, 0, 3) == ("comment", "on", "view"):
        return views.comment(statement)
    if verb == "show" and subject in show.SUBJECTS:
        return show.query(statement, database)
    if verb == "create" and "function" in (subject, key_at(statement, 3)):
        return _function(statement, database)
    if (verb, subject) == ("alter", "table"):
        return tables.alter(statement)
    if verb == "create" and keys(statement, len(statement) - 4, 4) == views.NO_BINDING:
        return views.create_late_binding(statement, f"create{written};")
    if verb == "delete" and subject != "from":
        return write([statement[0], finished("from"), *statement[1:]])
    if verb == "analyze" and subject != "compression" and statement[-1].key == "columns":
        return write(statement[:-2])
    if verb == "vacuum":
        return "vacuum (skip_locked)"
    return write(tables.into_temporary(statement))


def _function(statement: Tokens, database: str) -> str:
    """The body of a SQL function is Redshift's SQL too."""
    language = statement[find(statement, "language") + 1].text.strip("'").lower()
    if language == "plpythonu":
        raise refusals.not_served("Python functions")
    if language != "sql":
        raise refusals.unsupported(f"functions in {language}")
    at = find(statement, "as") + 1
    body = finished(literal(_translate(contents(statement[at]), database).sql))
    return write([*statement[:at], body, *statement[at + 1 :]])
