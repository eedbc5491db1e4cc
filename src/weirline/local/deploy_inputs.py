"""All that a deploy reads, so that `up` can skip one that would change nothing.

Telling that takes less time than importing what deploys, so only `of_project` imports any of it.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from weirline import files, shipped
from weirline.local import state

RECORD = "asked.json"


@dataclass(frozen=True)
class Inputs:
    tops: list[str]  # files and folders. weirline.toml is among them, and decides the others.
    has_quotes: bool

    @classmethod
    def of_project(cls, root: Path) -> Self:
        from weirline import config
        from weirline.releases import bundle

        root = root.resolve()
        settings = config.load(root)
        setup_sql = settings.environment(config.LOCAL).warehouse.setup_sql
        tops = [
            *(root / name for name in (*shipped.OWNED, config.FILE, "dags", setup_sql) if name),
            root / settings.dbt.project,
            *bundle.watched(root, config.LOCAL),
        ]
        return cls(sorted(set(map(str, tops))), bool(settings.quotes))

    def digest(self, root: Path) -> str:
        ours = shipped.PACKAGE, shipped.path("requirements")
        tops = {*map(Path, self.tops), *root.resolve().glob("*.py"), *ours}
        return files.digest(file for top in tops for file in files.walk(top, files.is_leftover))


def note(folder: Path, options: state.Options, inputs: Inputs, digest: str) -> None:
    """What the stack in `folder` is being started from."""
    asked = {"options": asdict(options), "inputs": digest, "read": asdict(inputs)}
    state.write(folder / RECORD, asked)


def unchanged(root: Path, options: state.Options) -> Inputs | None:
    """Those of a stack that is ready, if it already runs these files in this way."""
    folder = state.folder(root, options.live)
    asked = state.read(folder / RECORD)
    if asked.get("options") != asdict(options) or "read" not in asked:
        return None
    inputs = Inputs(**asked["read"])
    is_ready = (folder / "running.json").exists() and state.running(root)
    return inputs if is_ready and inputs.digest(root) == asked["inputs"] else None
