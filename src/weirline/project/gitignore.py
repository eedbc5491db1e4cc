"""A project's .gitignore. It is the team's own, so `upgrade` only ever adds to it."""

from pathlib import PurePosixPath

NAME = ".gitignore"
_OF_THE_STACK = (".weirline/", ".venv/", ".env", "__pycache__/", "cdk.out/")
_MADE_BY_DBT = ("target/", "logs/", "dbt_packages/")
# `weirline connect --profile` prints a password for the first, and dbt puts the second beside it.
_PERSONAL = ("profiles.yml", ".user.yml")


def text(dbt_folder: str, *, has_report: bool) -> str:
    of_dbt = [f"{dbt_folder}/{name}" for name in (*_MADE_BY_DBT, *_PERSONAL)]
    return "\n".join([*_OF_THE_STACK, *of_dbt, *["report.html"] * has_report, ""])


def with_personal_files(theirs: bytes, dbt_folder: str) -> bytes:
    """Add the lines that keep a person's profile out of git. `!PATH` is a team's way to decline."""
    named = {line.strip().lstrip(b"!/") for line in theirs.splitlines()}
    wanted = (PurePosixPath(dbt_folder, name).as_posix().encode() for name in _PERSONAL)
    added = b"".join(line + b"\n" for line in wanted if line not in named)
    is_mid_line = added and theirs and not theirs.endswith(b"\n")
    return theirs + (b"\n" if is_mid_line else b"") + added
