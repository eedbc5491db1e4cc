"""CASE, COALESCE, UNION and their kin, where Redshift brings branches of different types to one."""

import re
from itertools import pairwise

from weirline.local.redshift.dialect.queries import SET_OPERATORS
from weirline.local.redshift.dialect.scopes import (
    Edit,
    ProbeError,
    aliased,
    holds,
    insert,
    selects,
    trail,
)
from weirline.local.redshift.dialect.tokens import Tokens, key_at, keys, split

WORDS = frozenset({"case", "coalesce", "greatest", "least", *SET_OPERATORS})
_UNMATCHED = re.compile(r"([A-Z]+) types (.+) and (.+) cannot be matched")
_TEXT = re.compile(r"text|character( varying)?")
_BECOMES_TEXT = re.compile(r"smallint|integer|bigint|numeric|real|double precision|date|time.*")


def mend(statement: Tokens, failure: ProbeError) -> list[Edit]:
    steps = trail(statement, failure.position)
    token = steps[-1][0][steps[-1][1]]
    if failure.message == "invalid input syntax for type json" and token.kind == "string":
        level, index = steps[-1]
        return [] if key_at(level, index + 1) == "::" else [insert(token.end, "::text::super")]
    unmatched = _UNMATCHED.fullmatch(failure.message)
    if not unmatched or unmatched[1].lower() not in WORDS:
        return []
    construct, *kinds = unmatched.groups()
    stacked = construct.lower() in SET_OPERATORS
    branches = _stacked(steps, failure.position) if stacked else _branches(steps)
    if stacked and branches and all(keys(branch, 0, 2) == ("null",) for branch in branches[:-1]):
        branches, wanted = branches[:1], kinds[1]  # PostgreSQL made text of the nulls
    elif "super" in kinds:
        wanted = "super"
    elif any(map(_TEXT.fullmatch, kinds)) and any(map(_BECOMES_TEXT.fullmatch, kinds)):
        wanted = "text"
    else:
        return []
    return [
        edit
        for branch in branches
        for edit in (insert(branch[0].start, " ("), insert(branch[-1].end, f")::{wanted} "))
    ]


def _stacked(steps: list[tuple[Tokens, int]], position: int) -> list[Tokens]:
    """One column of a UNION, in each SELECT as far as the one that does not match."""
    for level, _ in reversed(steps):
        starts = {token.start for token in level if token.start <= position}
        parts = [select.items for select in selects(level) if select.tokens[0].start in starts]
        if len(parts) > 1 and not any(item[-1].key == "*" for part in parts for item in part):
            places = [n for n, item in enumerate(parts[-1]) if holds(item, position)]
            return [aliased(part[place])[0] for place in places for part in parts]
    return []


def _branches(steps: list[tuple[Tokens, int]]) -> list[Tokens]:
    """All the branches, given the way to the first token of one."""
    for depth in reversed(range(len(steps))):
        level, index = steps[depth]
        if key_at(level, index - 1) in ("then", "else"):
            return _results(level, index)
        around, at = steps[depth - 1]
        if depth and key_at(around, at - 1) in WORDS and key_at(level, index - 1) in ("", ","):
            return list(split(level))
    return []


def _results(level: Tokens, position: int) -> list[Tokens]:
    open_cases: list[list[int]] = []  # for each, where its WHEN, THEN and ELSE are
    for index, token in enumerate(level):
        if token.key == "case":
            open_cases.append([])
        elif open_cases and token.key in ("when", "then", "else", "end"):
            open_cases[-1].append(index)
            if token.key == "end" and position - 1 in (marks := open_cases.pop()):
                return [level[a + 1 : b] for a, b in pairwise(marks) if level[a].key != "when"]
    return []
