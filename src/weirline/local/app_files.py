"""The files that a project's CDK app is made of, found without running it."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from weirline import files

_STARTS = ("app.py", "cdk.json", "stacks", "lambda")
_RELATIVE_PATH = re.compile(r"[\w.][\w. /-]*")
_LONGEST_NAME = 255  # in bytes. Asking the file system for a longer one is an error.


def find(root: Path) -> set[Path]:
    """app.py and stacks/, and each file or folder that their Python imports or names, in turn.

    A path need not exist: a file that is put there later then counts as a change.
    """
    found: set[Path] = set()
    waiting = [root / name for name in _STARTS]
    while waiting:
        top = waiting.pop()
        if top in found or root.is_relative_to(top) or files.is_leftover(top):
            continue
        found.add(top)
        # What the Lambda handlers name, they look for on AWS.
        if top != root / "lambda":
            sources = (file for file in files.walk(top) if file.suffix == ".py")
            names = (name for source in sources for name in _names_in(source))
            waiting += (Path(os.path.normpath(root / name)) for name in names)
    return found


def _names_in(source: Path) -> Iterator[str]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return  # The deploy will say what is wrong, and the mend will be a change.
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=modules):
                for module in modules:
                    yield from _homes(module.name)
            case ast.ImportFrom(module=str(name), level=0):
                yield from _homes(name)
            case ast.Constant(value=str(text)) if _RELATIVE_PATH.fullmatch(text):
                if len(text.encode()) <= _LONGEST_NAME:
                    yield text


def _homes(module: str) -> tuple[str, str]:
    package = module.partition(".")[0]
    return package, f"{package}.py"
