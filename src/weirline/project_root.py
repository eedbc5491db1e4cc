"""Where a project is. This must import quickly, since `weirline dbt` needs nothing else of it."""

from pathlib import Path

from weirline.errors import BadInput

FILE = "weirline.toml"
STATE = ".weirline"  # what is kept for a project on this machine alone


def find_root(start: Path | None = None) -> Path:
    """The nearest folder at or above `start` that holds weirline.toml."""
    start = (start or Path.cwd()).resolve()
    for folder in (start, *start.parents):
        if (folder / FILE).is_file():
            return folder
    raise BadInput(f"No {FILE} in {start} or above it. Make a project with `weirline init DIR`.")


def warm_folder(root: Path) -> Path:
    """Where the warm processes of `weirline dbt` are listed. Deleting it ends them."""
    return root / STATE / "warm"
