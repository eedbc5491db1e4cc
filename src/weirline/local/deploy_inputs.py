"""A digest of all that a deploy reads, so that `up` can skip one that would change nothing."""

from pathlib import Path

from weirline import config, files, shipped
from weirline.releases import bundle


def digest(root: Path) -> str:
    root = root.resolve()
    settings = config.load(root)
    setup_sql = settings.environment(config.LOCAL).warehouse.setup_sql
    tops = [
        *(root / name for name in (*shipped.OWNED, config.FILE, "dags", setup_sql) if name),
        root / settings.dbt.project,
        *bundle.watched(root, config.LOCAL),
        *root.glob("*.py"),
        shipped.PACKAGE,
        shipped.path("requirements"),
    ]
    return files.digest(file for top in tops for file in files.walk(top, files.is_leftover))
