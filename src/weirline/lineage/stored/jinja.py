"""What a model's Jinja and hooks may do that its compiled query does not show."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from weirline.dbt.plan import statements
from weirline.dbt.plan.manifest import BUILT_IN, Json
from weirline.dbt.plan.project import called_as, words
from weirline.graphs import reach
from weirline.lineage.models import ASKS_THE_WAREHOUSE, QUERIES

_COMMENT = re.compile(r"(?s)\{#.*?#\}")
_TAG = re.compile(r"(?s)\{\{.*?\}\}|\{%.*?%\}")
_CHANGES_ROWS = re.compile(r"(?i)\b(?:insert|update|delete|merge|truncate|copy|call|alter|into)\b")
_KEEPS_ROWS = re.compile(r"(?i)\s*(?:grant|revoke|analyze|vacuum|comment|lock|unload)\b")
_CONFIG = re.compile(r"(?s)\{\{-?\s*config\s*\(.*?\)\s*-?\}\}")
_NAMES_A_TABLE = re.compile(r"\{\{-?\s*(?:ref|source)\s*\(([\w\s,'\"]+)\)\s*-?\}\}")
# A block that only adds to the query. The SQL of an increment then has all of a first build's.
_ADDED_IN_INCREMENTS = re.compile(
    r"(?s)\{%[-+]?\s*if\s+is_incremental\(\)\s*[-+]?%\}(?:(?!\{%).)*\{%[-+]?\s*endif"
)


class Jinja:
    """Of one manifest. Macros are found by name, as dbt's own list lacks some calls."""

    def __init__(self, manifest: Json) -> None:
        self.manifest = manifest
        self._macros: dict[str, list[Json]] = defaultdict(list)
        for macro in manifest["macros"].values():
            if macro["package_name"] not in BUILT_IN:
                self._macros[called_as(macro["name"])].append(macro)
        self._called_by = cache(
            lambda name: self._calls(" ".join(each["macro_sql"] for each in self._macros[name]))
        )
        self._writes = cache(self._hook_writes)

    def macros(self, code: str) -> list[Json]:
        names = sorted(reach(self._calls(code), self._called_by))
        return [macro for name in names for macro in self._macros[name]]

    def with_macros(self, code: str) -> str:
        return _COMMENT.sub("", " ".join([code, *(m["macro_sql"] for m in self.macros(code))]))

    def doubts(self, node: Json) -> Iterator[str]:
        if QUERIES.search(" ".join(_TAG.findall(self.with_macros(node["raw_code"])))):
            yield ASKS_THE_WAREHOUSE
        if self.has_writing_hook(node):
            yield "it has a hook that may write"

    def has_writing_hook(self, node: Json) -> bool:
        return any(map(self._writes, hooks_of(node)))

    def hooks_naming(self, names: set[str], own_id: str) -> Iterator[str]:
        """The reason of a gap for each other node whose hook may write a table of these names."""
        for id in sorted({id for name in names for id in self._writers.get(name, ())} - {own_id}):
            owner = "the project" if id.startswith("operation.") else id.split(".", 2)[2]
            yield f"a hook of {owner} names it, and may write"

    def has_branches(self, node: Json) -> bool:
        return "is_incremental" in self.with_macros(node["raw_code"])

    def only_adds_in_increments(self, node: Json) -> bool:
        rest = _ADDED_IN_INCREMENTS.sub("{%", node["raw_code"])
        return "is_incremental" not in self.with_macros(rest)

    @cached_property
    def _writers(self) -> dict[str, set[str]]:
        """By each word of a hook that may write, the nodes that have such a hook."""
        found = defaultdict(set)
        named = cache(lambda hook: set(re.findall(r"\w+", self.with_macros(hook).lower())))
        for id, node in self.manifest["nodes"].items():
            hooks = [node["raw_code"]] if id.startswith("operation.") else hooks_of(node)
            for word in (word for hook in filter(self._writes, hooks) for word in named(hook)):
                found[word].add(id)
        return found

    def _hook_writes(self, hook: str) -> bool:
        """History has no hook as it was rendered, so one that calls macros is judged by words."""
        if self.macros(hook) or "{%" in hook or re.match(r"\s*\{\{", hook):
            return bool(_CHANGES_ROWS.search(self.with_macros(hook))) or "var(" in hook
        parts = hook.split(";")
        return any(statements.writes(part) and not _KEEPS_ROWS.match(part) for part in parts)

    def _calls(self, code: str) -> set[str]:
        return self._macros.keys() & words(" ".join(_TAG.findall(_COMMENT.sub("", code))))


def plainly_rendered(manifest: Json, id: str) -> str | None:
    """A node's SQL, if its Jinja has nothing but `config`, `ref` and `source`."""
    node = manifest["nodes"][id]

    def table(call: re.Match[str]) -> str:
        ending = "." + ".".join(re.findall(r"\w+", call[1]))
        meant = {parent for parent in node["depends_on"]["nodes"] if parent.endswith(ending)}
        if len(meant) != 1:
            return call[0]
        parent = manifest["nodes"].get(only := meant.pop()) or manifest["sources"][only]
        return f'"{parent["schema"]}"."{parent.get("alias") or parent["identifier"]}"'

    sql = _NAMES_A_TABLE.sub(table, _CONFIG.sub("", _COMMENT.sub("", node["raw_code"])))
    return None if _TAG.search(sql) else sql


def hooks_of(node: Json) -> list[str]:
    config = node.get("config") or {}
    hooks = [hook["sql"] for kind in ("pre-hook", "post-hook") for hook in config.get(kind) or ()]
    return [*hooks, *filter(None, [config.get("sql_header")])]
