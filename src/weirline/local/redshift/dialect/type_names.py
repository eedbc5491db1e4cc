"""Redshift's names and defaults for types."""

from weirline.local.redshift.dialect.refusals import unsupported
from weirline.local.redshift.dialect.tokens import Refused, Tokens, key_at, keys, source

MAX_VARCHAR = 65535
MAX_PRECISION = 38

_VARCHAR = {"varchar", "nvarchar", "text", "bpchar"}
_MISSING = {"json", "jsonb", "uuid", "xml", "money", "inet", "cidr", "bytea", "serial", "bigserial"}


def read(tokens: Tokens, start: int, *, column: bool = False) -> tuple[str, int] | None:
    """PostgreSQL's form of the type at `start`, and its end; None where the two agree."""
    key, end = key_at(tokens, start), start + 1
    if keys(tokens, start, 2) in (("character", "varying"), ("char", "varying")):
        key, end = "varchar", end + 1
    elif keys(tokens, start, 2) == ("binary", "varying"):
        key, end = "varbyte", end + 1
    size = ""
    if key_at(tokens, end) == "(":
        size, end = source(tokens[end].inner).strip().lower(), end + 1
    if key in _MISSING:
        raise unsupported(f"the type {key}" + (". Use SUPER" if "json" in key else ""))
    if key_at(tokens, end) == "[":
        raise unsupported("arrays. Use SUPER")
    if key in _VARCHAR:
        size = str(MAX_VARCHAR) if size == "max" else size or ("256" if column else "")
        if size.isdecimal() and int(size) > MAX_VARCHAR:
            raise Refused(f"length for type varchar cannot exceed {MAX_VARCHAR}")
        return f"varchar({size})" if size else "text", end
    if key in ("numeric", "decimal"):
        precision = size.partition(",")[0].strip()
        if precision.isdecimal() and int(precision) > MAX_PRECISION:
            raise Refused(f"DECIMAL precision {precision} must be between 1 and {MAX_PRECISION}")
        return f"numeric({size or '18, 0'})", end
    if key in ("varbyte", "varbinary"):
        return "bytea", end
    return ("timestamp", end) if key == "datetime" else None
