"""Whether a hook's or a strategy's Jinja always gives the same SQL. None of it is run to tell."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

import jinja2
from jinja2 import meta, nodes

# These give the same for as long as the node's settings and the presence of its table do.
STEADY = frozenset({"this", "target", "execute", "config", "return", "is_incremental"})
# A strategy may also ask about the new rows, and hand on to one of dbt's own.
STEADY_IN_STRATEGY = STEADY | {
    *("run_query", "get_quoted_csv", "get_merge_sql", "get_delete_insert_merge_sql"),
    *(f"get_incremental_{name}_sql" for name in ("append", "delete_insert", "merge", "default")),
}
_STEADY_PARTS_OF_MODEL = {"resource_type", "name", "alias", "schema", "database", "unique_id"}
_UNKNOWN = "?"  # stands for anything that is no name, and is not steady

_JINJA = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_JINJA.globals.pop("lipsum")


def steady_code(
    template: str, macros: Mapping[str, Sequence[str]], steady: Collection[str] = STEADY
) -> set[str] | None:
    """The code of the project's `macros` that a template calls, or None if it is not steady."""
    code: set[str] = set()
    waiting = [template]
    while waiting:
        for name in _names(waiting.pop()):
            if name in macros:
                waiting += set(macros[name]) - code
                code.update(macros[name])
            elif name not in steady:
                return None
    return code


@cache
def _names(template: str) -> frozenset[str]:
    """What a template takes from dbt's context, apart from the uses that are steady."""
    try:
        tree = _Simplified().visit(_JINJA.parse(template))
        tree.set_environment(_JINJA)
        names = meta.find_undeclared_variables(tree)
    except jinja2.TemplateError:  # dbt has tags and filters of its own.
        return frozenset({_UNKNOWN})
    chance = any(each.name == "random" for each in tree.find_all(nodes.Filter))
    return frozenset({_UNKNOWN} if chance else names)


class _Simplified(jinja2.visitor.NodeTransformer):
    """Replaces `load_relation(this)` and the like, which are steady though their names are not."""

    def visit_Call(self, call: nodes.Call) -> nodes.Node:
        this = nodes.Name("this", "load")
        if call.node == nodes.Name("load_relation", "load") and call.args == [this]:
            return this
        return self.generic_visit(call)

    def visit_If(self, branch: nodes.If) -> nodes.Node:
        """Jinja counts a name that is set in a branch as taken from the context, even within it."""
        parts = [nodes.Scope(part) for part in (branch.body, branch.elif_, branch.else_)]
        return self.generic_visit(nodes.Scope([nodes.ExprStmt(branch.test), *parts]))

    def visit_Getattr(self, part: nodes.Getattr) -> nodes.Node:
        if part.node == nodes.Name("model", "load") and part.attr in _STEADY_PARTS_OF_MODEL:
            return nodes.Name("this", "load")
        return self.generic_visit(part)
