"""What only a deploy and a restart can put into effect, so that `up` knows when to spare them.

dags/ and the dbt project are not among it, since a sync publishes those. Telling takes less time
than importing what deploys, so only `of_project` imports any of that.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from weirline import files
from weirline.local import state

RECORD = "asked.json"


@dataclass(frozen=True)
class Inputs:
    tops: list[str]  # files and folders. weirline.toml is among them, and decides the others.
    has_quotes: bool

    @classmethod
    def of_project(cls, root: Path) -> Self:
        from weirline import config
        from weirline.local import app_files

        root = root.resolve()
        settings = config.load(root)
        setup_sql = settings.environment(config.LOCAL).warehouse.setup_sql
        tops = app_files.find(root) | {root / name for name in (config.FILE, setup_sql) if name}
        return cls(sorted(map(str, tops)), bool(settings.quotes))

    def digest(self, library: str) -> str:
        """`library` is the digest of weirline itself."""
        return library + files.digest(file for top in self.tops for file in files.walk(Path(top)))


def note(folder: Path, options: state.Options, inputs: Inputs, digest: str) -> None:
    """What the stack in `folder` is being started from."""
    asked = {"options": asdict(options), "inputs": digest, "read": asdict(inputs)}
    state.write(folder / RECORD, asked)


def noted(folder: Path) -> Inputs:
    """Those that the stack in `folder` was started from."""
    return Inputs(**state.read(folder / RECORD)["read"])


def stack_to_keep(root: Path, options: state.Options, library: str) -> state.Running | None:
    """The stack, if it is ready and was started from these inputs and with these options."""
    folder = state.folder(root, options.live)
    asked = state.read(folder / RECORD)
    if asked.get("options") != asdict(options) or "read" not in asked:
        return None
    stack = state.running(root) if (folder / "running.json").exists() else None
    return stack if stack and Inputs(**asked["read"]).digest(library) == asked["inputs"] else None
