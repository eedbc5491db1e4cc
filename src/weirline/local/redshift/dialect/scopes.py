"""The SELECTs of a statement, what PostgreSQL says of it, and the edits that follow from that."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from weirline.local.redshift.dialect.queries import AFTER_TABLE, SET_OPERATORS
from weirline.local.redshift.dialect.tokens import (
    Token,
    Tokens,
    find,
    key_at,
    keys,
    name_end,
    source,
    split,
)

NAMES = ("word", "quoted")
_CLAUSES = ("where", "group", "having", "order", "limit", "offset")
# Words that want something after them, and words that end an expression without naming it.
_OPERATORS = {"and", "or", "not", "is", "like", "ilike", "to", "from", "between", "escape", "zone"}
_ENDINGS = {"end", "null", "true", "false", "precision", "zone", "varying", "isnull", "notnull"}


class ScopeColumn(NamedTuple):
    name: str
    type: int
    modifier: int


class ProbeError(NamedTuple):
    message: str
    position: int  # in the statement's text, or -1


@dataclass
class Description:
    columns: list[ScopeColumn] = field(default_factory=list)
    parameters: tuple[int, ...] = ()  # their types
    failure: ProbeError | None = None
    tree: str = ""  # PostgreSQL's own tree of the statement, if that was asked for


Describe = Callable[[str, bool], Description]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def name(token: Token) -> str:
    """What an identifier names in translated text, where quotes keep its case."""
    if token.kind == "quoted":
        return token.text[1:-1].replace('""', '"')
    return token.text.encode().lower().decode()


def swap(tokens: Tokens, text: str) -> Edit:
    return Edit(tokens[0].start, tokens[-1].end, f" {text} ")


def insert(position: int, text: str) -> Edit:
    return Edit(position, position, text)


def apply(sql: str, edits: Iterable[Edit]) -> str:
    """An edit that lies within an earlier one is left out."""
    parts, done = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        if start >= done:
            parts += [sql[done:start], text]
            done = end
    return "".join([*parts, sql[done:]])


def holds(tokens: Tokens, position: int) -> bool:
    return bool(tokens) and tokens[0].start <= position < tokens[-1].end


def trail(tokens: Tokens, position: int) -> list[tuple[Tokens, int]]:
    """The level and index of each group around a position, and then of the token there."""
    for index, token in enumerate(tokens):
        if token.start <= position < token.end:
            return [(tokens, index), *trail(token.inner, position)]
    return []


def own(tokens: Tokens) -> Iterator[tuple[Tokens, int]]:
    """The level and index of every token at any depth, but for those of subqueries."""
    for index, token in enumerate(tokens):
        yield tokens, index
        if token.inner and token.inner[0].key not in ("select", "with"):
            yield from own(token.inner)


def aliased(item: Tokens) -> tuple[Tokens, str | None]:
    """An item of a select list as its expression and its alias."""
    if len(item) < 2 or item[-1].kind not in NAMES:
        return item, None
    before = item[-2]
    if before.key == "as":
        return item[:-2], name(item[-1])
    unfinished = before.key in _OPERATORS or (before.kind == "mark" and before.key != "]")
    if unfinished or item[-1].key in _ENDINGS or key_at(item, len(item) - 3) == "interval":
        return item, None
    return item[:-1], name(item[-1])


def table_name(table: Tokens) -> str:
    """What the rest of a query calls an item of FROM."""
    end = name_end(table, 0)
    end += key_at(table, end) == "("
    end += key_at(table, end) == "as"
    named = table[min(end, len(table) - 1)]
    return name(named) if named.kind in NAMES else ""


@dataclass
class Select:
    tokens: Tokens  # from SELECT to the end of its last clause
    withs: tuple[Tokens, ...]  # the WITH clauses that it can see, outermost first
    outer: "Select | None"

    @cached_property
    def _from(self) -> int:
        at = find(self.tokens, "from")
        while key_at(self.tokens, at - 1) == "distinct" and at < len(self.tokens):
            at = find(self.tokens, "from", start=at + 1)
        return at

    def _clause(self, start: int) -> int:
        at = find(self.tokens, *_CLAUSES, start=start)
        return (
            self._clause(at + 1)
            if key_at(self.tokens, at - 1) in ("within", "as") and at < len(self.tokens)
            else at
        )

    @cached_property
    def items(self) -> list[list[Token]]:
        start = 1 + (key_at(self.tokens, 1) in ("distinct", "all"))
        end = min(self._from, self._clause(0), find(self.tokens, "into"))
        return [item for item in split(self.tokens[start:end]) if item]

    @cached_property
    def source(self) -> Tokens:
        """What follows FROM."""
        return self.tokens[self._from + 1 : self._clause(self._from)]

    @cached_property
    def rest(self) -> Tokens:
        """WHERE, and the clauses after it."""
        return self.tokens[self._clause(self._from if self.source else 0) :]

    @cached_property
    def tables(self) -> list[Tokens]:
        return list(_tables(self.source))

    @cached_property
    def visible(self) -> set[str]:
        """The names of its tables, and of those of the queries around it."""
        names = {table_name(table) for table in self.tables}
        return names | self.outer.visible if self.outer else names

    def beside(self, query: str) -> str:
        """`query`, with all that this SELECT can see of WITH clauses."""
        for clause in reversed(self.withs):
            query = f"{source(clause)} select * from ({query}) as described"
        return query


def _tables(tokens: Tokens) -> Iterator[Tokens]:
    start = 0
    while start < len(tokens):
        end = find(tokens, *AFTER_TABLE, start=start)
        table = tokens[start:end]
        if len(table) == 1 and find(table[0].inner, "join") < find(table[0].inner, "select"):
            yield from _tables(table[0].inner)
        elif table:
            yield table
        start = find(tokens, ",", "join", start=end) + 1


def selects(
    tokens: Tokens, withs: tuple[Tokens, ...] = (), outer: Select | None = None
) -> Iterator[Select]:
    """Each after those within it, and after the WITH queries that it can see."""
    index = 0
    current, end = outer, 0
    while index < len(tokens):
        token = tokens[index]
        if token.key == "with":
            start = last = index
            index += 1 + (key_at(tokens, index + 1) == "recursive")
            while keys(tokens, at := index + 1 + (key_at(tokens, index + 1) == "("), 2) == (
                "as",
                "(",
            ):
                earlier = (tokens[start:last],) if last > start else ()
                yield from selects(tokens[at + 1].inner, withs + earlier, outer)
                last = at + 2
                index = last + (key_at(tokens, last) == ",")
            withs += (tokens[start:last],) if last > start else ()
            index = max(last, start + 1)
        else:
            if token.key == "select":
                end = find(tokens, *SET_OPERATORS, start=index)
                current = Select(tokens[index:end], withs, outer)
            elif token.inner:
                yield from selects(token.inner, withs, current)
            index += 1
        if current and current is not outer and index >= end:
            yield current
            current = outer
