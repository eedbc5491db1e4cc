"""Writing names and values into Redshift's SQL, and telling what a statement leaves behind."""

import re

_COMMENT = r"\s|--[^\n]*\n|/\*(?:(?!/\*).)*?\*/"
_PLAIN = re.compile(
    rf"(?:{_COMMENT}|\()*+"
    r"(?:select|with|insert|update|delete|merge|truncate|create|alter|drop|comment|grant|revoke"
    r"|analyze|begin|commit|rollback)\b",
    re.IGNORECASE | re.DOTALL,
)
_LASTING = re.compile(r"#|\b(?:temp|temporary|pg_temp|set_config|user|role)\b", re.IGNORECASE)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """In Redshift a backslash escapes what follows it."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def leaves_no_trace(sql: str) -> bool:
    """Whether a session is surely as good as new after this statement."""
    return bool(_PLAIN.match(sql)) and not _LASTING.search(sql)
