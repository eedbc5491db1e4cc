"""The statements of `warehouse.setup_sql`, which travel in the stack's template."""

import re
from pathlib import Path

import sqlparse

from weirline.config.reading import read_text
from weirline.errors import BadInput

MAX_STATEMENTS = 200
_PASSWORD = re.compile(r"\bpassword\s*'|\b(aws_)?secret_access_key\b", re.IGNORECASE)


def statements(root: Path, name: str | None) -> list[str]:
    if name is None:
        return []
    if not (root / name).is_file():
        raise BadInput(f"warehouse.setup_sql names {name}, which is no file in {root}.")
    try:
        parts = sqlparse.split(read_text(root / name))
        found = [sqlparse.format(part, strip_comments=True).strip("; \n") for part in parts]
    except sqlparse.exceptions.SQLParseError as error:
        raise BadInput(f"{name} could not be split into statements: {error}") from None
    found = list(filter(None, found))
    if len(found) > MAX_STATEMENTS:
        raise BadInput(f"{name} has {len(found)} statements. A deploy runs up to {MAX_STATEMENTS}.")
    for number, statement in enumerate(found, 1):
        if _PASSWORD.search(statement):
            raise BadInput(
                f"Statement {number} of {name} holds a secret, which anyone who reads the stack's "
                "template would see. Write PASSWORD DISABLE, and set it by `weirline sql --admin`."
            )
        if re.match(r"(begin|commit|end|rollback|start)\b", statement, re.IGNORECASE):
            raise BadInput(f"Remove statement {number} of {name}: each one commits by itself.")
    return found
