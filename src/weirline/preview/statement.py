"""What a statement does and which tables it names, told from sqlglot's tokens.

Tokens serve where a parser would give up, as it does on much of Redshift's DDL. The parser is asked
only about a name that could as well be a column or a step of a WITH.
"""

import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import product

import sqlglot
from sqlglot import exp
from sqlglot.dialects.redshift import Redshift
from sqlglot.tokens import Token, TokenType

from weirline.warehouse.sql import literal

Table = tuple[str, str]  # its schema and its name, in lower case
DEFAULT_SCHEMA = "public"

_STRINGS = (TokenType.STRING, TokenType.HEREDOC_STRING, TokenType.RAW_STRING)
_QUERIES = {"select", "with", "(", "show", "explain"}
_ROW_VERBS = {"insert", "update", "delete", "merge"}
_OBJECTS = {"table", "view", "function", "procedure"}
_TEMPORARY = {"temp", "temporary"}
_BEFORE_OBJECT = {"or", "replace", "local", "materialized", *_TEMPORARY}
_BEFORE_TARGET = {"if", "not", "exists", "into", "from", "on", "column", "only", "constraint"}
_BEFORE_TARGET |= _OBJECTS | _BEFORE_OBJECT
_KEEP_ROWS = {"grant", "revoke", "analyze", "analyse", "vacuum", "lock", "unload"}
_PRIVILEGES = {"insert": "insert", "copy": "insert", "update": "update", "merge": "update"}
_PRIVILEGES |= {"delete": "delete", "truncate": "delete"}
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
_SYSTEM_PREFIXES = ("pg_", "svv_", "stv_", "stl_", "svl_", "svcs_", "sys_")

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


class Kind(Enum):
    QUERY = auto()
    SETTING = auto()
    CREATE = auto()
    DROP = auto()
    RENAME = auto()
    CHANGE = auto()  # of the rows or the columns of a table that is there
    NO_EFFECT = auto()  # on any table's rows or columns: a grant, say, or a commit
    UNKNOWN = auto()


@dataclass(frozen=True)
class Name:
    """A table, with the span of the statement's text that names it."""

    table: Table
    start: int
    end: int


class _Tokenizer(Redshift.tokenizer_class):  # type: ignore[misc]
    COMMANDS = frozenset[TokenType]()  # sqlglot would take all that follows SHOW for one string.


def split(sql: str, database: str) -> list["Statement"]:
    """Text that has no tokens, as when a string is left open, is one statement of no known kind."""
    try:
        tokens = _Tokenizer(dialect="redshift").tokenize(sql)
    except sqlglot.errors.TokenError:
        return [Statement(sql, [], database)]
    ends = [at for at, token in enumerate(tokens) if token.token_type == TokenType.SEMICOLON]
    spans = zip([-1, *ends], [*ends, len(tokens)], strict=True)
    parts = (tokens[start + 1 : end] for start, end in spans)
    return [Statement(sql, part, database) for part in parts if part]


