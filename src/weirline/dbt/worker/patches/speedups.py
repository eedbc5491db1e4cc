"""Work that dbt repeats, or does for nobody, taken out. None of this changes a result.

Each says what it saves of a job's CPU time, with one model and with 100, as measured by
`python -m bench.patches`. One that saves under 3% in both does not belong here.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import redshift_connector
import sqlparse
from dbt.adapters.base import BaseAdapter
from dbt.adapters.cache import RelationsCache
from dbt.flags import get_flags
from dbt.plugins.manager import PluginManager
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.clients import agate_helper
from dbt_common.clients.jinja import MacroFuzzTemplate, NativeSandboxTemplate
from dbt_common.events.base_types import BaseEvent, EventLevel
from dbt_common.events.event_manager import EventManager
from dbt_common.exceptions import base as exceptions

from weirline.dbt.worker.patches import around, swap, templates

secrets = cache(exceptions.env_secrets)  # cleared once a job has its variables


def install() -> None:
    for speedup in ALL:
        speedup()


def name_the_application() -> None:
    """14%, 2%. The driver reads the source of each frame on the stack, to learn who called it."""
    swap(redshift_connector, "connect", partial(redshift_connector.connect, application_name="dbt"))


def name_the_flag_source() -> None:
    """3%, 0%. So does each of the adapter's behaviour flags."""
    swap(BehaviorFlagRendered, "_default_source", staticmethod(lambda: "dbt"))


def defer_catalog_helpers() -> None:
    """1%, 4%. Each cursor builds large tables for catalog calls, which dbt does not make."""
    for helper in ("MetadataServerProxy", "MetadataAPIPostProcessor"):
        around(redshift_connector.cursor, helper, _OnFirstUse)


def find_plugins_once() -> None:
    """3%, 0%. dbt lists every installed module to find them."""
    swap(PluginManager, "get_prefixed_modules", cache(PluginManager.get_prefixed_modules))


def share_the_empty_table() -> None:
    """1%, 5%. Each statement that returns no rows builds one, which cannot be changed."""
    swap(agate_helper, "empty_table", cache(agate_helper.empty_table))


def find_secrets_once() -> None:
    """2%, 12%. Each dispatch raises errors to itself, and each error reads every variable."""
    swap(exceptions, "env_secrets", secrets)


def share_test_contexts() -> None:
    """0%, 13%. A test's arguments get a copy of every macro, where a model's SQL gets a view."""
    swap(NativeSandboxTemplate, "new_context", MacroFuzzTemplate.new_context)


def split_only_scripts() -> None:
    """4%, 9%. dbt-redshift takes each statement apart, in Python, to see whether it is several."""
    around(sqlparse, "split", _split)


def find_relations_by_name() -> None:
    """0%, 4%. dbt compares each model with every relation in full, so this grows as the square."""
    around(BaseAdapter, "_make_match", _match)
    swap(RelationsCache, "get_relations", _relations)


class _OnFirstUse:
    def __init__(self, make: Callable[[Any], Any], cursor: Any) -> None:
        self._make = partial(make, cursor)
        self._made = None

    def __getattr__(self, name: str) -> Any:
        self._made = self._made or self._make()
        return getattr(self._made, name)


def skip_unread_events() -> None:
    """10%, 40%. dbt builds two protobuf messages for each debug event, shown or not."""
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
    text = sql.strip()
    if rest or named or not text or ";" in text[:-1] or "GO" in text:
        return split(sql, *rest, **named)
    return [text]


def _match(
    match: Callable[..., Any], adapter: Any, relations: Any, database: str, schema: str, name: str
) -> Any:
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
    find_secrets_once,
    share_test_contexts,
    split_only_scripts,
    find_relations_by_name,
]
