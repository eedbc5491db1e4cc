"""What dbt adds to a model's query: a snapshot's own columns, and the keys that replace rows."""

import re
from collections.abc import Mapping
from typing import Any

from weirline.lineage import traces
from weirline.lineage.layouts import Field, Layout
from weirline.lineage.traces import NOTHING, Trace

Config = Mapping[str, Any]

_PLAIN = {"table", "view", "ephemeral", "materialized_view", "incremental", "snapshot"}
_STRATEGIES = {
    *(None, "default", "append", "delete+insert", "merge", "microbatch", "check", "timestamp")
}
_EXPRESSIONS = ("incremental_predicates", "predicates", "unique_key", "updated_at", "check_cols")


def own_way(config: Config) -> str | None:
    """The reason of a gap, if the project's own macros decide what becomes of the query's rows."""
    kind = config.get("materialized") or "view"
    if kind not in _PLAIN:
        return f"it has a materialization of the project's own, {kind}"
    strategy = config.get("strategy" if kind == "snapshot" else "incremental_strategy")
    if kind in ("snapshot", "incremental") and strategy not in _STRATEGIES:
        return f"it has a strategy of the project's own, {strategy}"
    return None


def grows(config: Config) -> bool:
    return config.get("materialized") in ("incremental", "snapshot")


def is_made_by_contract(config: Config) -> bool:
    """A view's contract is only checked."""
    is_enforced = (config.get("contract") or {}).get("enforced")
    return bool(is_enforced) and config.get("materialized") in ("table", "incremental")


def with_subqueries(config: Config) -> list[str]:
    """The expressions in its settings that may read other tables."""
    texts = (text for setting in _EXPRESSIONS for text in _texts(config.get(setting)))
    return [text for text in texts if grows(config) and re.search(r"(?i)\bselect\b|\{[{%]", text)]


def apply(query: Layout, config: Config) -> Layout:
    if config.get("materialized") == "snapshot":
        return _snapshot(query, config)
    if config.get("materialized") != "incremental":
        return query
    rows = query.rows | _named(query, config.get("unique_key")).used_as("joins")
    is_batched = config.get("incremental_strategy") == "microbatch"
    for setting in ("incremental_predicates", "predicates", *["event_time"] * is_batched):
        rows |= _named(query, config.get(setting)).used_as("filters")
    return Layout(query.items, rows)


def after_hooks(table: Layout, config: Config) -> Layout:
    """The next build finds its rows by the values that the hooks have left in the table."""
    rows = apply(table, config).rows
    if config.get("materialized") == "snapshot":
        for name in ("dbt_scd_id", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted"):
            if (own := _own_name(name, config)) in table.names:
                rows |= table.column(own).used_as("filters")
    return Layout(table.items, rows)


def _own_name(name: str, config: Config) -> str:
    """Of a column that dbt adds to a snapshot."""
    return str((config.get("snapshot_meta_column_names") or {}).get(name) or name).lower()


def _snapshot(query: Layout, config: Config) -> Layout:
    key, time = _named(query, config.get("unique_key")), _named(query, config.get("updated_at"))
    checked = config.get("check_cols") if config.get("strategy") == "check" else None
    changes = query.values if checked == "all" else _named(query, checked)
    own = {"dbt_scd_id": key | time}
    own |= dict.fromkeys(("dbt_updated_at", "dbt_valid_from", "dbt_valid_to"), time)
    if config.get("hard_deletes") == "new_record":
        own["dbt_is_deleted"] = NOTHING
    added = (Field(_own_name(name, config), trace) for name, trace in own.items())
    rows = query.rows | key.used_as("joins") | (time | changes).used_as("filters")
    return Layout((*query.items, *added), rows)


def _texts(setting: object) -> list[str]:
    return list(map(str, setting if isinstance(setting, list) else [setting] if setting else []))


def _named(query: Layout, setting: object) -> Trace:
    """The columns in a setting, which is a name, an expression, or a list of those."""
    found = []
    for text in _texts(setting):
        words = [a or b for a, b in re.findall(r'"([^"]+)"|(\w+)', text.lower())]
        for word in words:
            if word in query.names or len(words) == 1:
                found.append(query.column(word))
        if len(words) > 1 and not query.is_whole:
            found.append(query.values.doubted("a setting has an expression on unknown columns"))
    return traces.merged(found)
