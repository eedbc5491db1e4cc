"""The queries that each model's Jinja sends as it is compiled, which history keeps for lineage."""

import re
from collections import defaultdict

from weirline.dbt.engine.events import Event
from weirline.dbt.plan import candidates, statements

ARTIFACT = "lookups.json"  # {id: [SQL]}, with null for any that is not kept
MOST = 50_000  # characters for each node

_DBTS_COMMENT = re.compile(r"(?s)\A\s*/\*.*?\*/")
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
        sql = _DBTS_COMMENT.sub("", event.data["sql"]).strip()
        if _OF_NO_VALUE.fullmatch(sql):
            return
        size = sum(len(each or "") for each in [sql, *self._sent[id]])
        # A statement that writes may have a credential in it, as COPY can.
        is_kept = size <= MOST and not statements.writes(sql)
        if (kept := sql if is_kept else None) not in self._sent[id]:
            self._sent[id].append(kept)

    def by_node(self, schemas: set[str]) -> dict[str, list[str | None]]:
        """A query that `test_first` sent to a candidate names the live table here."""
        return {
            id: [sql and candidates.as_live(sql, schemas) for sql in sent]
            for id, sent in self._sent.items()
        }
