"""What a session's statements have done, told from their text as dbt logs it."""

import re
from dataclasses import dataclass

from weirline.warehouse.sql import first_word

# A query or a setting, such as `/* note */ select 1` or `set timezone to 'UTC'`. `select 1 into t`
# and `select 1; drop table t` do not match. The overlay's macros use this pattern too.
HARMLESS = (
    r"(?is)(?>(?:\s|--[^\n]*\n|/\*.*?\*/|\()*)"
    r"(?!.*(?:\b(?:into|insert|update|delete)\b|;\s*(?!begin|commit|set\b|select\b)\w))"
    r"(?:$|(?:select|with|set|reset|show|explain|begin|start|commit|end|rollback)\b)"
)
_ONLY_ADDS = {"insert", "copy", "create", "grant", "comment", "analyze", "vacuum", "unload"}
_ADDS_NO_ROWS = {"drop", "delete", "truncate", "lock", "grant", "revoke", "comment", "analyze"}
_TEMPORARY = re.compile(r"\btemp(?:orary)?\s+table\b|\b(?:table|into)\s+#", re.IGNORECASE)
_TEXT = re.compile(r"(?s)'[^']*'|--[^\n]*|/\*.*?\*/")
_TARGET = re.compile(
    r"\b(?:into|update|delete|truncate|copy|table|view|schema|function|procedure|user|group|on)\s+"
    r"(?:(?:from|table|view|column|schema|if|not|exists|only|on)\s+)*([\w.#$]+)"
)
ANYTHING = "*"
_HARMLESS = re.compile(HARMLESS)


def writes(sql: str) -> bool:
    return not _HARMLESS.match(sql)


def may_remove(sql: str) -> bool:
    """Whether it may change or take away what is there, and not only add to it."""
    return writes(sql) and first_word(sql) not in _ONLY_ADDS


def targets(sql: str) -> set[str]:
    """The table or other object that each writing statement names first, as it is written.

    ANYTHING stands for what a procedure does, and for a statement that names nothing.
    """
    statements = filter(writes, _TEXT.sub(" ", sql).lower().replace('"', "").split(";"))
    found = (first_word(each) != "call" and _TARGET.search(each) for each in statements)
    return {named[1] if named else ANYTHING for named in found}


def grants_on_others(sql: str, table: str) -> bool:
    """Whether it may change the grants or comments of more than the table of this bare name."""
    if not re.search(r"(?i)(^|;)\s*(grant|revoke|comment|call)\s", _TEXT.sub(" ", sql)):
        return False
    return any(table.lower() not in target.split(".") for target in targets(sql))


def makes_temporary_table(sql: str) -> bool:
    return bool(_TEMPORARY.search(sql))


def may_add_rows(sql: str) -> bool:
    """To a table that outlasts the session."""
    word = first_word(sql)
    if word == "create" and makes_temporary_table(sql):
        return False
    return word not in _ADDS_NO_ROWS and writes(sql)


@dataclass
class Trail:
    """Follows one session. dbt logs each statement before it sends it, so none is missed."""

    in_transaction: bool = False
    transactions_ended: int = 0
    may_have_committed_rows: bool = False
    _has_added_rows: bool = False

    def follow(self, sql: str) -> None:
        word = first_word(sql)
        self._has_added_rows |= may_add_rows(sql)
        if word in ("begin", "start"):
            self.in_transaction = True
        # On Redshift TRUNCATE commits, and a procedure may.
        elif word in ("commit", "end", "truncate", "call", "rollback", "abort"):
            self.in_transaction = False
            self.transactions_ended += 1
        if not self.in_transaction:
            self.may_have_committed_rows |= self._has_added_rows
