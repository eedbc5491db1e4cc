"""Work that dbt repeats, or does for nobody, taken out. None of this changes a result."""

import importlib
import threading
from collections.abc import Callable
from functools import cache, partial
from multiprocessing import synchronize
from typing import Any

import redshift_connector
import sqlparse
from dbt.adapters.base import BaseAdapter
from dbt.adapters.cache import RelationsCache
from dbt.context import providers
from dbt.flags import get_flags
from dbt.plugins.manager import PluginManager
from dbt.version import __version__
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.clients import agate_helper
from dbt_common.events.base_types import BaseEvent, EventLevel
from dbt_common.events.event_manager import EventManager
from dbt_common.exceptions import base as exceptions

from weirline.dbt.worker import parsed, templates
from weirline.dbt.worker.patch import around

# Most patches reach deep into dbt, so any other version, named by `dbt_bin`, runs without them.
TESTED: bool = __version__.startswith("1.12.")


def apply() -> None:
    # dbt runs threads, but takes its locks from multiprocessing, which starts a helper process.
    synchronize.Lock = lambda ctx: threading.Lock()  # type: ignore[assignment,misc]
    synchronize.RLock = lambda ctx: threading.RLock()  # type: ignore[assignment,misc]
    for task in ("build", "compile", "freshness", "run_operation"):
        importlib.import_module(f"dbt.task.{task}")
    if not TESTED:
        return
    parsed.install()
    templates.install()
    _skip_unread_events()
    # Both would read the source of every frame on the stack, to learn who called them.
    redshift_connector.connect = partial(redshift_connector.connect, application_name="dbt")
    BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt")
    for helper in ("MetadataServerProxy", "MetadataAPIPostProcessor"):
        around(redshift_connector.cursor, helper)(_OnFirstUse)
    PluginManager.get_prefixed_modules = cache(PluginManager.get_prefixed_modules)
    agate_helper.empty_table = cache(agate_helper.empty_table)
    around(sqlparse, "split")(_split)
    around(BaseAdapter, "_make_match")(_match)
    RelationsCache.get_relations = _relations


def settle() -> None:
    """Once a job's variables are final, what dbt derives from them is constant too."""
    if not TESTED:
        return
    exceptions.env_secrets = cache(exceptions.env_secrets)
    described: dict[int, tuple[Any, dict[str, Any]]] = {}

    @around(providers, "args_to_dict")
    def describe_once(describe: Callable[[Any], dict[str, Any]], flags: Any) -> dict[str, Any]:
        if id(flags) not in described:
            described[id(flags)] = flags, describe(flags)
        return dict(described[id(flags)][1])


class _OnFirstUse:
    """Each cursor builds large tables for catalog calls, which dbt does not make."""

    def __init__(self, make: Callable[[Any], Any], cursor: Any) -> None:
        self._make = partial(make, cursor)
        self._made = None

    def __getattr__(self, name: str) -> Any:
        self._made = self._made or self._make()
        return getattr(self._made, name)


def _skip_unread_events() -> None:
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

    BaseEvent.__init__, BaseEvent.__getattr__ = later, built

    @around(EventManager, "fire_event")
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
