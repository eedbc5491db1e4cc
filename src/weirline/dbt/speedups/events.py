"""dbt builds two protobuf messages for each debug event, and the engine reads few of them.

This patch drops the others, and writes the few as JSON at once.
"""

import json
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from dbt_common.events.base_types import BaseEvent, EventLevel
from dbt_common.events.event_manager import EventManager

from weirline.dbt.engine.events import READ_AT_DEBUG
from weirline.dbt.speedups import hints
from weirline.dbt.speedups.patching import around, swap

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
    is_debug = (level or e.level_tag()) == EventLevel.DEBUG
    # Where nothing is hinted, as in a preview, the events go to callbacks.
    if not is_debug or force_warn_or_error_handling or hints.get("debug"):
        fire(manager, e, level, node, force_warn_or_error_handling)
    elif hints and (name := type(e).__name__) in READ_AT_DEBUG:
        info = {
            "name": name,
            "level": "debug",
            "msg": "",
            "thread": threading.current_thread().name,
        }
        info["ts"] = datetime.now(UTC).isoformat()
        line = json.dumps({"info": info, "data": vars(e)["given"][1]}, default=str, skipkeys=True)
        for logger in manager.loggers:
            (handler,) = logger._python_logger.handlers
            with handler.lock:
                handler.stream.write(f"{logger.scrubber(line)}\n")
                handler.stream.flush()