class Statement:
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
    def kind(self) -> Kind:
        if not self._tokens:
            return Kind.UNKNOWN
        verb, rest = self._words[self._verb], self._words[self._verb + 1 :]
        what = self._object
        if verb in _QUERIES:
            return Kind.QUERY
        if verb in ("set", "reset"):
            return Kind.SETTING
        if verb in ("begin", "start", "commit", "end") or verb in _KEEP_ROWS:
            return Kind.NO_EFFECT
        if (verb, what) in (("create", "schema"), ("alter", "default")):
            return Kind.NO_EFFECT
        if verb == "into" or (verb == "create" and what in _OBJECTS):
            return Kind.CREATE
        if verb == "drop" and what in _OBJECTS:
            return Kind.DROP
        if verb == "alter" and what in ("table", "view"):
            if self._has("owner", "to"):
                return Kind.NO_EFFECT
            return Kind.RENAME if self._has("rename", "to") else Kind.CHANGE
        if verb == "comment":
            return Kind.CHANGE if {"table", "view", "column"} & set(rest[:3]) else Kind.NO_EFFECT
        is_change = verb in _ROW_VERBS or verb in ("truncate", "copy", "refresh")
        return Kind.CHANGE if is_change else Kind.UNKNOWN

    @property
    def changes_access(self) -> bool:
        """Whether it grants, revokes or gives a table to another owner."""
        return self.kind is Kind.NO_EFFECT and self._words[0] in ("grant", "revoke", "alter")

    @property
    def only_adds_rows(self) -> bool:
        return self.kind is Kind.CHANGE and self._words[self._verb] in ("insert", "copy")

    @property
    def is_conditional(self) -> bool:
        return self._has("if", "not", "exists") or self._has("if", "exists")

    @property
    def cascades(self) -> bool:
        return self._words[-1:] == ["cascade"]

    @property
    def makes_a_function(self) -> bool:
        return self.kind is Kind.CREATE and self._object in ("function", "procedure")

    @property
    def needs_a_free_name(self) -> bool:
        """Whether it makes a table or a view, and fails if one of that name is there."""
        may_replace = self.is_conditional or self._has("or", "replace") or self.makes_a_function
        return self.kind is Kind.CREATE and not may_replace

    @property
    def privilege(self) -> str | None:
        """What it takes to write its target. None if only the owner may."""
        return _PRIVILEGES.get(self._words[self._verb])

    @property
    def new_schema(self) -> str | None:
        if self._words[:2] != ["create", "schema"]:
            return None
        return self._text(5 if self.is_conditional else 2)

    @property
    def dropped_column(self) -> str | None:
        if self._words[:1] != ["alter"] or not self._has("drop") or self._has("drop", "constraint"):
            return None
        return self._text(len(self._tokens) - 1 - (self._words[-1] in ("cascade", "restrict")))

    @cached_property
    def is_temporary(self) -> bool:
        """Whether it makes a table that goes with the session."""
        if self.kind is not Kind.CREATE or not (chains := self._target_chains()):
            return False
        before = self._words[self._verb : chains[0].start]
        return bool(_TEMPORARY & set(before)) or self._text(chains[0].start).startswith("#")

    @property
    def marks_the_session(self) -> bool:
        is_setting = self.kind is Kind.SETTING or "set_config" in self._words
        return is_setting or self.is_temporary

    @property
    def sets_search_path(self) -> bool:
        return self.marks_the_session and "search_path" in {*self._words, *self.strings}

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

    @property
    def is_copy(self) -> bool:
        return self._words[:1] == ["copy"]

    @cached_property
    def reads_the_catalog(self) -> bool:
        return self._words[:1] == ["show"] or any(map(self._is_of_the_catalog, self._chains))

    @property
    def new_name(self) -> str:
        """Of the table that a RENAME renames."""
        return self._text(len(self._tokens) - 1)

    def targets(self, known: Container[Table]) -> list[Name]:
        """What it writes. A bare name that is not `known` is taken for a temporary table's."""
        if self.is_temporary:
            return []
        names = ((chain, self._name(chain)) for chain in self._target_chains())
        is_new = self.kind is Kind.CREATE
        return [name for chain, name in names if len(chain) > 1 or is_new or name.table in known]

    @property
    def bare_targets(self) -> set[str]:
        return {self._text(chain.start) for chain in self._target_chains() if len(chain) == 1}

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
    def _verb(self) -> int:
        """Where the word stands that says what it does. A query's first word may not be it."""
        if self._words[0] not in ("select", "with", "("):
            return 0
        verbs = (at for at in self._outside_brackets() if self._words[at] in {"into", *_ROW_VERBS})
        return next((at for at in verbs if self._words[at - 1] != "as"), 0)

    @property
    def _object(self) -> str:
        """The kind of thing that it makes, alters or drops."""
        after = self._words[self._verb + 1 :]
        return next((word for word in after if word not in _BEFORE_OBJECT), "")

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
        try:
            tree = sqlglot.parse_one(self.rewritten(), read="redshift")
        except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
            return None
        if isinstance(tree, exp.Command):
            return None
        found, offset = set(), self._tokens[0].start
        for table in tree.find_all(exp.Table):
            if table.parts and (table.db or not _is_step(table)):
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

    def _target_chains(self) -> list[range]:
        if self.kind not in (Kind.CREATE, Kind.DROP, Kind.RENAME, Kind.CHANGE):
            return []
        after = [chain for chain in self._chains if chain.start > self._verb]
        named = [c for c in after if len(c) > 1 or self._words[c.start] not in _BEFORE_TARGET]
        if self.kind is Kind.DROP:
            commas = {at for at in self._outside_brackets() if self._words[at] == ","}
            return named[:1] + [chain for chain in named if chain.start - 1 in commas]
        # ALTER TABLE APPEND empties the table that it reads.
        emptied = (c for c in named if self._words[c.start - 2 : c.start] == ["append", "from"])
        return named[:1] + (list(emptied) if self._words[0] == "alter" else [])

    def _name(self, chain: range) -> Name:
        parts = list(chain)
        has_database = len(parts) > 2 and self._text(parts[0]) == self._database
        own = parts[1:3] if has_database else parts[:2]
        schema = self._text(own[0]) if len(own) > 1 else DEFAULT_SCHEMA
        start, end = self._tokens[parts[0]].start, self._tokens[own[-1]].end + 1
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
            steps = [] if isinstance(inner, exp.With) else getattr(outer, "ctes", [])
        if any(step.alias.lower() == table.name.lower() for step in steps):
            return True
        inner = outer
    return False
