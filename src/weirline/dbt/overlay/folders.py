"""The folders of a project and of its packages, as far as they can be told before dbt parses."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

FILE = "dbt_project.yml"
PACKAGES_PATH = "packages-install-path"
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

    @property
    def vars(self) -> dict[str, list[Any]]:
        """The values that each has, for the project and for its packages."""
        file = self.path / "vars.yml"
        files = [self.settings, yaml.load(file.read_bytes(), _LOADER) if file.is_file() else None]
        scopes = [(each or {}).get("vars") or {} for each in files]
        scopes += [each for scope in scopes for each in scope.values() if isinstance(each, dict)]
        names = {name for scope in scopes for name in scope}
        return {name: [scope.get(name) for scope in scopes] for name in names}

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

    def searched(self) -> list[Path]:
        """The folders that dbt walks through to find the project's files."""
        kinds = "model", "seed", "snapshot", "test", "macro", "function", "docs"
        named = [*(path for kind in kinds for path in self.paths(kind)), "analyses"]
        return [self.path / str(path) for path in (*named, *self.paths("analysis"))]

    def packages(self, env: Mapping[str, str]) -> list[Self]:
        """Their place may be given by one of dbt's variables `env`."""
        place = str(self.settings.get(PACKAGES_PATH, "dbt_packages"))
        with suppress(TemplateError):
            place = SandboxedEnvironment().from_string(place).render(env_var=env.get)
        installed = Path(os.path.normpath(self.path / place))
        return [self.read(file.parent) for file in sorted(installed.glob(f"*/{FILE}"))]

    def overriding_packages(self) -> set[str]:
        """Those that `dispatch` lets replace dbt's own macros."""
        rules = self.settings.get("dispatch") or ()
        of_dbt = (rule for rule in rules if rule["macro_namespace"] in ("dbt", "dbt_redshift"))
        return {package for rule in of_dbt for package in rule["search_order"]}
