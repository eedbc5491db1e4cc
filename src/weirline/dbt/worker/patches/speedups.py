"""Work that dbt repeats, or does for nobody, taken out. None of this changes a result."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import redshift_connector
import sqlparse
from dbt.adapters.base import BaseAdapter
from dbt.adapters.cache import RelationsCache
from dbt.context import providers
from dbt.flags import get_flags
from dbt.plugins.manager import PluginManager
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.clients import agate_helper
from dbt_common.events.base_types import BaseEvent, EventLevel
from dbt_common.events.event_manager import EventManager

from weirline.dbt.worker.patches import around, swap, templates


def install() -> None:
    for speedup in ALL:
        speedup()


def name_the_application() -> None:
    """The driver would read the source of every frame on the stack, to learn who called it."""
    swap(redshift_connector, "connect", partial(redshift_connector.connect, application_name="dbt"))


def name_the_flag_source() -> None:
    swap(BehaviorFlagRendered, "_default_source", staticmethod(lambda: "dbt"))


def defer_catalog_helpers() -> None:
    for helper in ("MetadataServerProxy", "MetadataAPIPostProcessor"):
        around(redshift_connector.cursor, helper, _OnFirstUse)


def find_plugins_once() -> None:
    swap(PluginManager, "get_prefixed_modules", cache(PluginManager.get_prefixed_modules))


def share_the_empty_table() -> None:
    swap(agate_helper, "empty_table", cache(agate_helper.empty_table))


def split_only_scripts() -> None:
    around(sqlparse, "split", _split)


def match_by_name_first() -> None:
    around(BaseAdapter, "_make_match", _match)


def list_relations_by_key() -> None:
    swap(RelationsCache, "get_relations", _relations)


def describe_flags_once() -> None:
    described: dict[int, tuple[Any, dict[str, Any]]] = {}

    def once(describe: Callable[[Any], dict[str, Any]], flags: Any) -> dict[str, Any]:
        if id(flags) not in described:
            described[id(flags)] = flags, describe(flags)
        return dict(described[id(flags)][1])

    around(providers, "args_to_dict", once)


class _OnFirstUse:
    """Each cursor builds large tables for catalog calls, which dbt does not make."""

    def __init__(self, make: Callable[[Any], Any], cursor: Any) -> None:
        self._make = partial(make, cursor)
        self._made = None

    def __getattr__(self, name: str) -> Any:
        self._made = self._made or self._make()
        return getattr(self._made, name)


def skip_unread_events() -> None:
    """dbt builds two protobuf messages for each debug event, whether or not it is shown."""
    build = BaseEvent.__init__

    def later(event: Any, *arguments: Any, **named: Any) -> None:
        vars(event)["given"] = arguments, named

    def built(event: Any, name: str) -> Any:
        if "given" in vars(event):
            arguments, named = vars(event).pop("given")
            build(event, *arguments, **named)
        message = vars(event)["pb_msg"]
        return message if name == "pb_msg" else getattr(message, name)

    def if_shown(
        fire: Callable[..., None],
        manager: Any,
        e: Any,
        level: Any = None,
        node: Any = None,
        force_warn_or_error_handling: bool = False,
    ) -> None:
        flags = get_flags()
        debugging = getattr(flags, "DEBUG", False) or getattr(flags, "LOG_LEVEL", "") == "debug"
        shown = debugging or (level or e.level_tag()) != EventLevel.DEBUG
        if shown or force_warn_or_error_handling:
            fire(manager, e, level, node, force_warn_or_error_handling)

    swap(BaseEvent, "__init__", later)
    swap(BaseEvent, "__getattr__", built)
    around(EventManager, "fire_event", if_shown)


def _split(split: Callable[..., list[str]], sql: str, *rest: Any, **named: Any) -> list[str]:
    """dbt-redshift takes each statement apart, in pure Python, to see whether it is several."""
    text = sql.strip()
    if rest or named or not text or ";" in text[:-1] or "GO" in text:
        return split(sql, *rest, **named)
    return [text]


def _match(
    match: Callable[..., Any], adapter: Any, relations: Any, database: str, schema: str, name: str
) -> Any:
    """dbt compares each model with every relation in full, which grows with their product."""
    if name is not None:
        wanted = name.lower().strip('"')
        relations = [each for each in relations if wanted in str(each.path.identifier).lower()]
    return match(adapter, relations, database, schema, name)


def _relations(known: Any, database: str | None, schema: str | None) -> list[Any]:
    place = database and database.lower(), schema and schema.lower()
    with known.lock:
        return [cached.inner for key, cached in known.relations.items() if key[:2] == place]


ALL = [
    templates.keep_compiled,
    templates.keep_trees,
    skip_unread_events,
    name_the_application,
    name_the_flag_source,
    defer_catalog_helpers,
    find_plugins_once,
    share_the_empty_table,
    split_only_scripts,
    match_by_name_first,
    list_relations_by_key,
    describe_flags_once,
]
