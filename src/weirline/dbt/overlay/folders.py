"""The folders of a project and of its packages, as far as they can be told before dbt parses."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

FILE = "dbt_project.yml"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class ProjectFolder:
    path: Path
    text: str  # of its dbt_project.yml
    settings: dict[str, Any]  # Empty if that file is not valid, which dbt will explain.

    @classmethod
    def read(cls, path: Path) -> Self:
        text = (path / FILE).read_text("utf-8-sig", errors="replace")
        try:
            settings = yaml.load(text, _LOADER)
        except yaml.YAMLError:
            settings = None
        return cls(path, text, settings if isinstance(settings, dict) else {})

    @property
    def flags(self) -> dict[str, Any]:
        flags = self.settings.get("flags")
        return flags if isinstance(flags, dict) else {}

    def paths(self, kind: str) -> list[Any]:
        """The folders of a `kind` of file, such as "macro"."""
        given = self.settings.get(f"{kind}-paths", [f"{kind}s"])
        return given if isinstance(given, list) else []

    def files(self, kind: str, pattern: str = "*.sql") -> Iterator[tuple[Path, str]]:
        """Each file of that kind, with its text."""
        for folder in self.paths(kind):
            for file in sorted((self.path / str(folder)).rglob(pattern)):
                if file.is_file():
                    yield file, file.read_text("utf-8", errors="replace")

    def packages(self) -> list[Self]:
        installed = self.path / str(self.settings.get("packages-install-path", "dbt_packages"))
        return [self.read(file.parent) for file in sorted(installed.glob(f"*/{FILE}"))]

    def overriding_packages(self) -> set[str]:
        """Those that `dispatch` lets replace dbt's own macros."""
        rules = self.settings.get("dispatch") or ()
        of_dbt = (rule for rule in rules if rule["macro_namespace"] in ("dbt", "dbt_redshift"))
        return {package for rule in of_dbt for package in rule["search_order"]}
