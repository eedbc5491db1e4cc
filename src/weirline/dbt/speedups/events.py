"""dbt builds two protobuf messages for each debug event, and the engine reads few of them.

This patch drops the others, and writes the few as JSON at once, as it does each node's own lines.
"""

import json
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from dbt_common.events.base_types import BaseEvent, EventLevel
from dbt_common.events.event_manager import EventManager
from dbt_common.invocation import get_invocation_id

from weirline.dbt.engine.events import READ_AT_DEBUG
from weirline.dbt.speedups import hints
from weirline.dbt.speedups.patching import around, swap

_OF_EACH_NODE = {"LogStartLine", "LogModelResult", "LogTestResult"}

_build = BaseEvent.__init__


def install() -> None:
    swap(BaseEvent, "__init__", _keep_arguments)
    swap(BaseEvent, "__getattr__", _build_now)
    around(EventManager, "fire_event", _fire)


def _keep_arguments(event: Any, *arguments: Any, **named: Any) -> None:
    vars(event)["given"] = arguments, named


def _build_now(event: Any, name: str) -> Any:
    if "given" in vars(event):
        arguments, named = vars(event).pop("given")
        _build(event, *arguments, **named)
    message = vars(event)["pb_msg"]
    return message if name == "pb_msg" else getattr(message, name)


def _fire(
    fire: Callable[..., None],
    manager: Any,
    e: Any,
    level: Any = None,
    node: Any = None,
    force_warn_or_error_handling: bool = False,
) -> None:
    name, tag = type(e).__name__, level or e.level_tag()
    is_plain = not force_warn_or_error_handling and not hints.get("debug")
    # Where nothing is hinted, as in a preview, the events go to callbacks.
    if is_plain and tag == EventLevel.DEBUG:
        if hints and name in READ_AT_DEBUG:
            _write(manager, name, "debug", vars(e)["given"][1])
    elif is_plain and tag == EventLevel.INFO and hints and name in _OF_EACH_NODE:
        data = vars(e)["given"][1]
        _write(manager, name, "info", data, e.message())
    else:
        fire(manager, e, level, node, force_warn_or_error_handling)


def _write(manager: Any, name: str, level: str, data: dict[str, Any], text: str = "") -> None:
    info = {"name": name, "level": level, "msg": text, "thread": threading.current_thread().name}
    info |= {"ts": datetime.now(UTC).isoformat(), "invocation_id": get_invocation_id()}
    line = json.dumps({"info": info, "data": data}, default=str, skipkeys=True)
    for logger in manager.loggers:
        (handler,) = logger._python_logger.handlers
        with handler.lock:
            handler.stream.write(f"{logger.scrubber(line)}\n")
            handler.stream.flush()
