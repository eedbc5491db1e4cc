"""Patches that keep the Jinja which dbt would compile and parse again."""

import hashlib
import marshal
from collections.abc import Callable
from types import CodeType
from typing import Any

import jinja2
from dbt_common.clients.jinja import MacroFuzzEnvironment

from weirline.dbt.speedups.patching import around
from weirline.warm import memory

_compiled: dict[tuple[type, bool, str], CodeType] = {}
_trees: dict[str, Any] = {}
_environments: dict[tuple[type, bool], Any] = {}


def keep_compiled() -> None:
    """The warm process keeps each compiled template for later jobs."""
    around(MacroFuzzEnvironment, "compile", _compile)


def keep_trees() -> None:
    """A parse reads each macro twice, and changes neither tree."""
    around(MacroFuzzEnvironment, "parse", _parse)


def _kind(jinja: Any) -> tuple[type, bool]:
    """dbt's environments differ only in their class, and in what an undefined name gives."""
    return type(jinja), jinja.undefined is jinja2.Undefined


def _compile(compile: Callable[..., Any], jinja: Any, source: Any, *rest: Any, **named: Any) -> Any:
    if rest or named or not isinstance(source, str):
        return compile(jinja, source, *rest, **named)
    key = (*_kind(jinja), source)
    if key not in _compiled:
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        if kept := memory.recall(name):
            _compiled[key] = marshal.loads(kept)
        else:
            _compiled[key] = compile(jinja, source)
            if "{%" in source or "{{" in source:  # anything else is a setting's value
                memory.keep(name, marshal.dumps(_compiled[key]))
    return _compiled[key]


def _parse(parse: Callable[..., Any], jinja: Any, source: str) -> Any:
    if source not in _trees:
        # A tree holds on to its environment, and dbt makes a new one for each macro.
        first = _environments.setdefault(_kind(jinja), jinja)
        _trees[source] = parse(jinja, source).set_environment(first)
    return _trees[source]
