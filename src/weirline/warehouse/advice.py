"""Which setting mends a permission error of the warehouse's."""

import re
from collections.abc import Collection

_DENIED = re.compile(
    r"(permission denied for|must be owner of) (schema|relation|table|view|materialized view) "
    r"\"?([^\s\"]+)"
)
_WHERE = "of this environment in weirline.toml, and deploy."


def on_denial(message: str, writes: Collection[str] = ()) -> str:
    """A sentence to add to the message, or none. `writes` names the schema and table written."""
    if not (denied := _DENIED.search(message)):
        return ""
    how, kind, name = denied.groups()
    if how.startswith("must") or name.lower() in {each.lower() for each in writes}:
        return (
            f"\nAnother user owns the {kind} {name}. Write elsewhere, or give Airflow's user the "
            f"right in the file warehouse.setup_sql {_WHERE}"
        )
    schema = name if kind == "schema" else f"the schema of {name}"
    return f"\nTo read what another user fills, add {schema} to warehouse.read_schemas {_WHERE}"
