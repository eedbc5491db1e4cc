"""Whether what dbt made of a project depends on the invocation that parsed it.

Parsing keeps a node's configuration and references, and throws its SQL away, so an audit column
does not count. The moment is followed by name, through macros, vars and `set`. What escapes that
is used again, as dbt's own partial parsing would use all of it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from dbt_common.clients.jinja import get_environment
from jinja2 import TemplateSyntaxError, nodes

MOMENT = {"invocation_id", "invocation_args_dict", "run_started_at", "thread_id"}
CLOCK = {"now", "utcnow", "today"}  # methods, in `modules.datetime`
KEPT = {"config", "ref", "source", "metric", "function"}  # parsing keeps what these are given
NAMING = {"generate_alias_name", "generate_schema_name", "generate_database_name"}
_DBTS_OWN = ("dbt", "dbt_redshift", "dbt_postgres")
# YAML under these keys is kept as written, and rendered when it is used.
_LATER = re.compile(r"\+?(pre|post)[-_]hook|on-run-(start|end)|query-comment|vars|arguments")
_WORD = re.compile(r"\w+")

Tree = nodes.Node


def matters(manifest: Any, config: Any) -> bool:
    try:
        return _matters(manifest, config)
    except TemplateSyntaxError:  # dbt has not rendered that text, or not as it stands
        return True


def _matters(manifest: Any, config: Any) -> bool:
    projects = config.load_dependencies().values()
    code = {node.raw_code for node in manifest.nodes.values()}
    settings = [each.unrendered.project_dict for each in projects]
    settings += [getattr(file, "dfy", None) for file in manifest.files.values()]
    rendered = {text for _, text in _templates(settings)}

    defined = defaultdict(list)
    for macro in manifest.macros.values():
        if macro.package_name not in _DBTS_OWN:
            for name in {macro.name, macro.name.split("__", 1)[-1]}:  # `default__x` serves `x`
                defined[name].append(macro.macro_sql)
    for name, text in _templates([config.cli_vars, *(each.vars.to_dict() for each in projects)]):
        defined[name].append(text)
    used = _used(defined, [*code, *rendered, *NAMING])

    moving = _with_callers(MOMENT | {f".{name}" for name in CLOCK}, used)
    kept = _with_callers(KEPT, used)
    words = {name.lstrip(".") for name in moving}

    def suspects(texts: Iterable[str]) -> Iterator[Tree]:
        return (_parse(text) for text in texts if not words.isdisjoint(_WORD.findall(text)))

    return (
        bool(moving & NAMING)
        or any(moving & _names(tree) for tree in suspects(rendered))
        or any(_steers(tree, moving, kept) for tree in suspects(code))
        or any(_steers(tree, moving, kept) for name in moving for tree in used.get(name, ()))
    )


def _templates(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each piece of Jinja in some YAML, with its key."""
    if isinstance(value, dict):
        for name, item in value.items():
            if not _LATER.fullmatch(str(name)):
                yield from _templates(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _templates(item, key)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        yield key, value


def _parse(text: str) -> Tree:
    tree: Tree = get_environment().parse(text)
    return tree


def _used(defined: dict[str, list[str]], texts: list[str]) -> dict[str, list[Tree]]:
    """The macros and vars that `texts` may reach."""
    used: dict[str, list[Tree]] = {}
    while texts:
        for name in _WORD.findall(texts.pop()):
            if name in defined and name not in used:
                used[name] = [_parse(text) for text in defined[name]]
                texts += defined[name]
    return used


def _with_callers(names: set[str], used: dict[str, list[Tree]]) -> set[str]:
    mentions = {name: set().union(*map(_names, trees)) for name, trees in used.items()}
    found = set(names)
    while more := {name for name in mentions.keys() - found if mentions[name] & found}:
        found |= more
    return found | {f".{name}" for name in found & used.keys() - names}  # as `package.macro`


def _parts(tree: Tree) -> Iterator[Tree]:
    """All of a tree but what is under `{% if execute %}`, which parsing passes over."""
    yield tree
    later = isinstance(tree, nodes.If) and tree.test == nodes.Name("execute", "load")
    for child in tree.iter_child_nodes(exclude=("body",) if later else None):
        yield from _parts(child)


def _names(tree: Tree) -> set[str]:
    names = set()
    for part in _parts(tree):
        match part:
            case nodes.Name(name=name) | nodes.NSRef(name=name):
                names.add(name)
            case nodes.Getattr(attr=name):
                names.add(f".{name}")
            case nodes.Call(
                node=nodes.Name(name="var") | nodes.Getattr(attr="dispatch"),
                args=[nodes.Const(value=str(name)), *_],
            ):
                names.add(name)
    return names


def _steers(tree: Tree, moving: set[str], kept: set[str]) -> bool:
    """Whether one of `moving` decides if one of `kept` is called, or with what."""
    flows: list[tuple[set[str], set[str]]] = []  # from these names, into those
    for part in _parts(tree):
        match part:
            case nodes.Call():
                given = [_names(each) for each in part.iter_child_nodes(exclude=("node",))]
                flows.append((set().union(*given), _called(part)))
            case nodes.Assign() | nodes.AssignBlock():
                flows.append((_names(part), _names(part.target)))
            case (
                nodes.If(test=cause)
                | nodes.CondExpr(test=cause)
                | nodes.For(iter=cause)
                | nodes.And(left=cause)
                | nodes.Or(left=cause)
            ):
                effects = [
                    _called(each) if isinstance(each, nodes.Call) else _names(each.target)
                    for child in part.iter_child_nodes()
                    if child is not cause
                    for each in _parts(child)
                    if isinstance(each, nodes.Call | nodes.Assign | nodes.AssignBlock)
                ]
                looped = _names(part.target) if isinstance(part, nodes.For) else set()
                flows.append((_names(cause), looped.union(*effects)))
    own = {
        part.name for part in _parts(tree) if isinstance(part, nodes.Name) and part.ctx != "load"
    }
    reached: set[str] = set()
    while more := set().union(*(into for out, into in flows if out & moving)) - reached:
        reached |= more
        moving = moving | (more & own)
    return bool((reached - own) & kept)


def _called(call: nodes.Call) -> set[str]:
    """What a call may change: `names.append(x)` changes `names`. Reading a setting changes none."""
    match call.node:
        case nodes.Getattr(node=nodes.Name(name="config"), attr="get" | "require"):
            return set()
    return _names(call.node)
