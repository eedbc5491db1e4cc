"""What a preview compares, and what it found."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from weirline.preview.table_diff import Example

Change = Literal["added", "removed", "modified", "downstream"]


@dataclass(frozen=True)
class Side:
    """A dbt project with its packages, and what dbt is given with it."""

    folder: str
    env: dict[str, str] = field(default_factory=dict)
    vars: str = "{}"


@dataclass
class ModelDiff:
    name: str
    change: Change
    columns_added: list[str] = field(default_factory=list)
    columns_removed: list[str] = field(default_factory=list)
    columns_retyped: list[str] = field(default_factory=list)
    # These three are None if the rows could not be compared, and `notes` then says why.
    rows_added: int | None = None
    rows_removed: int | None = None
    rows_changed: int | None = None
    changed_columns: dict[str, int] = field(default_factory=dict)
    rows_before: int | None = None
    rows_after: int | None = None
    key: list[str] = field(default_factory=list)
    types: dict[str, list[str]] = field(default_factory=dict)  # old and new, of those retyped
    volatile_columns: list[str] = field(default_factory=list)  # they differ in any two builds
    needs_full_refresh: bool = False
    notes: list[str] = field(default_factory=list)  # never with a row's values
    examples: list[Example] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return (self.rows_added or 0) + (self.rows_removed or 0) + (self.rows_changed or 0)

    @property
    def columns(self) -> int:
        return len(self.columns_added) + len(self.columns_removed) + len(self.columns_retyped)

    @property
    def share(self) -> float:
        """The part of its rows that the change touches."""
        return self.rows / max(self.rows_before or 0, self.rows_after or 0, 1)

    @property
    def same(self) -> bool:
        whole = self.change in ("added", "removed")
        return not (whole or self.rows or self.columns or self.notes or self.needs_full_refresh)


@dataclass
class Preview:
    models: list[ModelDiff] = field(default_factory=list)
    # What failed, by name, with dbt's message. A database's message may quote a row's values.
    errors: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tests_passed: int = 0
    exposures: list[str] = field(default_factory=list)
    schemas: list[str] = field(default_factory=list)  # those kept

    @property
    def ok(self) -> bool:
        return not self.errors

    def by_effect(self) -> list[ModelDiff]:
        """The largest effects first: what breaks readers, then by the share of rows."""

        def size(model: ModelDiff) -> tuple[object, ...]:
            breaks = model.change == "removed" or model.columns_removed or model.columns_retyped
            share = model.share if model.change != "added" else 0
            return model.name in self.errors, bool(breaks), share, model.rows, not model.same

        return sorted(sorted(self.models, key=lambda m: m.name), key=size, reverse=True)

    def to_json(self) -> dict[str, Any]:
        """Counts, names and messages. The examples are for the terminal alone."""
        whole = asdict(self)
        for model in whole["models"]:
            del model["examples"]
        return {"ok": self.ok, "failed": list(self.errors), **whole}

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        models = [
            ModelDiff(**model | {"examples": [Example(**each) for each in model["examples"]]})
            for model in saved["models"]
        ]
        return cls(**{**saved, "models": models})
