"""The one list of what ships: in the wheel, in a new project, and to MWAA.

The wheel's build reads this file, so it imports nothing of weirline's.
"""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# The repository's root is the starter project. `upgrade` keeps these parts of a project current,
OWNED = ("app.py", "cdk.json", "stacks", "lambda", "tests/test_ingestion.py")
# and these are the team's own from the start.
STARTER = ("weirline.toml", "dags", "dbt")
IN_WHEEL = (*OWNED, *STARTER, "requirements")
# The parts of the library that stay out of MWAA's plugins.zip.
LAPTOP_ONLY = {
    *("local", "cli", "cdk", "lineage", "operate", "preview", "project", "_shipped", "__main__.py"),
    *(f"quotes/{name}" for name in ("health.py", "commands.py", "demo.py", "market.py", "report")),
}


def path(name: str) -> Path:
    """Find a file of the repository's root, which a wheel carries under `_shipped`."""
    in_wheel = PACKAGE / "_shipped"
    return (in_wheel if in_wheel.is_dir() else PACKAGE.parent.parent) / name


def pins(name: str) -> str:
    """The text of `requirements/<name>.txt`."""
    return path(f"requirements/{name}.txt").read_text()
