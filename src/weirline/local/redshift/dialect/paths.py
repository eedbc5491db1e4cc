"""Paths into SUPER values, such as `o.items[0].price`, and unnesting them in FROM."""

import re
from collections.abc import Iterator

from weirline.local.redshift.dialect.scopes import (
    NAMES,
    Edit,
    ProbeError,
    Select,
    aliased,
    holds,
    insert,
    name,
    own,
    swap,
    table_name,
    trail,
)
from weirline.local.redshift.dialect.tokens import (
    Tokens,
    find,
    identifier,
    key_at,
    literal,
    name_end,
    source,
)

_NO_RELATION = re.compile(r'relation ".*" does not exist|cross-database|improper qualified name')
_NO_TABLE = re.compile(
    r"missing FROM-clause entry|invalid reference to FROM-clause|cross-database|improper qualified"
)
_INTO_SUPER = re.compile(r"cannot subscript type super |column notation .* to type super,")


def suspected(select: Select) -> bool:
    """Whether a dotted name starts with something that is no table, or a table with one that is."""
    listed = {token.start for table in select.tables for token in table}
    for level, index in own(select.tokens):
        token = level[index]
        if token.key == "[" or (token.key == "." and key_at(level, index - 1) == "("):
            return True
        if key_at(level, index + 1) == "." and key_at(level, index - 1) not in (".", "::", "into"):
            end = name_end(level, index)
            called = key_at(level, end) == "("
            column = name(token) in select.visible and end == index + 3
            if token.start not in listed and not called and not column:
                return True
    return any(_unnests(select, table) for table in select.tables)


def _unnests(select: Select, table: Tokens) -> bool:
    """Whether an item of FROM starts with the name of an earlier one, or of an unnested value."""
    if table[0].kind not in NAMES or key_at(table, name_end(table, 0)) == "(":
        return False
    dotted = key_at(table, 1) in (".", "[")
    scope: Select | None = select
    while scope:
        for earlier in scope.tables:
            if (scope is not select or earlier[-1].end <= table[0].start) and (
                (dotted and table_name(earlier) == name(table[0]))
                or name(table[0]) in _values(earlier)
            ):
                return True
        scope = scope.outer
    return False


def _values(table: Tokens) -> list[str]:
    """The names that an unnested item has given."""
    return [name(token) for token in table[-1].inner[:1]] if table[0].key == "lateral" else []


def unnest(select: Select) -> list[Edit]:
    """The items of FROM that cannot be tables."""
    for table in select.tables:
        unpivots = table[0].key == "unpivot" and len(table) > 1
        if unpivots or find(table, "[") < len(table) or key_at(table, len(table) - 2) == "at":
            return _lateral(table)
    return []


def _lateral(table: Tokens) -> list[Edit]:
    unpivots = table[0].key == "unpivot"
    indexed = key_at(table, len(table) - 2) == "at"
    path, alias = aliased(table[unpivots : -2 if indexed else None])
    if not alias:
        return []
    names = identifier(alias) + (f", {identifier(name(table[-1]))}" if indexed else "")
    function = "weirline_attributes" if unpivots else "weirline_indexed" if indexed else "unnest"
    # The table's own name is one that no query uses, so that `alias.x` is a path.
    return [
        swap(table, f"lateral {function}({source(path)}) as {identifier(f'{alias} ')} ({names})")
    ]


def mend(statement: Tokens, select: Select | None, failure: ProbeError) -> list[Edit]:
    level, index = trail(statement, failure.position)[-1]
    for table in select.tables if select else ():
        if select and table[0] is level[index]:
            wanted = _NO_RELATION.match(failure.message) and _unnests(select, table)
            return _lateral(table) if wanted else []
    if _INTO_SUPER.match(failure.message):
        for level, index in reversed(trail(statement, failure.position)):
            base = name_end(level, index) if level[index].kind in NAMES else index + 1
            base += key_at(level, base) == "("
            if key_at(level, base) in (".", "["):
                return _navigate(select, level, index, base)
    elif _NO_TABLE.match(failure.message) and key_at(level, index + 1) == ".":
        parts = [name(token) for token in level[index : name_end(level, index) : 2]]
        tables = select.visible if select else set()
        count = 3 if parts[1] in tables and parts[0] not in tables else 2
        count = min(count, len(parts) - 1)
        return [
            edit
            for level, index in (_starts(select, parts[:count]) if select else [(level, index)])
            for edit in _navigate(select, level, index, index + 2 * count - 1)
        ]
    return []


def _starts(select: Select, base: list[str]) -> Iterator[tuple[Tokens, int]]:
    """Where the paths into one column begin."""
    listed = {table[0].start for table in select.tables}
    for level, index in own(select.tokens):
        if key_at(level, index + 1) == "." and key_at(level, index - 1) != ".":
            end = name_end(level, index)
            parts = [name(token) for token in level[index:end:2]]
            inside = parts[: len(base)] == base and len(parts) > len(base)
            if inside and key_at(level, end) != "(" and level[index].start not in listed:
                yield level, index


def _navigate(select: Select | None, level: Tokens, start: int, base: int) -> list[Edit]:
    """`level[start:base]` is a SUPER value, and steps into it follow."""
    text, end, last = source(level[start:base]), base, ""
    while end + 1 < len(level):
        if level[end].key == "." and level[end + 1].kind in NAMES:
            last = name(level[end + 1])
            step = literal(level[end + 1].text if level[end + 1].kind == "word" else last)
            end += 2
        elif level[end].key == "[" and (close := _closing(level, end)):
            step, end = source(level[end + 1 : close]), close + 1
        else:
            break
        text = f"weirline_at({text}, {step})"
    if end == base:
        return []
    edits = [swap(level[start:end], text)]
    for item in select.items if select and last else ():
        whole = holds(item[:1], level[start].start) and key_at(item, end - start) in ("", "::")
        if whole and item[0] is level[start] and not aliased(item)[1]:
            edits.append(insert(item[-1].end, f" as {identifier(last)}"))
    return edits


def _closing(level: Tokens, opening: int) -> int:
    depth = 0
    for index in range(opening, len(level)):
        depth += {"[": 1, "]": -1}.get(level[index].key, 0)
        if not depth:
            return index
    return 0
