"""What hooks write. History has no hook as it was rendered, so only plain ones are followed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

import sqlparse

from weirline.dbt.plan import statements
from weirline.dbt.plan.manifest import Json
from weirline.lineage.sql import parsing, writes
from weirline.lineage.stored.jinja import Jinja, hooks_of, plainly_rendered, table_of
from weirline.warehouse.sql import first_word

MAY_WRITE = "it has a hook that may write"

_CHANGES_ROWS = re.compile(r"(?i)\b(?:insert|update|delete|merge|truncate|copy|call|alter|into)\b")
_KEEP_ROWS = {"grant", "revoke", "analyze", "vacuum", "comment", "lock", "unload"}


@dataclass
class Writing:
    """A node's hooks that may write."""

    followed: list[str] = field(default_factory=list)  # statements that write its own table
    others: list[str] = field(default_factory=list)  # whole hooks, as they are written


class Hooks:
    """Of one manifest."""

    def __init__(self, jinja: Jinja) -> None:
        self._jinja = jinja
        self._may_write = cache(self._judge)
        self.of = cache(self._of)

    def naming(self, names: set[str], own_id: str) -> Iterator[str]:
        """The reason of a gap for each other node whose hook may write a table of these names."""
        for id in sorted({id for name in names for id in self._writers.get(name, ())} - {own_id}):
            owner = "the project" if id.startswith("operation.") else id.split(".", 2)[2]
            yield f"a hook of {owner} names it, and may write"

    def _of(self, id: str) -> Writing:
        node, found = self._jinja.manifest["nodes"][id], Writing()
        hooks = [node["raw_code"]] if id.startswith("operation.") else hooks_of(node)
        for hook in filter(self._may_write, hooks):
            if followed := self._own_writes(hook, node):
                found.followed += followed
            else:
                found.others.append(hook)
        return found

    def _own_writes(self, hook: str, node: Json) -> list[str]:
        """None of them, unless all that the hook writes is its model's table."""
        if node["resource_type"] not in ("model", "snapshot") or self._jinja.macros(hook):
            return []
        sql = plainly_rendered(hook, node, self._jinja.manifest) or ""
        writing = list(filter(_changes_rows, sqlparse.split(sql)))
        try:
            targets = {writes.target(parsing.statement(each)) for each in writing}
        except parsing.Unreadable:
            return []
        return writing if targets == {table_of(node)} else []

    @cached_property
    def _writers(self) -> dict[str, set[str]]:
        """By each word of a hook that may write and is not followed, the nodes that have one."""
        found = defaultdict(set)
        named = cache(lambda hook: set(re.findall(r"\w+", self._jinja.with_macros(hook).lower())))
        for id in self._jinja.manifest["nodes"]:
            for word in (word for hook in self.of(id).others for word in named(hook)):
                found[word].add(id)
        return found

    def _judge(self, hook: str) -> bool:
        """One that calls macros is judged by its words."""
        if self._jinja.macros(hook) or "{%" in hook or re.match(r"\s*\{\{", hook):
            return bool(_CHANGES_ROWS.search(self._jinja.with_macros(hook))) or "var(" in hook
        return any(map(_changes_rows, hook.split(";")))


def _changes_rows(sql: str) -> bool:
    return statements.writes(sql) and first_word(sql) not in _KEEP_ROWS
