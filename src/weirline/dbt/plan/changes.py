"""Whether `only_changed` may leave a node as it is. Any doubt builds it.

A build is a function of what the node renders to, and of the tables that it reads. A `Memo` holds
both for the last good build, with what came of them. Each reason here follows "because".
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from weirline.dbt.plan import jinja_calls
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import END, START, Project, Resource

NAMED = 3  # inputs in a reason


class Unsure(Exception):
    """The message says why a node has to be built."""


@dataclass(frozen=True)
class Memo:
    recipe: str  # see `fingerprints.rendering`
    # What its SQL names. These are kept so that the same SQL need not be analysed again.
    tables: list[tuple[str, ...]]
    steps: list[str]
    inputs: dict[str, str]  # what each table held as the build read it
    own: str | None  # what its own table held afterwards
    seconds: float
    # False if the build started from its own table, as an incremental one does, and changed it.
    # The same inputs may then change it again.
    settled: bool = True
    announced: bool = False  # whether the task that built it has emitted its asset
    built_at: float = 0.0
    access: str | None = None  # its table's grants and comments; None in a memo of 0.2.0
    aliases: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OwnTable:
    contents: str | None = None  # None if there is no table, as for a test
    access: str = ""
    rows: int | None = None


def why_rendering_differs(last: Memo | None, recipe: str, full_refresh: bool) -> str | None:
    if full_refresh:
        return "a full refresh was asked for"
    if last is None:
        return "no earlier build of it is on record"
    if last.access is None:
        return "an earlier version of weirline recorded its last build"
    if last.recipe != recipe:
        return "its SQL, hooks or settings have changed"
    return None


def why_inputs_differ(last: Memo, inputs: Mapping[str, str]) -> str | None:
    names = sorted(inputs.keys() | last.inputs.keys())
    if changed := [name for name in names if inputs.get(name) != last.inputs.get(name)]:
        more = f" and {len(changed) - NAMED} more" if len(changed) > NAMED else ""
        return f"it reads {', '.join(changed[:NAMED])}{more}, which changed"
    return None if last.settled else "it depends on its own table, which its last build changed"


def why_own_table_differs(last: Memo, own: OwnTable) -> str | None:
    if last.own and not own.contents:
        return "its table is gone"
    if own.contents != last.own:
        return "its table has been changed since its last build"
    if own.access != last.access:
        return "its grants or comments have been changed since its last build"
    return None


def foreseen_code(project: Project, node: Resource, wrapped: Collection[str]) -> set[str]:
    """The macros that a node's hooks and strategy call. Raise if its build cannot be foreseen."""
    if node.kind == "unit_test":
        raise Unsure("a unit test always is")
    if project.replaced_macro:
        raise Unsure(f"the project replaces dbt's macro {project.replaced_macro}")
    if node.materialized not in wrapped:
        raise Unsure(f"what the materialization {node.materialized} does cannot be foreseen")
    if node.has_sql_header:
        raise Unsure("it has a sql_header")
    if node.is_latest_version:
        raise Unsure("dbt may keep a view on its latest version")
    if any(name.lower().startswith("role:") for name in node.grantees or ()):
        raise Unsure("it grants to a role, and the catalog does not show such grants")

    code: set[str] = set()
    for hook in (*node.pre_hooks, *node.post_hooks):
        if (called := jinja_calls.steady_code(hook.sql, project.macros)) is None:
            raise Unsure("the Jinja of a hook of its may do something else each time")
        code |= called
    if node.has_own_strategy:
        call = f"{{{{ get_incremental_{node.strategy}_sql() }}}}"
        called = jinja_calls.steady_code(call, project.macros, jinja_calls.STEADY_IN_STRATEGY)
        if called is None or node.kind == "snapshot" or node.batching:
            raise Unsure(f"the strategy {node.strategy} may build other rows each time")
        code |= called
    return code


def of_project_hooks(project: Project, values: Mapping[str, Mapping[str, object]]) -> str:
    """A digest of what decides the grants and comments that start and end hooks leave on a table.

    That is their code, and what one that grants or comments gets from `var` and `env_var`. `values`
    has what each of those two functions gives.
    """
    found: list[object] = []
    for hook in sorted((*project.hooks(START), *project.hooks(END)), key=lambda hook: hook.id):
        found.append(hook.definition)
        if not re.search(r"(?i)\b(grant|comment)\s", code := project.with_macros(hook.code)):
            continue
        if re.search(r"\b(graph|results)\b", code):  # It may go by any node's YAML.
            found.append(project.files)
        for function in ("var", "env_var"):
            got = {name: values[function].get(name) for name in names_asked(function, code, values)}
            found.append(sorted(got.items()))
            code += " ".join(map(str, got.values()))  # A var may call `env_var`.
    return digest(found)


def names_asked(function: str, code: str, values: Mapping[str, Mapping[str, object]]) -> set[str]:
    """The names that code gives to a function. One that it computes could be any."""
    names = re.findall(rf"""\b{function}\(\s*(?:['"]([^'"]+)['"]\s*[,)])?""", code)
    return set(names if all(names) else values[function])


def is_watched(node: Resource) -> bool:
    """Whether some of its statements are known, and can be judged, only as they are sent."""
    hooks = (*node.pre_hooks, *node.post_hooks)
    return node.has_own_strategy or any(hook.has_jinja for hook in hooks)
