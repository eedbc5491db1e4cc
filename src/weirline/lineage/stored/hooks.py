"""What hooks write. History has no hook as it was rendered, so only plain ones are followed."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property

import sqlparse

from weirline.dbt.plan import statements
from weirline.dbt.plan.manifest import Json
from weirline.dbt.plan.project import words
from weirline.lineage.models import QUERIES
from weirline.lineage.sql import parsing, writes
from weirline.lineage.stored.jinja import Jinja, hooks_of, plainly_rendered, table_of, tags
from weirline.warehouse.sql import first_word

MAY_WRITE = "it has a hook that may write"

# As a word of SQL, or as a part of a name such as `drop_relation`.
_CHANGES_ROWS = re.compile(
    r"(?i)(?<![a-z])(?:insert|update|delete|merge|truncate|copy|call|alter|into|create|drop|rename)"
    r"(?![a-z])"
)
_KEEP_ROWS = {"grant", "revoke", "analyze", "vacuum", "comment", "lock", "unload"}
_SELECTS = re.compile(r"(?is)\bselect\s+(?!on\b)[^;]*?\bfrom\b")  # and does not grant or revoke
# A var that is a whole statement, and not just a name in one.
_SENDS_A_VAR = re.compile(r"(?:(?:%\}|;)\s*\{\{-?|\b(?:run_query|return)\s*\()\s*(?:env_)?var\(")
_SCHEMA_BY_JINJA = re.compile(r'\{\{[^{}]*\}\}"?\s*\.')  # as in `{{ target.schema }}.rates`


@dataclass(frozen=True)
class Writer:
    """A hook that may write, and is not followed."""

    owner: str  # the id of its node
    names: set[str]  # Each table that it may write has one of these names, without its schema.
    targets: set[str]  # those that it is seen to write, as SCHEMA.TABLE
    reads: set[str]  # the tables that it may read, some perhaps with no schema

    @property
    def reason(self) -> str:
        whose = (
            "the project" if self.owner.startswith("operation.") else self.owner.split(".", 2)[2]
        )
        return f"a hook of {whose} names it, and may write"


@dataclass
class Writing:
    """A node's hooks that may write."""

    followed: list[str] = field(default_factory=list)  # statements that write its own table
    others: list[Writer] = field(default_factory=list)

    @property
    def others_read(self) -> set[str]:
        return {table for each in self.others for table in each.reads}


class Hooks:
    """Of one manifest."""

    def __init__(self, jinja: Jinja) -> None:
        self._jinja = jinja
        self._may_write = cache(self._judge)
        self._with_macros = cache(jinja.with_macros)
        self.of = cache(self._of)

    @cached_property
    def writers(self) -> list[Writer]:
        return [each for id in self._jinja.manifest["nodes"] for each in self.of(id).others]

    def _of(self, id: str) -> Writing:
        node, found = self._jinja.manifest["nodes"][id], Writing()
        if node["config"].get("materialized") == "ephemeral":  # dbt runs no hook of such a model.
            return found
        hooks = [node["raw_code"]] if id.startswith("operation.") else hooks_of(node)
        for hook in hooks:
            code = self._with_macros(hook) + _settings_read(self._with_macros(hook), node)
            if not self._may_write(hook, code):
                continue
            written = self._plain_writes(hook, node)
            if id.startswith(("model.", "snapshot.")) and {t for t, _ in written} == {
                table_of(node)
            }:
                found.followed += [sql for _, sql in written]
            else:
                found.others.append(self._writer(hook, code, node))
        return found

    def _plain_writes(self, hook: str, node: Json) -> list[tuple[str, str]]:
        """The target and the SQL of each statement that writes, if every one can be followed."""
        sql = not self._jinja.macros(hook) and plainly_rendered(hook, node, self._jinja.manifest)
        writing = list(filter(_changes_rows, sqlparse.split(sql or "")))
        try:
            targets = [writes.target(parsing.statement(each)) or "" for each in writing]
        except parsing.Unreadable:
            return []
        return list(zip(targets, writing, strict=True)) if all(targets) else []

    def _writer(self, hook: str, code: str, node: Json) -> Writer:
        manifest = self._jinja.manifest
        if targets := {table for table, _ in self._plain_writes(hook, node)}:
            names = {table.rpartition(".")[2] for table in targets}
        else:
            names = set(re.findall(r"\w+", code.lower()))
            targets = {".".join(each.split(".")[-2:]) for each in statements.targets(code)}
        ids = node.get("depends_on", {}).get("nodes", ())
        parents = (manifest["nodes"].get(id) or manifest["sources"].get(id) for id in ids)
        reads = parsing.possible_tables(f"{code} {_SCHEMA_BY_JINJA.sub(' ', code)}")
        reads.update(map(table_of, filter(None, [node, *parents])))
        return Writer(node["unique_id"], names, {each for each in targets if "." in each}, reads)

    def _judge(self, hook: str, code: str) -> bool:
        """One that calls macros is judged by its words, unless it may get its SQL elsewhere."""
        if self._jinja.macros(hook) or "{%" in hook or re.match(r"\s*\{\{", hook):
            may_fetch = QUERIES.search(tags(code)) and _SELECTS.search(code)
            may_be_a_var = "var(" in hook or _SENDS_A_VAR.search(code)
            return bool(_CHANGES_ROWS.search(code) or may_fetch or may_be_a_var)
        return any(map(_changes_rows, hook.split(";")))


def _settings_read(code: str, node: Json) -> str:
    """The text of each setting that a hook's Jinja names. It may send such a text as its SQL."""
    said = words(tags(code))
    if said.isdisjoint({"config", "model"}):
        return ""
    said |= {"meta"} if said & {"meta_get", "meta_require"} else set()
    settings = [*node["config"].items(), ("meta", node.get("meta"))]
    return "".join(f" {_text(value)}" for name, value in settings if name in said)


def _text(setting: object) -> str:
    if isinstance(setting, dict | list):
        return " ".join(map(_text, setting.values() if isinstance(setting, dict) else setting))
    return str(setting)


def _changes_rows(sql: str) -> bool:
    return statements.writes(sql) and first_word(sql) not in _KEEP_ROWS
