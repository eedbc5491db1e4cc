"""An alias used later in its own SELECT. Redshift writes the expression in its place, unless a
table has a column of that name."""

import re
from collections.abc import Callable, Iterator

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
)
from weirline.local.redshift.dialect.tokens import Token, Tokens, identifier, key_at, source

_NO_COLUMN = re.compile(r'column "(.+)" does not exist', re.DOTALL)
# These can be an alias or a part of SQL, so only PostgreSQL can say which one of them is.
_AMBIGUOUS = frozenset(
    """
    year month day hour minute second time timestamp zone at with without precision double varying
    first last nulls rows row current partition by order group over preceding following unbounded
    end case when then else and or not is in from limit desc asc all null true false escape
    """.split()  # noqa: SIM905
)


def _uses(select: Select) -> Iterator[tuple[Token, Tokens, Tokens]]:
    """Each name that an earlier alias has too, that alias's expression, and the item it is in."""
    known: dict[str, Tokens] = {}
    for item in [*select.items, None]:
        expression, alias = aliased(item) if item else (select.rest, None)
        for level, index in own(expression if known else ()):
            token, after = level[index], level[index + 1 : index + 2]
            if (
                token.kind in NAMES
                and (meant := known.get(name(token)))
                and key_at(level, index - 1) not in (".", "::", "as")
                and not (after and (after[0].key in (".", "(") or after[0].kind == "string"))
            ):
                yield token, meant, item or ()
        if alias:
            known[alias] = () if alias in known else expression


def reused(select: Select) -> bool:
    """Whether any use of an alias is more than the bare name in GROUP BY or ORDER BY."""
    rest = select.rest
    listed = {
        token.start
        for index, token in enumerate(rest)
        if key_at(rest, index - 1) in ("by", ",")
        and key_at(rest, index + 1) in (",", "asc", "desc", "order", "limit", "having")
    } | {rest[-1].start for _ in rest[:1] if key_at(rest, len(rest) - 2) in ("by", ",")}
    return any(token.start not in listed for token, _, _ in _uses(select))


def mend(select: Select, failure: ProbeError) -> list[Edit]:
    if not (missing := _NO_COLUMN.fullmatch(failure.message)):
        return []
    uses = [use for use in _uses(select) if name(use[0]) == missing[1]]
    failed = [use for use in uses if holds(use[:1], failure.position)]
    if not failed or missing[1] in _AMBIGUOUS:
        return _inline(failed)
    # The clauses are left for their own turn: in ORDER BY, a bare alias is PostgreSQL's too.
    return _inline([use for use in uses if use[2] or use in failed])


def named_as_tables(select: Select, columns: Callable[[str], list[str]]) -> list[Edit]:
    """PostgreSQL would take such an alias for the table's whole row."""
    tables = set(map(table_name, select.tables))
    uses = [use for use in _uses(select) if name(use[0]) in tables]
    real = columns(select.beside(f"select * from {source(select.source)}")) if uses else []
    return _inline([use for use in uses if name(use[0]) not in real][:1])


def _inline(uses: list[tuple[Token, Tokens, Tokens]]) -> list[Edit]:
    edits = []
    for token, expression, item in uses:
        edits.append(swap([token], f"({source(expression)})"))
        if item and item[0] is token and key_at(item, 1) in ("", "::") and not aliased(item)[1]:
            edits.append(insert(item[-1].end, f" as {identifier(name(token))}"))
    return edits
