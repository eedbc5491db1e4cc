"""What one value reads, and the name that Redshift gives it."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from weirline.lineage import traces
from weirline.lineage.layouts import Item
from weirline.lineage.sql import parsing
from weirline.lineage.sql.scope import Scope
from weirline.lineage.traces import NOTHING, Role, Trace

# The first argument of these is a word such as `day`, which looks like a column.
_TAKE_A_UNIT = {"dateadd", "date_add", "datediff", "date_diff", "date_part", "pgdate_part"}
_NOT_COLUMNS = {
    *("sysdate", "user", "current_user", "current_user_id", "current_aws_account", "default")
}
_AGGREGATES = {"count", "sum", "avg", "min", "max", "median", "any_value", "bool_and", "bool_or"}


def trace(node: exp.Expression | None, scope: Scope) -> Trace:
    """It keeps its own stack, since a sum of a thousand terms is a tree of that depth."""
    found, waiting = [], [node] if node else []
    while waiting:
        each = waiting.pop()
        if (whole := _special(each, scope)) is not None:
            found.append(whole)
        else:
            waiting += _operands(each)
    return traces.merged(found)


def all_as(role: Role, nodes: Sequence[exp.Expression | None], scope: Scope) -> Trace:
    return traces.merged(trace(node, scope) for node in nodes).used_as(role)


def starred(node: exp.Expression, scope: Scope) -> Sequence[Item] | None:
    """The columns of `*` or of `t.*`. None if the node is neither."""
    if isinstance(node, exp.Star):
        return scope.items
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        qualifier = parsing.path(node)[:-1]
        if source := scope.source(qualifier):
            return source.items
        raise parsing.Unreadable(f"it selects {'.'.join(qualifier)}.*, and reads no such table")
    return None


def output_name(node: exp.Expression) -> str:
    if isinstance(node, exp.Alias):
        return parsing.alias(node)
    wrappers = exp.Cast | exp.Paren | exp.Window | exp.WithinGroup | exp.IgnoreNulls | exp.Bracket
    while isinstance(node, wrappers):
        node = node.this
    if isinstance(node, exp.Column | exp.Anonymous | exp.Dot):
        return parsing.name(node)
    if isinstance(node, exp.Subquery) and node.selects:
        return output_name(node.selects[0])
    if isinstance(node, exp.GroupConcat):
        return "listagg"
    return str(node.key) if isinstance(node, exp.Func) else "?column?"


def aggregates(node: exp.Expression) -> bool:
    """Whether it sums up the rows of its own select, as a window or a subquery does not."""
    return any(map(_is_aggregate, _outermost(node)))


def bare_names(node: exp.Expression) -> set[str]:
    """Those with no table's name, outside any aggregate, window or subquery."""
    columns = (each for each in _outermost(node) if isinstance(each, exp.Column))
    return {parsing.name(each) for each in columns if not each.table}


def _outermost(node: exp.Expression) -> Iterator[exp.Expression]:
    yield from node.walk(prune=lambda e: isinstance(e, exp.Query | exp.Window) or _is_aggregate(e))


def _is_aggregate(node: exp.Expression) -> bool:
    is_call = isinstance(node, exp.Anonymous)
    return isinstance(node, exp.AggFunc) or (is_call and parsing.name(node) in _AGGREGATES)


def _special(node: exp.Expression, scope: Scope) -> Trace | None:
    """None for a node that reads just what its operands read."""
    if (items := starred(node, scope)) is not None:
        # `count(*)` reads no value. It depends on the rows alone, as every column does.
        is_counted = isinstance(node, exp.Star) and parsing.name(node.parent) == "count"
        return NOTHING if is_counted else traces.merged(item.trace for item in items)
    if isinstance(node, exp.Column):
        is_keyword = not node.table and not node.this.args.get("quoted")
        if is_keyword and parsing.name(node) in _NOT_COLUMNS:
            return NOTHING
        return scope.column(parsing.path(node))
    if isinstance(node, exp.Exists):
        return scope.resolve(node.this, scope).rows
    if isinstance(node, exp.Query):
        result = scope.resolve(node, scope)
        return result.values | result.rows
    if isinstance(node, exp.Window):
        return _window(node, scope)
    if isinstance(node, exp.Order) and node.this:  # It is `listagg(a) within group (order by b)`.
        return trace(node.this, scope) | all_as("orders", node.expressions, scope)
    return None


def _window(node: exp.Expression, scope: Scope) -> Trace:
    value, parts = trace(node.this, scope), [node]
    while (base := parts[-1].args.get("alias")) and len(parts) <= len(scope.windows):
        parts.append(scope.windows.get(parsing.name(base), node))
    keys = traces.merged(trace(k, scope) for p in parts for k in p.args.get("partition_by") or ())
    order = traces.merged(trace(p.args.get(a), scope) for p in parts for a in ("order", "spec"))
    # A rank has no argument, so it is made from its keys.
    if value == NOTHING:
        return keys | order
    return value | keys.used_as("groups") | order.used_as("orders")


def _operands(node: exp.Expression) -> Iterator[exp.Expression]:
    if isinstance(node, exp.Anonymous) and parsing.name(node) in _TAKE_A_UNIT:
        for position, argument in enumerate(node.expressions):
            if position or not isinstance(argument, exp.Column) or argument.table:
                yield argument
    else:
        yield from node.iter_expressions()
