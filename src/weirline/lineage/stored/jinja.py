"""What a model's Jinja may do that its compiled query does not show."""

import re
from collections import defaultdict
from functools import cache

from weirline.dbt.plan.manifest import BUILT_IN, Json
from weirline.dbt.plan.project import called_as, words
from weirline.graphs import reach
from weirline.lineage.models import INLINED, QUERIES

_COMMENT = re.compile(r"(?s)\{#.*?#\}")
_TAG = re.compile(r"(?s)\{\{.*?\}\}|\{%.*?%\}")
_THIS = re.compile(r"\{\{\s*this\s*\}\}")
_CONFIG = re.compile(r"(?s)\{\{-?\s*config\s*\(.*?\)\s*-?\}\}")
_NAMES_A_TABLE = re.compile(r"\{\{-?\s*(ref|source)\s*\(([\w\s,'\"]+)\)\s*-?\}\}")
# The ways in which Jinja can tell a full build from an increment. Any use of `this` may be one,
# apart from writing its name.
_ASKS_IF_IT_IS_NEW = re.compile(
    r"(?s)is_incremental|(?i:full_refresh)\b(?!\s*=[^=])|\b(?:load_(?:cached_)?|get_)relation\b"
    r"|list_relations|\{%(?:(?!%\}).)*\bthis\b|\(\s*this\s*[,)]"
)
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

    def macros(self, code: str) -> list[Json]:
        names = sorted(reach(self._calls(code), self._called_by))
        return [macro for name in names for macro in self._macros[name]]

    def with_macros(self, code: str) -> str:
        return _COMMENT.sub("", " ".join([code, *(m["macro_sql"] for m in self.macros(code))]))

    def may_query(self, node: Json) -> bool:
        return bool(QUERIES.search(tags(self.with_macros(node["raw_code"]))))

    def has_branches(self, node: Json) -> bool:
        return bool(_ASKS_IF_IT_IS_NEW.search(self.with_macros(node["raw_code"])))

    def only_adds_in_increments(self, node: Json) -> bool:
        rest = _ADDED_IN_INCREMENTS.sub("{% endif", node["raw_code"])
        return not _ASKS_IF_IT_IS_NEW.search(self.with_macros(rest))

    def _calls(self, code: str) -> set[str]:
        return self._macros.keys() & words(tags(code))


def tags(code: str) -> str:
    """The Jinja of a text, without its SQL."""
    return " ".join(_TAG.findall(_COMMENT.sub("", code)))


def plainly_rendered(code: str, node: Json, manifest: Json) -> str | None:
    """The SQL of a node's code or hook, if it has only `config`, `this`, `ref` and `source`."""

    def table(call: re.Match[str]) -> str:
        ending = "." + ".".join(re.findall(r"\w+", call[2]))
        meant = {
            parent
            for parent in node["depends_on"]["nodes"]
            if parent.endswith(ending) and parent.startswith("source.") == (call[1] == "source")
        }
        if len(meant) != 1:
            return call[0]
        parent = manifest["nodes"].get(only := meant.pop()) or manifest["sources"][only]
        is_inlined = parent["config"].get("materialized") == "ephemeral"
        return _quoted(parent, INLINED if is_inlined else "")

    sql = _NAMES_A_TABLE.sub(table, _CONFIG.sub("", _COMMENT.sub("", code)))
    sql = _THIS.sub(lambda _: _quoted(node), sql)
    return None if _TAG.search(sql) else sql


def table_of(node: Json) -> str:
    return _quoted(node).replace('"', "").lower()


def _quoted(node: Json, prefix: str = "") -> str:
    return f'"{node["schema"]}"."{prefix}{node.get("alias") or node["identifier"]}"'


def hooks_of(node: Json) -> list[str]:
    config = node.get("config") or {}
    hooks = [hook["sql"] for kind in ("pre-hook", "post-hook") for hook in config.get(kind) or ()]
    return [*hooks, *filter(None, [config.get("sql_header")])]
