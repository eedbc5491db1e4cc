"""What the caller asks of a preview's process, and the files through which the two talk."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from weirline.preview.findings import Selection, Side


@dataclass(frozen=True)
class Request:
    guess: Side  # at the live side, which dbt reads while the caller prepares both
    selection: Selection
    work: str
    seconds: float
    keep: bool

    @property
    def sides(self) -> Path:
        return Path(self.work, "sides.json")

    @property
    def running(self) -> Path:
        return Path(self.work, "running")

    @property
    def outcome(self) -> Path:
        return Path(self.work, "outcome.json")

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        parts = {"guess": Side(**saved["guess"]), "selection": Selection(**saved["selection"])}
        return cls(**{**saved, **parts})
