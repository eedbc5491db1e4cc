"""Notice when Jinja reads something that is new in each invocation: the clock, an id, chance.

This watches templates run, so no macro, var or alias hides a read, and a branch that is not taken
does not count. Nor does an audit column: parsing throws a model's SQL away.
"""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import BuiltinMethodType, MethodType, SimpleNamespace
from typing import Any

from dbt.clients import jinja as dbt_jinja
from dbt.parser import base as parser
from jinja2 import Environment, filters, nodes
from jinja2.compiler import CodeGenerator
from jinja2.sandbox import SandboxedEnvironment

from weirline.dbt.speedups.patching import around, briefly, swap

_NAMES = {
    *("run_started_at", "invocation_id", "invocation_args_dict", "thread_id"),
    *("dbt_metadata_envs", "lipsum"),
}
# Of `flags`, and of a node.
_ATTRIBUTES = {
    *("PROFILES_DIR", "TARGET_PATH", "LOG_PATH", "INVOCATION_COMMAND", "INDIRECT_SELECTION"),
    "created_at",
}
_CODE = {"raw_code", "raw_sql", "checksum"}  # of a node
_CLOCKS = {"now", "utcnow", "today"}

# With no other name in it, an expression made of these can do nothing but give a value.
_PURE = (
    *(nodes.Const, nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Call, nodes.Keyword),
    *(nodes.Filter, nodes.Concat, nodes.BinExpr),
)

read: set[str] = set()
variables: set[str] = set()  # those that `env_var` was asked for
code_read: set[str] = set()  # With one of these, a parse may depend on any of a model's text.
_renders: list[bool] = []  # under way; True is the parser's call, whose text is thrown away


def install() -> None:
    """Call this before any template is compiled."""
    calls = SimpleNamespace(read=read.add, whole=_whole, so_far=read.copy, printed=_printed)
    Environment.clock = calls  # type: ignore[attr-defined]
    around(CodeGenerator, "_output_child_pre", _before_output)
    around(CodeGenerator, "_output_child_post", _after_output)
    around(CodeGenerator, "visit_Name", _name)
    around(CodeGenerator, "visit_Getattr", _part)
    around(CodeGenerator, "visit_Getitem", _part)
    swap(filters, "random", SimpleNamespace(choice=_choice))


@contextmanager
def watched() -> Iterator[None]:
    """Gather `read`, `variables` and `code_read`."""
    read.clear()
    variables.clear()
    code_read.clear()
    with (
        briefly(SandboxedEnvironment, "getattr", _look_up),
        briefly(SandboxedEnvironment, "getitem", _look_up),
        briefly(SandboxedEnvironment, "call", _call),
        briefly(parser, "get_rendered", partial(_rendering, True)),
        briefly(dbt_jinja, "render_template", partial(_rendering, False)),
    ):
        yield


def _name(visit: Callable[..., None], code: Any, node: Any, frame: Any) -> None:
    """Jinja looks up all of a template's names as it starts, so the use itself must tell."""
    watch = ""
    if node.ctx == "load" and node.name in _NAMES:
        watch = f"(environment.clock.read({node.name!r}) or "
    elif node.ctx == "load" and node.name == "model" and not hasattr(node, "gives_a_part"):
        watch = "environment.clock.whole("
    code.write(watch)
    visit(code, node, frame)
    code.write(")" if watch else "")


def _whole(value: Any) -> Any:
    """What is given a whole model may read its code. In a test, `model` is only a relation."""
    if isinstance(value, dict) and "raw_code" in value:
        code_read.add("model")
    return value


def _part(visit: Callable[..., None], code: Any, node: Any, frame: Any) -> None:
    """Mark the `a` of `a.b` or `a[b]`. `_look_up` sees which part is read."""
    node.node.gives_a_part = True
    visit(code, node, frame)


def _only_printed(node: Any, frame: Any) -> bool:
    """Whether this goes straight into its template's text, and not into a macro's or a block's."""
    parts = [node, *node.find_all(nodes.Node)]
    names = {part.name for part in parts if isinstance(part, nodes.Name)}
    pure = all(isinstance(part, (nodes.Name, *_PURE)) for part in parts)
    return frame.buffer is None and not frame.block and pure and names <= {*_NAMES, "modules"}


def _before_output(write: Callable[..., None], code: Any, node: Any, frame: Any, end: Any) -> None:
    write(code, node, frame, end)
    if _only_printed(node, frame):
        code.write("environment.clock.printed(environment.clock.so_far(), ")


def _after_output(write: Callable[..., None], code: Any, node: Any, frame: Any, end: Any) -> None:
    if _only_printed(node, frame):
        code.write(")")
    write(code, node, frame, end)


def _printed(read_before: set[str], value: Any) -> Any:
    if _renders == [True, False]:
        read.intersection_update(read_before)
    return value


def _rendering(discarded: bool, render: Callable[..., Any], *given: Any, **named: Any) -> Any:
    _renders.append(discarded)
    try:
        return render(*given, **named)
    finally:
        _renders.pop()


def _choice(items: Any) -> Any:
    read.add("random")
    return random.choice(items)


def _look_up(look_up: Callable[..., Any], jinja: Any, owner: Any, name: Any) -> Any:
    if isinstance(name, str) and (name in _NAMES or name in _ATTRIBUTES):
        read.add(name)
    if isinstance(name, str) and name in _CODE:
        code_read.add(name)
    return look_up(jinja, owner, name)


def _call(
    call: Callable[..., Any], jinja: Any, context: Any, function: Any, /, *given: Any, **named: Any
) -> Any:
    if isinstance(function, BuiltinMethodType | MethodType):
        name, owner = function.__name__, function.__self__
        if name == "env_var":
            variables.add(str(given[0] if given else named.get("var")))
        if name == "get" and given and isinstance(given[0], str) and given[0] in _CODE:
            code_read.add(given[0])
        if name != "get":  # such as model.items()
            _whole(owner)
        of_context = isinstance(owner, Mapping) and "run_started_at" in owner
        harmless = name == "get" and given and str(given[0]) not in _NAMES
        if name in _CLOCKS or (of_context and not harmless):
            read.add(name)
    return call(jinja, context, function, *given, **named)
