"""What must stay out of a table, kept in `tables/SCHEMA.TABLE/privacy.json`. It has no value."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from decimal import Context, Decimal, InvalidOperation
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from weirline.aws import s3
from weirline.sources.copies.records import CopiedColumn, Shape
from weirline.sources.landing import ROOT
from weirline.sources.log import Log
from weirline.sources.personal import hash_key
from weirline.sources.types import Type

_EXACT = Context(prec=1000)


class Mask(BaseModel):
    exclude: set[str] = set()
    hash: set[str] = set()


class Rule(BaseModel):
    """Rows are forgotten by their values in some columns together."""

    types: dict[str, tuple[str, int, int]]  # of those columns then, in the order of their names
    is_of_keys: bool = False  # It holds only for loads with just that key,
    before: int = 0  # and for any before this one, which replaced their rows.
    digests: set[str] = set()
    key: list[str] = []  # Another rule has the rows' keys, so it serves if these columns go.
    # In PostgreSQL, by which a renamed column is still known.
    oid: int | None = None
    numbers: dict[str, int | None] = {}

    def columns_in(self, shape: Shape) -> dict[str, CopiedColumn] | None:
        """What each of its columns is in a load of a copy. None if it cannot be applied there."""
        by_name = {column.name: column for column in shape.columns}
        by_number = {c.number: c for c in shape.columns if self.oid and self.oid == shape.oid}
        found = {}
        for name in self.types:
            column = by_number.get(self.numbers.get(name)) or by_name.get(name)
            if not column or (column.is_hashed and not self.can_be_hashed(name)):
                return None
            found[name] = column
        is_key = {column.name for column in found.values()} == set(shape.key)
        return found if is_key or not self.is_of_keys else None

    def can_be_hashed(self, name: str) -> bool:
        """The hash of a date or a fraction depends on how it is written."""
        type = Type(*self.types[name])
        return type.is_integer or type.is_character

    def holds_for(self, columns: Collection[str], key: Collection[str], load: int = 0) -> bool:
        if self.is_of_keys and not 0 < load < self.before:
            return self.types.keys() == set(key)
        return self.types.keys() <= set(columns)

    def matches(
        self, rows: Mapping[str, pa.Array], types: Mapping[str, Type], hashed: Collection[str]
    ) -> np.ndarray:
        """For each row, whose values are in Redshift's form."""
        digests = _digests(list(self.types), rows, types, hashed)
        return np.fromiter((each in self.digests for each in digests), bool, len(digests))


