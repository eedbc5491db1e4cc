"""The settings that make Redshift keep the case of quoted names, and of SUPER's attributes."""

import re
from collections.abc import Callable

from weirline.local.redshift.dialect.tokens import KEEPS_CASE, key_at, levels, parse, source

IDENTIFIERS = "enable_case_sensitive_identifier"
ATTRIBUTES = "enable_case_sensitive_super_attribute"

_QUOTED_CAPITAL = re.compile(r'"[^"\nA-Z]*[A-Z][^"\n]*"')
_DOTTED_CAPITAL = re.compile(r"\.[a-z\d_]*[A-Z]")


def keep_case(sql: str, is_on: Callable[[str], bool]) -> str:
    """Mark the names that are not to be folded. A setting is asked for only where it matters."""
    quoted = bool(_QUOTED_CAPITAL.search(sql)) and is_on(IDENTIFIERS)
    dotted = bool(_DOTTED_CAPITAL.search(sql)) and is_on(ATTRIBUTES)
    if not (quoted or dotted):
        return sql
    tokens = parse(sql)
    for level in levels(tokens):
        for index, token in enumerate(level):
            attribute = token.kind == "word" and key_at(level, index - 1) == "."
            if (quoted and token.kind == "quoted") or (dotted and attribute):
                token.space += KEEPS_CASE
    return source(tokens)
