"""What a preview compares, and what it found."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from weirline.preview.table_diff import Example

Change = Literal["added", "removed", "modified", "downstream"]
IN_FULL_REFRESH = "In a full refresh: "  # starts the cause of a failure that the next run is spared


@dataclass(frozen=True)
class Side:
    """A dbt project with its packages, and what dbt is given with it."""

    folder: str
    env: dict[str, str] = field(default_factory=dict)
    vars: str = "{}"


@dataclass(frozen=True)
class Selection:
    """Terms in dbt's own syntax."""

    select: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Doubt:
    """Why a preview cannot stand in for the run."""

    reason: str  # It follows "because", and holds no name and no value.
    names: list[str] = field(default_factory=list)  # the models or tables that it speaks of


@dataclass(frozen=True)
class Cause:
    """A column of an edited model that has changed, and that a changed column is made from."""

    model: str
    column: str | None  # None if it is the model's rows that differ
    role: str  # as `weirline lineage` has it


@dataclass
class Explanation:
    column: str | None  # None stands for the rows that are added or removed
    causes: list[Cause] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # why there may be more; these have names


@dataclass
class ModelDiff:
    name: str  # SCHEMA.TABLE, for a table that only a hook writes
    change: Change
    columns_added: list[str] = field(default_factory=list)
    columns_removed: list[str] = field(default_factory=list)
    columns_retyped: list[str] = field(default_factory=list)
    columns_reordered: bool = False
    # These three are None if the rows were not compared, and `not_known` then says why.
    rows_added: int | None = None
    rows_removed: int | None = None
    rows_changed: int | None = None
    changed_columns: dict[str, int] = field(default_factory=dict)
    # Rows that no key pairs count as removed and added. At least so many differ in each column.
    differing_columns: dict[str, int] = field(default_factory=dict)
    explanations: list[Explanation] = field(default_factory=list)
    rows_before: int | None = None
    rows_after: int | None = None
    key: list[str] = field(default_factory=list)
    has_shared_keys: bool = False  # Some rows that differ could not be paired by the key.
    types: dict[str, list[str]] = field(default_factory=dict)  # old and new, of those retyped
    volatile_columns: list[str] = field(default_factory=list)  # some cells differ in any two builds
    relation: str | None = None
    moved_from: str | None = None  # its relation in the live release, if that is another
    settings_changed: list[str] = field(default_factory=list)
    not_known: Doubt | None = None
    # If it needs one, all of the above is as after a full refresh, and `next_run` as without.
    needs_full_refresh: bool = False
    next_run: "ModelDiff | None" = None
    rows_lost: int = 0  # by that refresh, whatever the edit, since its inputs no longer give them
    notes: list[str] = field(default_factory=list)  # never with a name or a value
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
    def is_unpaired(self) -> bool:
        """Whether some of the rows that count as removed and added may be changed ones."""
        has_both = bool(self.rows_added and self.rows_removed)
        return has_both and (not self.key or self.has_shared_keys)

    @property
    def differs(self) -> bool:
        """Whether a reader of its table would get something else."""
        is_whole = self.change in ("added", "removed") or self.moved_from
        is_altered = self.rows or self.columns or self.columns_reordered
        return bool(is_whole or is_altered or self.needs_full_refresh)

    @property
    def affected(self) -> bool:
        return self.differs or bool(self.settings_changed)

    def give_up(self, doubt: Doubt) -> None:
        """No count is better than one that the run may not bear out."""
        self.not_known = self.not_known or doubt
        self.rows_added = self.rows_removed = self.rows_changed = self.rows_after = None
        self.changed_columns, self.examples, self.next_run = {}, [], None
        self.differing_columns, self.explanations = {}, []

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        parts = {
            "examples": [Example(**each) for each in saved["examples"]],
            "explanations": [
                Explanation(each["column"], [Cause(**c) for c in each["causes"]], each["unknown"])
                for each in saved["explanations"]
            ],
            "not_known": saved["not_known"] and Doubt(**saved["not_known"]),
            "next_run": saved["next_run"] and cls.load(saved["next_run"]),
        }
        return cls(**{**saved, **parts})


@dataclass
class Preview:
    models: list[ModelDiff] = field(default_factory=list)
    # By name, with dbt's message. A database's message may quote a row's values.
    errors: dict[str, str] = field(default_factory=dict)  # what the edit broke
    broken_before: dict[str, str] = field(default_factory=dict)
    missing_inputs: dict[str, list[str]] = field(default_factory=dict)  # of those that fail
    left_out: list[str] = field(default_factory=list)  # reached by the change, and not selected
    notes: list[str] = field(default_factory=list)
    tests_passed: int = 0
    tests_warned: list[str] = field(default_factory=list)
    exposures: list[str] = field(default_factory=list)
    schemas: list[str] = field(default_factory=list)  # those kept
    # The names of columns and tables that the project's files have. Any other may be made of data.
    written_names: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.errors

    def by_effect(self) -> list[ModelDiff]:
        """The largest effects first: what breaks readers, then by the share of rows."""

        def size(model: ModelDiff) -> tuple[object, ...]:
            is_gone = model.change == "removed" or model.moved_from
            breaks = is_gone or model.columns_removed or model.columns_retyped
            share = model.share if model.change != "added" else 0
            return model.name in self.errors, bool(breaks), share, model.rows, model.affected

        return sorted(sorted(self.models, key=lambda m: m.name), key=size, reverse=True)

    def to_json(self) -> dict[str, Any]:
        """Counts, names and messages. The examples are for the terminal alone."""
        whole = asdict(self)
        del whole["written_names"]
        for model in whole["models"]:
            for each in filter(None, (model, model["next_run"])):
                del each["examples"]
        return {"ok": self.ok, "failed": list(self.errors), **whole}

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**{**saved, "models": list(map(ModelDiff.load, saved["models"]))})
