"""What a statement does and which tables it writes, told from sqlglot's tokens.

Tokens serve where a parser would give up, as it does on much of Redshift's DDL.
"""

from collections.abc import Container
from enum import Enum, auto
from functools import cached_property

import sqlglot
from sqlglot.dialects.redshift import Redshift
from sqlglot.tokens import TokenType

from weirline.preview.sql_text import Name, SqlText, Table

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


class Kind(Enum):
    QUERY = auto()
    SETTING = auto()
    CREATE = auto()
    DROP = auto()
    RENAME = auto()
    CHANGE = auto()  # of the rows or the columns of a table that is there
    NO_EFFECT = auto()  # on any table's rows or columns: a grant, say, or a commit
    UNKNOWN = auto()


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


class Statement(SqlText):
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

    @property
    def is_copy(self) -> bool:
        return self._words[:1] == ["copy"]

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
