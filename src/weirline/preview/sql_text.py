"""The words of one statement, and the tables that they name.

The parser is asked only about a name that could as well be a column or a step of a WITH.
"""

import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import sqlglot
from sqlglot import exp
from sqlglot.dialects.redshift import Redshift
from sqlglot.tokens import Token, TokenType

from weirline.dbt.plan.reads import TableParser
from weirline.warehouse.sql import literal

Table = tuple[str, str]  # its schema and its name, in lower case
DEFAULT_SCHEMA = "public"

_STRINGS = (TokenType.STRING, TokenType.HEREDOC_STRING, TokenType.RAW_STRING)
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
_SYSTEM_PREFIXES = ("pg_", "svv_", "stv_", "stl_", "svl_", "svcs_", "sys_")

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Name:
    """A table, with the span of the statement's text that names it."""

    table: Table
    start: int
    end: int


class SqlText:
    def __init__(self, script: str, tokens: Sequence[Token], database: str) -> None:
        self._script, self._tokens, self._database = script, tokens, database.lower()
        # Keywords and signs. A string, a quoted name or a name after a dot is none of them.
        self._words = [
            ""
            if token.token_type in (*_STRINGS, TokenType.IDENTIFIER) or self._is_dot(at - 1)
            else token.text.lower()
            for at, token in enumerate(tokens)
        ]

    @property
    def is_readable(self) -> bool:
        return bool(self._tokens)

    @cached_property
    def strings(self) -> set[str]:
        return {token.text.lower() for token in self._tokens if token.token_type in _STRINGS}

    @cached_property
    def bare_names(self) -> set[str]:
        return {self._text(chain.start) for chain in self._chains if len(chain) == 1}

    @property
    def named_in_strings(self) -> list[Table]:
        """Each table that two of its strings could name, as those of a query of the catalog do."""
        return list(product(self.strings, self.strings))

    @cached_property
    def reads_the_catalog(self) -> bool:
        return self._words[:1] == ["show"] or any(map(self._is_of_the_catalog, self._chains))

    def names(self, known: Container[Table]) -> list[Name]:
        """Each place where it names one of the `known` tables or functions."""
        names = ((chain, self._name(chain)) for chain in self._chains)
        return [name for chain, name in names if name.table in known and self._is_table(chain)]

    def bare_calls(self, known: Container[Table]) -> list[Name]:
        """Each place where it calls one of the `known` functions, and does not name its schema."""
        calls = (self._name(c) for c in self._chains if len(c) == 1 and self._is_call(c))
        return [name for name in calls if name.table in known]

    def rewritten(
        self, names: Mapping[Name, str] | None = None, strings: Mapping[str, str] | None = None
    ) -> str:
        """Its text, with other text for some `names`, and other values for some `strings`."""
        if not self._tokens:
            return self._script
        edits = [(name.start, name.end, text) for name, text in (names or {}).items()]
        for token in self._tokens if strings else ():
            if token.token_type in _STRINGS and strings and token.text.lower() in strings:
                edits.append((token.start, token.end + 1, literal(strings[token.text.lower()])))
        pieces: list[str] = []
        at = self._tokens[0].start
        for start, end, text in sorted(edits):
            pieces += self._script[at:start], text
            at = end
        return "".join([*pieces, self._script[at : self._tokens[-1].end + 1]])

    @cached_property
    def _chains(self) -> list[range]:
        """The tokens of each name, such as `a` or `a.b.c`, with every second one a dot."""
        chains: list[range] = []
        for at, token in enumerate(self._tokens):
            is_word = token.token_type not in _STRINGS and token.text[:1].isidentifier()
            if is_word or token.token_type in (TokenType.IDENTIFIER, TokenType.VAR):
                goes_on = chains and chains[-1].stop == at - 1 and self._is_dot(at - 1)
                chains.append(range(chains.pop().start if goes_on else at, at + 1, 2))
        return chains

    @cached_property
    def _parsed_tables(self) -> set[int] | None:
        """Where the names of tables start, or None if the parser cannot tell."""
        dialect, sql = Redshift(), self.rewritten()
        try:
            (tree,) = TableParser(dialect=dialect).parse(dialect.tokenize(sql), sql)
        except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
            return None
        if tree is None or isinstance(tree, exp.Command):
            return None
        found, offset = set(), self._tokens[0].start
        for table in tree.find_all(exp.Table):
            is_new_name = isinstance(table.parent, exp.AlterRename)  # It stays in its own schema.
            if table.parts and not is_new_name and (table.db or not _is_step(table)):
                found.add(table.parts[0].meta.get("start", -1) + offset)
        return found

    def _is_table(self, chain: range) -> bool:
        """`a` may be a column or a step, and `a.b` a column if some table has the alias `a`."""
        may_be_aliased = self._text(chain.start) in self.bare_names and not self._is_call(chain)
        if len(chain) > 2 or (len(chain) == 2 and not may_be_aliased):
            return True
        if self._parsed_tables is None:
            return len(chain) == 2
        return self._tokens[chain.start].start in self._parsed_tables

    def _is_of_the_catalog(self, chain: range) -> bool:
        if len(chain) > 1:
            return self._text(chain[-2]) in _SYSTEM_SCHEMAS
        if not self._text(chain.start).startswith(_SYSTEM_PREFIXES):
            return False
        if self._is_call(chain) or self._words[chain.start - 1] in ("from", "join"):
            return True
        # It may be a column, such as `sys_id`.
        return self._parsed_tables is None or self._tokens[chain.start].start in self._parsed_tables

    def _is_call(self, chain: range) -> bool:
        return self._words[chain.stop : chain.stop + 1] == ["("]

    def _name(self, chain: range) -> Name:
        parts = list(chain)
        has_database = len(parts) > 2 and self._text(parts[0]) == self._database
        own = parts[1:3] if has_database else parts[:2]
        schema = self._text(own[0]) if len(own) > 1 else DEFAULT_SCHEMA
        first = own[0] if self._words[0] == "show" else parts[0]  # SHOW needs its database
        start, end = self._tokens[first].start, self._tokens[own[-1]].end + 1
        return Name((schema, self._text(own[-1])), start, end)

    def _outside_brackets(self) -> Iterator[int]:
        depth = 0
        for at, word in enumerate(self._words):
            depth += (word == "(") - (word == ")")
            if depth == 0:
                yield at

    def _has(self, *words: str) -> bool:
        outside = self._outside_brackets()
        return any(tuple(self._words[at : at + len(words)]) == words for at in outside)

    def _text(self, at: int) -> str:
        return str(self._tokens[at].text.lower())

    def _is_dot(self, at: int) -> bool:
        return at >= 0 and bool(self._tokens[at].token_type == TokenType.DOT)


def _is_step(table: exp.Table) -> bool:
    """Whether a bare name is that of a step of a WITH, which is seen only by what follows it."""
    inner: exp.Expression = table
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            steps = outer.expressions if outer.recursive else outer.expressions[: inner.index]
        else:
            clause = outer.args.get("with_")
            steps = clause.expressions if clause and clause is not inner else []
        if any(step.alias.lower() == table.name.lower() for step in steps):
            return True
        inner = outer
    return False
