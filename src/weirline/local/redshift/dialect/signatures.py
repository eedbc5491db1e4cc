"""Calls and casts that Redshift refuses for the types of their arguments, or for reading a table.

They are found in PostgreSQL's tree of the statement. Only what the statement's own text holds has
a location there, so a view that is already stored goes on working, and so does its definition.
"""

import re
from typing import Any

from weirline.local.redshift.dialect.tokens import (
    Refused,
    Token,
    Tokens,
    is_from_definition,
    key_at,
    levels,
    split,
)
from weirline.local.redshift.dialect.trees import Node, read, walk

# The ids of PostgreSQL's own types and functions, which never change.
_BOOLEAN, _CHAR, _TEXT, _VARCHAR, _ZONED = "16", "1042", "25", "1043", "1184"
_BOOLEAN_TO_TEXT = "2971"
_FIRST_USER_ID = 16384
_EXPLICIT_CAST, _IMPLICIT_CAST, _INSERT = "1", "2", "3"  # as the tree numbers them
_TYPE_NAMES = {
    "17": "binary varying",
    "20": "bigint",
    "21": "smallint",
    "23": "integer",
    "25": "text",
    _VARCHAR: "character varying",
    "1082": "date",
    "1700": "numeric",
    "1114": "timestamp without time zone",
    _ZONED: "timestamp with time zone",
}
_TYPE_FIELDS = (
    *("vartype", "consttype", "paramtype", "funcresulttype", "opresulttype", "resulttype"),
    *("aggtype", "wintype", "casetype", "coalescetype", "minmaxtype", "type"),
)
_TEXT_TYPES = {"text", "varchar", "char", "character", "nchar", "bpchar"}

# DATEADD and DATEDIFF pass each of their times through this function.
_TEMPORAL = "weirline_temporal"
# PostgreSQL reads an untyped value as a TIMESTAMPTZ for these two, and as text for the others.
_GUESSES_ZONE = {"months_between", "date_part_year"}
_TAKE_NO_ZONE = _GUESSES_ZONE | {
    *(_TEMPORAL, "date_diff", "add_months", "last_day", "next_day", "convert_timezone")
}
# The leader node works these out from constants, but it cannot give them a table's rows.
_LEADER_FOR_COLUMNS = {
    *("substr", "factorial", "log", "age", "isfinite", "to_ascii"),
    *("get_bit", "get_byte", "set_bit", "set_byte"),
}
_LEADER_ALWAYS = {
    *("current_schema", "current_schemas", "version"),
    *("has_database_privilege", "has_schema_privilege", "has_table_privilege"),
}
_LEADER_ONLY = _LEADER_FOR_COLUMNS | _LEADER_ALWAYS
_LISTAGG = {"string_agg", "weirline_join_distinct"}  # as it is translated
_TRY_CAST = "weirline_try_cast"
_CALLS = _TAKE_NO_ZONE | _LEADER_ONLY | _LISTAGG | {_TRY_CAST, "text"}

_CALLED = re.compile(rb'(?:pg_catalog\s*\.\s*)?"?(\w*)', re.IGNORECASE)
_CASTS_BOOLEAN = re.compile(rf":funcid\s{_BOOLEAN_TO_TEXT}\s")
_HAS_ZONE = re.compile(rf"type\s{_ZONED}\s")
_TABLE_ID = re.compile(r":relid\s(\d+)\s:relkind\s[rm]\s")
_WORD = re.compile(r"\w+")


def suspected(statement: Tokens) -> bool:
    """Whether the text holds anything that `check` might refuse."""
    return any(
        _suspected_at(level, index)
        for level in levels(statement)
        for index, token in enumerate(level)
        if token.key == "::" or token.key in _CALLS
    )


def _suspected_at(level: Tokens, index: int) -> bool:
    key, after = level[index].key, key_at(level, index + 1)
    if key == "::":
        return after in _TEXT_TYPES and not _is_literal(level[index - 1])
    if after != "(":
        return key == "current_schema"
    arguments = split(level[index + 1].inner)
    if key in _LISTAGG:
        separator = [token for argument in arguments[1:2] for token in argument[:2]]
        return not all(_is_literal(token) or token.key == "order" for token in separator)
    if key == _TRY_CAST:  # whose second argument is a null of the wanted type
        return any(token.key in _TEXT_TYPES for token in arguments[1])
    return key != "log" or len(arguments) == 2


def _is_literal(token: Token) -> bool:
    while len(token.inner) == 1:
        token = token.inner[0]
    return token.kind in ("string", "value") or token.key == "null"


def check(sql: str, tree: str) -> None:
    """`tree` is empty if PostgreSQL refuses `sql` by itself."""
    if not (tree and _is_worth_reading(sql, tree)):
        return
    query, text = read(tree), sql.encode()
    for node, _ in walk(query):
        if (name := _written_name(node, text)) is None:
            continue
        arguments = _arguments(node)
        if node.get("funcid") == _BOOLEAN_TO_TEXT:
            if name != "cast" and _varies(arguments):  # only our own casts are written with CAST
                raise _boolean_as_text(node)
        elif node.get("funcformat") in (_EXPLICIT_CAST, _IMPLICIT_CAST):
            continue
        elif name == _TRY_CAST and _type(node) in (_TEXT, _VARCHAR, _CHAR):
            if _type(arguments[0]) == _BOOLEAN and _varies(arguments):
                raise _boolean_as_text(node)
        elif name in _TAKE_NO_ZONE:
            _check_zones(name, [_past_temporal(argument, text) for argument in arguments])
        elif name in _LISTAGG and _varies(arguments[1:]):
            raise Refused("The delimiter of LISTAGG must be a string constant")
        elif _needs_leader(name, arguments) and _reads_table(query):
            raise _not_on_tables(name, arguments)


