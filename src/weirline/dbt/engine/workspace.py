"""All that the calls of dbt in one job have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from weirline.dbt.engine.logins import Logins
from weirline.dbt.engine.process import Keeper
from weirline.dbt.job import Job
from weirline.dbt.plan.manifest import Code

T = TypeVar("T")
Mend = Callable[[T, Mapping[str, Code]], T]


class Parse:
    """One parse of a project, which the job's calls share. A speed-up may keep it longer."""

    is_steady = False  # whether it is known to have read nothing that is new in each call
    warnings: Sequence[str] = ()  # If an earlier job made it, those that dbt gave then.

    def hints(self) -> dict[str, Any]:
        return {}

    def remembered(self, name: str, find_out: Callable[[], T], mend: Mend[T] | None = None) -> T:
        """Something that follows from the parse alone.

        `mend` brings an earlier answer up to date, when nothing but the code of some models has
        changed since. Without it, such an edit has the answer found out again.
        """
        return find_out()

    def call_ended(self) -> None:
        pass


@dataclass(frozen=True)
class ParseInputs:
    """What a parse is made from, apart from the files and the variables that it asks for."""

    key: str
    source: Path  # the team's folder
    env: Mapping[str, str]
    folder: Path  # of the job's own, for whatever a speed-up passes between calls
    began: int  # when the job first looked at the project, in nanoseconds by the disk's clock
    may_be_kept: bool
    is_release: bool


@dataclass(frozen=True)
class Workspace:
    job: Job
    source: Path  # the project's folder, which is only read
    scratch: Path
    began: int  # when that folder was made, in nanoseconds
    env: Mapping[str, str]  # dbt's variables
    bucket: str | None
    release: str | None
    logins: Logins | None  # None unless dbt logs in by IAM, with a profile of weirline's
    keeper: Keeper
    new_parse: Callable[[ParseInputs], Parse]

    @cached_property
    def selectors(self) -> bytes:
        """The project's selectors.yml, or nothing if it has none."""
        file = self.source / "selectors.yml"
        return file.read_bytes() if file.is_file() else b""

    def is_set(self, variable: str) -> bool:
        """Whether one of dbt's switches, such as DBT_DEFER, is on."""
        return self.env.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")
