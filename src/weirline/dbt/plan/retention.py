"""Which published versions of a table are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Self

from weirline.deployment import KEEP_DAYS_VARIABLE, KEEP_VERSIONS_VARIABLE


@dataclass(frozen=True)
class Retention:
    versions: int = 3  # besides the one that readers have
    days: int = 7

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> Self:
        versions = variables.get(KEEP_VERSIONS_VARIABLE, cls.versions)
        return cls(int(versions), int(variables.get(KEEP_DAYS_VARIABLE, cls.days)))

    def kept(self, published: Mapping[int, datetime], now: datetime) -> set[int]:
        """Of the versions with these numbers: the last few, and those with which each day ended."""
        found = set(sorted(published)[-self.versions - 1 :])
        for ago in range(self.days):
            midnight = datetime.combine(now.date() - timedelta(ago), time())
            found.update(sorted(n for n, at in published.items() if at < midnight)[-1:])
        return found