def _is_worth_reading(sql: str, tree: str) -> bool:
    """Reading a tree takes far longer than searching its text."""
    words = set(_WORD.findall(sql.lower()))
    return bool(
        words & (_LISTAGG | {_TRY_CAST})
        or (words & _LEADER_ONLY and _may_read_table(tree))
        or (words & _TAKE_NO_ZONE and _HAS_ZONE.search(tree))
        or _CASTS_BOOLEAN.search(tree)
    )


def _may_read_table(tree: str) -> bool:
    """Whether `_is_user_table` or `_is_late_view` could hold for any node of the tree."""
    ids = map(int, _TABLE_ID.findall(tree))
    return "RANGETBLFUNCTION" in tree or any(id >= _FIRST_USER_ID for id in ids)


def _written_name(node: Node, text: bytes) -> str | None:
    """The word at a call's place in the statement, which is empty for `::`."""
    is_call = node[""] in ("FUNCEXPR", "AGGREF", "WINDOWFUNC", "SQLVALUEFUNCTION")
    if not is_call or node["location"] == "-1" or is_from_definition(text, int(node["location"])):
        return None
    called = _CALLED.match(text, int(node["location"]))
    return called[1].decode().lower() if called else None


def _past_temporal(node: Node, text: bytes) -> Node:
    return _arguments(node)[0] if _written_name(node, text) == _TEMPORAL else node


def _boolean_as_text(cast: Node) -> Refused:
    wanted = "character" if cast["funcresulttype"] == _CHAR else "character varying"
    return Refused(
        f"cannot cast type boolean to {wanted}. "
        "Use CASE WHEN x THEN 'true' WHEN NOT x THEN 'false' END"
    )


def _check_zones(name: str, arguments: list[Node]) -> None:
    guessed = ("CONST", "PARAM") if name in _GUESSES_ZONE else ()
    if not any(_type(each) == _ZONED and each[""] not in guessed for each in arguments):
        return
    shown, names = name, list(map(_type_name, arguments))
    if name == "date_diff":
        shown = "pg_catalog.date_diff"
    elif name == _TEMPORAL:  # DATEDIFF has been seen to by now, so this is DATEADD's
        shown, names = "pg_catalog.date_add", ['"unknown"', "integer", *names]
    raise Refused(
        f"function {shown}({', '.join(names)}) does not exist. "
        "Cast the TIMESTAMPTZ to TIMESTAMP, or use getdate() for the present time"
    )


def _needs_leader(name: str, arguments: list[Node]) -> bool:
    if name == "log" and len(arguments) == 1:  # which is DLOG10, and runs anywhere
        return False
    return name in _LEADER_ALWAYS or (name in _LEADER_FOR_COLUMNS and _varies(arguments))


def _not_on_tables(name: str, arguments: list[Node]) -> Refused:
    if name == "substr":
        return Refused("SUBSTR() function is not supported (Hint: use SUBSTRING instead)")
    return Refused(
        "Specified types or functions (one per INFO message) not supported on Redshift tables. "
        f'Function "{name}({",".join(map(_type_name, arguments))})" not supported: '
        "it runs on the leader node only"
    )


def _reads_table(query: Node) -> bool:
    """Whether it reads a user's table, by itself or through a view. The catalog does not count."""
    inserts = query["commandType"] == _INSERT
    target = query["rtable"][int(query["resultRelation"]) - 1] if inserts else None
    return any(
        _is_user_table(node) or _is_late_view(node) for node, _ in walk(query) if node is not target
    )


def _is_user_table(node: Node) -> bool:
    return node.get("relkind") in ("r", "m") and int(node["relid"]) >= _FIRST_USER_ID


def _is_late_view(node: Node) -> bool:
    """Such a view calls a function with its query's text and a flag. See sql/72_views.sql."""
    if node[""] != "RANGETBLFUNCTION" or node["funcexpr"].get("location") != "-1":
        return False
    return list(map(_type, _arguments(node["funcexpr"]))) == [_TEXT, _BOOLEAN]


def _arguments(call: Node) -> list[Node]:
    """As they were written, before PostgreSQL cast them. An aggregate's ORDER BY is left out."""
    listed = call["args"] if isinstance(call.get("args"), list) else []
    if call[""] == "AGGREF":
        listed = [entry["expr"] for entry in listed[: len(call["aggargtypes"]) - 1]]
    return list(map(_as_written, listed))


def _as_written(node: Node) -> Node:
    while _IMPLICIT_CAST in map(node.get, ("funcformat", "relabelformat", "coerceformat")):
        node = node.get("arg") or node["args"][0]
    return node


def _varies(part: Any) -> bool:
    return any(node[""] in ("VAR", "AGGREF", "WINDOWFUNC", "SUBLINK") for node, _ in walk(part))


def _type(node: Node) -> str:
    if node[""] == "SUBLINK":
        return _type(node["subselect"]["targetList"][0]["expr"])
    return str(next(filter(None, map(node.get, _TYPE_FIELDS)), ""))


def _type_name(node: Node) -> str:
    """Redshift's messages call the type of a quoted string unknown."""
    quoted = node[""] == "CONST" and _type(node) in (_TEXT, _VARCHAR)
    return '"unknown"' if quoted else _TYPE_NAMES.get(_type(node), '"unknown"')
