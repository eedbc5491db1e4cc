"""Late-binding and materialized views. The work is done in sql/72_views.sql."""

from dataclasses import replace

from weirline.local.redshift.dialect.expressions import write
from weirline.local.redshift.dialect.refusals import not_served
from weirline.local.redshift.dialect.tokens import (
    Refused,
    Token,
    Tokens,
    embed,
    find,
    key_at,
    keys,
    literal,
    name_end,
)

NO_BINDING = ("with", "no", "schema", "binding")


def create_late_binding(statement: Tokens, written: str) -> str:
    start = find(statement, "view") + 1
    end = name_end(statement, start)
    query = find(statement, "as", start=end)
    arguments = (
        literal(write(statement[start:end]).strip()),
        str(statement[1].key == "or"),
        literal(write(statement[end:query])),
        embed(write(_as_reader(statement[query + 1 : -len(NO_BINDING)]))),
        literal(written),
    )
    return f"call weirline_create_late_view({', '.join(arguments)})"


def _as_reader(tokens: Tokens) -> list[Token]:
    """The query runs with its owner's rights, but must still see who is reading."""
    return [
        replace(token, text="session_user", key="session_user")
        if token.key in ("current_user", "user") and key_at(tokens, index - 1) not in (".", "as")
        else replace(token, inner=_as_reader(token.inner))
        for index, token in enumerate(tokens)
    ]


def alter_materialized(statement: Tokens) -> str:
    end = name_end(statement, 3)
    if keys(statement, end, 2) != ("auto", "refresh"):
        raise not_served(f"ALTER MATERIALIZED VIEW … {statement[end].text.upper()}")
    if keys(statement, end + 2, 2) not in (("yes",), ("no",)):
        raise Refused("AUTO REFRESH takes YES or NO")
    view = literal(write(statement[3:end]).strip())
    return f"call weirline_set_auto_refresh({view}, {statement[-1].key == 'yes'})"


def comment(statement: Tokens) -> str:
    """Redshift's COMMENT ON VIEW also takes a materialized view."""
    end = name_end(statement, 3)
    view = literal(write(statement[3:end]).strip())
    return f"call weirline_comment_on_view({view}, {write(statement[end + 1 :])})"
