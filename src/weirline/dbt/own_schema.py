"""The schema that a person builds in, by `weirline dbt --schema` or with a profile of their own."""

import re
from collections.abc import Iterable

from weirline.dbt.job import is_own
from weirline.errors import BadInput


def checked(name: str) -> str:
    if not re.fullmatch(r"(?!pg_|information_schema$)[a-z_][a-z0-9_]{0,62}", name.lower()):
        raise BadInput(
            f"{name[:70]!r} cannot name a schema. Give --schema up to 63 letters, digits and "
            "underscores, starting with a letter."
        )
    return name.lower()


def refuse_live(own: str, live: Iterable[str]) -> None:
    """The warehouse would refuse too, but only in the middle of a build."""
    for schema in sorted({*live, "weirline"}):
        if is_own(schema, own):
            raise BadInput(
                f"--schema {own} could build in {schema}, which the live release uses. "
                "Choose another name, such as your own."
            )
