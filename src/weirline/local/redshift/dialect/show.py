"""Redshift's SHOW commands, as queries of the catalog."""

from weirline.local.redshift.dialect.databases import LISTINGS, listing
from weirline.local.redshift.dialect.expressions import write
from weirline.local.redshift.dialect.refusals import not_served
from weirline.local.redshift.dialect.tokens import (
    Refused,
    Tokens,
    find,
    key_at,
    keys,
    literal,
    name,
)

SUBJECTS = {"databases", "schemas", "tables", "columns", "grants", "table", "view"}
SUBJECTS |= {"datashares", "external", "model", "procedure", "procedures", "functions"}

# The words after SHOW: the view, and the column that LIKE matches.
_LISTS: dict[tuple[str, ...], tuple[str, str]] = {
    ("schemas", "from", "database"): ("svv_all_schemas", "schema_name"),
    ("tables", "from", "schema"): ("weirline_show_tables", "table_name"),
    ("columns", "from", "table"): ("svv_all_columns", "column_name"),
    ("grants", "on", "table"): ("weirline_show_grants", "identity_name"),
}
_PLACES = {"database": 1, "schema": 2, "table": 3}


def query(statement: Tokens, database: str) -> str:
    words, like = keys(statement, 1, 3), find(statement, "like", "limit")
    if words[0] in ("table", "view"):
        relation = literal(write(statement[2:]).strip())
        title = f'"Show {words[0].title()} DDL statement"'
        return f"select weirline_{words[0]}_definition({relation}::regclass) as {title}"
    if words[0] == "databases" and like == 2:
        view, matched, parts = "svv_redshift_databases", "database_name", []
    elif words in _LISTS and find(statement, "for") == len(statement):
        view, matched = _LISTS[words]
        parts = [name(token) for token in statement[4:like] if token.key != "."]
        if words[0] == "grants" and len(parts) == 2:
            parts.insert(0, database)
        if len(parts) != _PLACES[words[2]]:
            raise Refused(f"SHOW {words[0].upper()} takes a name that begins with its database")
    else:
        raise not_served("SHOW " + " ".join(filter(None, words[:3])).upper())
    columns = ("database_name", "schema_name", "object_name" if "on" in words else "table_name")
    where = [f"{column} = {literal(part)}" for column, part in zip(columns, parts, strict=False)]
    limit = find(statement, "limit")
    if key_at(statement, like) == "like":
        where.append(f"{matched} {write(statement[like:limit])}")
    order = "ordinal_position" if words[0] == "columns" else matched
    if view in LISTINGS and parts[0] != database:
        view = listing(view, parts[:1])
    condition = " and ".join(where) or "true"
    return f"select * from {view} where {condition} order by {order} {write(statement[limit:])}"
