"""dbt builds Jinja's whole context for each node, and for each macro that its adapter calls.

These patches make the same context with less work.
"""

from collections.abc import Callable, MutableMapping
from copy import copy
from functools import partial
from typing import Any

from dbt import flags
from dbt.context import exceptions_jinja, macros, providers
from dbt_common.exceptions import DbtRuntimeError

from weirline.dbt.speedups.patching import swap


def install() -> None:
    swap(providers, "args_to_dict", _once_for_these_flags(providers.args_to_dict))
    swap(flags, "get_flag_obj", _once_for_these_flags(flags.get_flag_obj))
    swap(providers, "wrapped_exports", _exceptions)
    # `isinstance` is slow with the typing module's alias, and slower with a protocol.
    swap(macros, "MutableMapping", MutableMapping)
    swap(providers, "IsFQNResource", _HasFqn())


def _once_for_these_flags(make: Callable[..., Any]) -> Callable[..., Any]:
    """Each context gets a copy, since Jinja may change it."""
    last: list[tuple[list[dict[str, Any]], Any]] = []

    def made(*given: Any) -> Any:
        inputs = [vars(each) for each in (flags.get_flags(), *given)]
        if not last or last[0][0] != inputs:
            last[:] = [([dict(each) for each in inputs], make(*given))]
        return copy(last[0][1])

    return made


def _exceptions(node: Any) -> dict[str, Callable[..., Any]]:
    functions = exceptions_jinja.CONTEXT_EXPORTS
    return {name: partial(_naming, node, function) for name, function in functions.items()}


def _naming(node: Any, function: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
    try:
        return function(*given, **named)
    except DbtRuntimeError as error:
        error.add_node(node)
        raise


class _HasFqn:
    """What dbt's protocol IsFQNResource asks of an object."""

    def __instancecheck__(self, node: object) -> bool:
        return all(hasattr(node, name) for name in ("fqn", "resource_type", "package_name"))
