"""What dbt is asked to do."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Self

from weirline.dbt import flags

# dbt refuses a flag that a command does not take, and Airflow's `default_args` reach every task.
BUILDS = frozenset({"build", "run", "seed", "snapshot"})
SELECTS = BUILDS | {"test", "compile", "docs generate", "source freshness", "ls", "show", "clone"}
REFRESHES = frozenset({"build", "run", "seed", "compile", "show", "clone"})
WRITES = BUILDS | {"test", "clone"}  # A test may store its failures.


@dataclass(frozen=True)
class Command:
    verb: str  # "build", "docs generate"
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    selector: str | None = None
    nodes: tuple[str, ...] = ()  # exactly these unique ids, in place of a selection
    vars: Mapping[str, Any] = field(default_factory=dict)
    full_refresh: bool = False
    warn_error: bool = False
    defer: bool = False
    flags: tuple[str, ...] = ()  # anything else, as on dbt's command line

    @property
    def may_compare(self) -> bool:
        """Whether its selection may depend on earlier runs."""
        words = " ".join((*self.select, *self.exclude))
        return bool(self.selector or re.search(r"\b(state|result|source_status):", words))

    def with_flags_read(self) -> Self:
        """The same command, with each of its `flags` that has a field moved into that field."""
        if self.verb not in SELECTS:
            return self
        given, refresh = self.flags, ("--full-refresh", "-f") * (self.verb in REFRESHES)
        return replace(
            self,
            select=(*self.select, *flags.values(given, *flags.SELECT)),
            exclude=(*self.exclude, *flags.values(given, "--exclude")),
            selector=[self.selector, *flags.values(given, "--selector")][-1],
            full_refresh=self.full_refresh or flags.has(given, *refresh),
            defer=self.defer or flags.has(given, "--defer"),
            flags=flags.without(
                given, *flags.SELECT, "--exclude", "--selector", "--defer", *refresh
            ),
        )

    def with_flags(self, *words: str) -> Self:
        return replace(self, flags=(*self.flags, *words))

    def selecting(self, *terms: str) -> Self:
        """The same command, with these terms as its whole selection."""
        return replace(self, select=terms, exclude=(), selector=None, nodes=())

    def argv(self) -> list[str]:
        words = self.verb.split()
        if self.verb in SELECTS:
            words += [word for value in self.select for word in ("--select", value)]
            words += [word for value in self.exclude for word in ("--exclude", value)]
            words += ["--selector", self.selector] if self.selector else []
        if self.vars:
            words += ["--vars", as_yaml(self.vars)]
        if self.full_refresh and self.verb in REFRESHES:
            words.append("--full-refresh")
        if self.defer and self.verb in SELECTS:
            words.append("--defer")
        if self.warn_error:
            words.append("--warn-error")
        return [*words, *self.flags]


def selecting(words: Iterable[str]) -> tuple[str, ...]:
    """Those of a command's flags that change what a selection means, with their values."""
    return flags.only(list(words), "--indirect-selection", *flags.RESOURCE_TYPES)


def as_yaml(value: object) -> str:
    """One line that YAML 1.1 reads back as `value`. Anything that YAML lacks is text.

    JSON alone will not do: YAML takes `1e-07` for text, and an escaped emoji for two halves.
    """
    if isinstance(value, Mapping):
        pairs = (f"{as_yaml(key)}: {as_yaml(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, float):
        text = repr(value).replace("inf", ".inf").replace("nan", ".nan")
        return text if "." in text else text.replace("e", ".0e")
    if isinstance(value, date):
        return f'!!timestamp "{value.isoformat()}"'
    if value is None or isinstance(value, int):
        return json.dumps(value)
    return '"' + "".join(map(_escaped, str(value))) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else f"\\U{ord(character):08x}"
