"""Writing names and values into Redshift's SQL, and telling what a statement leaves behind."""

import re

_COMMENT = r"\s|--[^\n]*\n|/\*(?:(?!/\*).)*?\*/"
_FIRST_WORD = re.compile(rf"(?:{_COMMENT}|\()*+(\w*)", re.DOTALL)
_PLAIN = {
    *("select", "with", "insert", "update", "delete", "merge", "truncate", "create", "alter"),
    *("drop", "comment", "grant", "revoke", "analyze", "begin", "commit", "rollback"),
}
_LASTING = re.compile(r"#|\b(?:temp|temporary|pg_temp|set_config|user|role)\b", re.IGNORECASE)
_AS_TEXT = {
    "boolean": "case when {0} then 'true' when not {0} then 'false' end",
    "character varying": "{0}",
    "text": "{0}",
    "character": "cast({0} as varchar(4096))",
    "super": "json_serialize({0})",
    "binary varying": "to_hex({0})",
    "geometry": "st_asewkt({0})",
    "geography": "st_asewkt({0})",
    "hllsketch": "cast(hll_cardinality({0}) as varchar)",
}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """In Redshift a backslash escapes what follows it."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def first_word(sql: str) -> str:
    """In lower case, after any comments and brackets."""
    found = _FIRST_WORD.match(sql)
    return found[1].lower() if found else ""


def as_text(column: str, type_name: str) -> str:
    """Redshift casts only some types to text."""
    return _AS_TEXT.get(type_name.partition("(")[0], "cast({0} as varchar)").format(column)


def hash_sum(text: str) -> str:
    """An aggregate that stands for all the values of `text`, duplicates too, in whatever order."""
    return f"sum({hash_value(f'md5({text})')})"


def hash_value(md5: str) -> str:
    return f"cast(strtol(left({md5}, 15), 16) as numeric(38, 0))"


def leaves_no_trace(sql: str) -> bool:
    """Whether a session is surely as good as new after this statement."""
    return first_word(sql) in _PLAIN and not _LASTING.search(sql)
