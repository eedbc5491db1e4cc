"""Reading the few of dbt's flags that weirline must know of, among any others."""

from collections.abc import Iterator, Sequence
from pathlib import Path

SELECT = ("--select", "-s", "--models", "--model", "-m")
RESOURCE_TYPES = (
    *("--resource-type", "--resource-types"),
    *("--exclude-resource-type", "--exclude-resource-types"),
)
# These decide which profile dbt logs in by.
PROFILE = ("--vars", "--target", "-t", "--profile", "--profiles-dir")
# A call of the engine's own takes these over from the job's command.
SHARED = (*PROFILE, "--no-version-check")
EVENT_TIME = ("--event-time-start", "--event-time-end", "--sample")
SHOWN = ("--limit", "--inline")  # what `show` prints
_FOLDERS = ("--state", "--defer-state", "--profiles-dir")

_TAKE_SEVERAL = {*SELECT, "--exclude", *RESOURCE_TYPES}
_TAKE_ONE = {
    *PROFILE,
    *EVENT_TIME,
    *SHOWN,
    *("--selector", "--indirect-selection", "--state", "--defer-state", "--project-dir"),
    *("--target-path", "--log-path", "--log-format", "--log-level", "--log-level-file"),
}


def values(words: Sequence[str], *names: str) -> list[str]:
    return [value for name, given, _ in _flags(words) if name in names for value in given]


def has(words: Sequence[str], *names: str) -> bool:
    return bool(only(words, *names))


def only(words: Sequence[str], *names: str) -> tuple[str, ...]:
    return tuple(word for name, _, whole in _flags(words) if name in names for word in whole)


def without(words: Sequence[str], *names: str) -> tuple[str, ...]:
    return tuple(word for name, _, whole in _flags(words) if name not in names for word in whole)


def position(words: Sequence[str], *names: str) -> int | None:
    """Where the first of these stands. A flag's value does not count."""
    at = 0
    for name, _, whole in _flags(words):
        if name in names:
            return at
        at += len(whole)
    return None


def starting_at(folder: Path, words: Sequence[str]) -> tuple[str, ...]:
    """The same flags, with each relative path made absolute."""
    found: list[str] = []
    for name, given, whole in _flags(words):
        found += [name, str(folder / given[0])] if name in _FOLDERS and given else whole
    return tuple(found)


def _flags(words: Sequence[str]) -> Iterator[tuple[str, list[str], Sequence[str]]]:
    """Each flag's name, its values, and its words. An unknown word is taken for a flag alone."""
    start = 0
    while start < len(words):
        name, given = _split(words[start])
        end = start + 1
        if name in _TAKE_ONE and not given:
            end += 1
        while name in _TAKE_SEVERAL and end < len(words) and not words[end].startswith("-"):
            end += 1
        yield name, [*given, *words[start + 1 : end]], words[start:end]
        start = end


def _split(word: str) -> tuple[str, list[str]]:
    """`--select=a` and `-sa` carry their value."""
    if word.startswith("--") and "=" in word:
        name, _, value = word.partition("=")
        return name, [value]
    if word[:2] in _TAKE_SEVERAL | _TAKE_ONE and word[2:]:
        return word[:2], [word[2:]]
    return word, []
