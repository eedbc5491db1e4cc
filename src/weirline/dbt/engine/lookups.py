"""The queries that each model's Jinja sends as it is compiled, which history keeps for lineage.

Jinja may put one query's answer into the next, and history outlasts `weirline forget`. Lineage
needs only the names in a query, so its values and its comments are not kept.
"""

import re
from collections import defaultdict

from weirline.dbt.engine.events import Event
from weirline.dbt.plan import candidates, statements

ARTIFACT = "lookups.json"  # {id: [SQL]}, with null for any that is not kept
MOST = 50_000  # characters for each node

_TOKEN = re.compile(
    rf'(?s)(?P<name>"[^"]*"|[^\W\d][\w$]*)|(?P<number>\.?\d[\d.]*(?:[eE][-+]?\d+)?)'
    rf"|(?P<comment>--[^\n]*|/\*.*?\*/)|(?:'(?:[^'\\]|\\.)*')+|{candidates.TEXT}"
)
_TEXT, _NUMBER = "'?'", "999"  # in place of a value
# A pivot's values name its columns. A quote or a comment's end that is left may stand by a value.
_NOT_KEPT = re.compile(r"(?i)\bpivot\b|'|\*/")
# dbt's questions about a table's columns, and the overlay's about its session. None reads a value.
_OF_NO_VALUE = re.compile(
    r"(?is)with bound_views as \(.*pg_get_late_binding_view_cols.*|show columns from table [^;]*"
    r"|select pg_backend_pid\(\)|begin|commit"
)


class Lookups:
    def __init__(self) -> None:
        self._sent: dict[str, list[str | None]] = defaultdict(list)

    def hear(self, event: Event) -> None:
        if event.name != "SQLQuery" or not (id := event.node):
            return
        is_compiling = event.data.get("node_info", {}).get("node_status") == "compiling"
        if not (is_compiling and id.startswith(("model.", "snapshot."))):
            return
        sql = _TOKEN.sub(_without_value, event.data["sql"]).strip()
        if _OF_NO_VALUE.fullmatch(sql) or sql in self._sent.get(id, ()):
            return
        size = sum(len(each or "") for each in [sql, *self._sent[id]])
        is_plain = not (statements.writes(sql) or _NOT_KEPT.search(sql.replace(_TEXT, "")))
        is_kept = size <= MOST and is_plain
        if (kept := sql if is_kept else None) not in self._sent[id]:
            self._sent[id].append(kept)

    def by_node(self, schemas: set[str]) -> dict[str, list[str | None]]:
        """A query that `test_first` sent to a candidate names the live table here."""
        return {
            id: [sql and candidates.as_live(sql, schemas) for sql in sent]
            for id, sent in self._sent.items()
        }


def _without_value(token: re.Match[str]) -> str:
    """A number of one or two digits stays, since it may be a position, as in `order by 2`."""
    if token["number"]:
        return token[0] if len(token[0]) <= 2 else _NUMBER
    return token["name"] or (" " if token["comment"] else _TEXT)
