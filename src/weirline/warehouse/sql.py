"""Writing names and values into Redshift's SQL, and telling what a statement leaves behind."""

import re

_COMMENT = r"\s|--[^\n]*\n|/\*(?:(?!/\*).)*?\*/"
_FIRST_WORD = re.compile(rf"(?:{_COMMENT}|\()*+(\w*)", re.DOTALL)
_PLAIN = {
    *("select", "with", "insert", "update", "delete", "merge", "truncate", "create", "alter"),
    *("drop", "comment", "grant", "revoke", "analyze", "begin", "commit", "rollback"),
}
_LASTING = re.compile(r"#|\b(?:temp|temporary|pg_temp|set_config|user|role)\b", re.IGNORECASE)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """In Redshift a backslash escapes what follows it."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def first_word(sql: str) -> str:
    """In lower case, after any comments and brackets."""
    found = _FIRST_WORD.match(sql)
    return found[1].lower() if found else ""


def leaves_no_trace(sql: str) -> bool:
    """Whether a session is surely as good as new after this statement."""
    return first_word(sql) in _PLAIN and not _LASTING.search(sql)