class Privacy(BaseModel):
    masks: dict[str, Mask] = {}  # by the task or source that gives each
    rules: list[Rule] = []
    owed: set[str] = set()  # the steps of cleaning.py that are still to be done

    @classmethod
    def of(cls, log: Log) -> Self:
        saved = log.landing.read(log.privacy_key)
        return cls.model_validate_json(saved) if saved else cls()

    def change(self, log: Log, how: Callable[["Privacy"], object]) -> None:
        """Change what is stored, as it is now, and take it up."""
        while True:
            body, etag = s3.get(log.landing.bucket, ROOT + log.privacy_key) or (b"{}", None)
            how(fresh := Privacy.model_validate_json(body))
            if s3.put_if(
                log.landing.bucket, ROOT + log.privacy_key, fresh.model_dump_json().encode(), etag
            ):
                self.masks, self.rules, self.owed = fresh.masks, fresh.rules, fresh.owed
                return

    def owe(self, log: Log, *steps: str) -> None:
        self.change(log, lambda stored: stored.owed.update(steps))

    @property
    def mask(self) -> Mask:
        excluded = {name for each in self.masks.values() for name in each.exclude}
        hashed = {name for each in self.masks.values() for name in each.hash}
        return Mask(exclude=excluded, hash=hashed - excluded)

    @property
    def hides_anything(self) -> bool:
        return bool(self.rules or self.mask.exclude or self.mask.hash)

    def add_rule(
        self,
        types: Mapping[str, Type],
        rows: Sequence[Sequence[str | None]],
        hashed: Collection[str],
        key: Sequence[str] | None,
        before: int = 0,
        shape: Shape | None = None,
    ) -> None:
        """`rows` are as the table holds them. They are keys, unless the table's `key` is given."""
        spelt = {name: astuple(types[name]) for name in sorted(types)}
        new = Rule(types=spelt, is_of_keys=key is None, before=before, key=list(key or ()))
        if shape:
            new.oid = shape.oid
            new.numbers = {c.name: c.number for c in shape.columns if c.name in types}
        same = (each for each in self.rules if each.model_copy(update={"digests": set()}) == new)
        if not (rule := next(same, None)):
            self.rules.append(rule := new)
        values = {n: pa.array([row[at] for row in rows], pa.string()) for at, n in enumerate(types)}
        rule.digests.update(filter(None, _digests(list(spelt), values, types, hashed)))

    def columns_needed_despite(self, mask: Mask) -> list[str]:
        """The columns that the mask would hide, and without which forgotten rows come back."""

        def lost(rule: Rule) -> set[str]:
            varied = {
                name for name in mask.hash & rule.types.keys() if not rule.can_be_hashed(name)
            }
            return varied | (mask.exclude & rule.types.keys())

        keys = [set(rule.types) for rule in self.rules if rule.is_of_keys and not lost(rule)]
        blind = (rule for rule in self.rules if not (rule.is_of_keys or set(rule.key) in keys))
        return sorted({name for rule in blind for name in lost(rule)})

    def blind_in(self, shape: Shape) -> list[Rule]:
        """The rules whose rows would come back in such a load of a copy."""
        unusable = [rule for rule in self.rules if not rule.columns_in(shape)]
        return [rule for rule in unusable if (rule.digests if rule.is_of_keys else not rule.key)]

    def give_up(self, log: Log, shape: Shape) -> None:
        def remove(stored: Privacy) -> None:
            blind = stored.blind_in(shape)
            stored.rules = [rule for rule in stored.rules if rule not in blind]

        self.change(log, remove)

    def forgotten_among(self, rows: Mapping[str, pa.Array], shape: Shape) -> np.ndarray:
        """For each row of a copy."""
        found = np.zeros(len(next(iter(rows.values()))), bool)
        for rule in self.rules:
            if columns := rule.columns_in(shape):
                values = {name: rows[column.name] for name, column in columns.items()}
                types = {name: Type(*column.type) for name, column in columns.items()}
                found |= rule.matches(values, types, [n for n in columns if columns[n].is_hashed])
        return found


@dataclass(frozen=True)
class Keys:
    """Of some rows that were taken out of the landing."""

    types: dict[str, Type]
    rows: list[tuple[str | None, ...]]
    hashed: Collection[str]
    load: int = 0  # of files

    @classmethod
    def of(
        cls, columns: Mapping[str, pa.Array], types: Mapping[str, Type], hashed: Collection[str]
    ) -> Self:
        rows = zip(*(values.to_pylist() for values in columns.values()), strict=True)
        return cls({name: types[name] for name in columns}, list(rows), hashed)


def _digests(
    names: Sequence[str],
    rows: Mapping[str, pa.Array],
    types: Mapping[str, Type],
    hashed: Collection[str],
) -> list[str | None]:
    """They are of the values' hashes, so they stay the same if a column comes to be hashed."""
    key = hash_key.current()
    columns = [
        rows[name].to_pylist() if name in hashed else key.each(spelt(rows[name], types[name]))
        for name in names
    ]
    return key.each(None if None in row else " ".join(row) for row in zip(*columns, strict=True))


def spelt(values: pa.Array, type: Type) -> list[str | None]:
    """One spelling for all the values that the warehouse takes for the same."""
    if type.kind in ("time", "zoned"):
        values = type.as_text(type.write(values))
    spell = {"number": _number, "boolean": _boolean, "time": _time}.get(type.kind, _text)
    return [text if text is None else spell(text) for text in values.to_pylist()]


def _number(text: str) -> str:
    try:
        return f"{Decimal(text).normalize(_EXACT):zf}"
    except InvalidOperation:
        return text


def _boolean(text: str) -> str:
    return "true" if text.lower() in ("t", "true", "1") else "false"


def _time(text: str) -> str:
    return text.removesuffix(" 00:00:00")


def _text(text: str) -> str:
    return text.rstrip(" ")
