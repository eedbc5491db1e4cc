"""Bring the tables of a FROM clause into a scope, and find what decides the joined rows."""

from collections.abc import Sequence

from sqlglot import exp

from weirline.lineage import layouts, traces
from weirline.lineage.layouts import Field, Item, Layout
from weirline.lineage.sql import expressions, parsing, pivots
from weirline.lineage.sql.scope import Scope
from weirline.lineage.traces import Trace


def enter(first: exp.Expression, joins: Sequence[exp.Expression], scope: Scope) -> Layout:
    """The result has the columns of `*`. The scope gains each table's qualifiers."""
    before = scope.items
    joined = _item(first, scope)
    # sqlglot hangs the joins that are in brackets on their first table.
    for join in (*(first.args.get("joins") or ()), *joins):
        scope.items = [*before, *joined.items]
        right = enter(join.this, (), scope)
        joined = _join(joined, right, join)
        scope.items = [*before, *joined.items]
        condition = expressions.all_as("joins", [join.args.get("on")], scope)
        joined = Layout(joined.items, joined.rows | condition)
    scope.items = before
    return joined


def _join(left: Layout, right: Layout, join: exp.Expression) -> Layout:
    rows = left.rows | right.rows
    shared = [parsing.name(each) for each in join.args.get("using") or ()]
    if join.method == "NATURAL":
        shared = [name for name in left.names if name in right.names]
        if not (left.is_whole and right.is_whole):
            reason = "a natural join compares columns that are not all known"
            rows |= (left.values | right.values).doubted(reason)
    keys: list[Item] = []
    for name in shared:
        one, other = left.column(name), right.column(name)
        keys.append(Field(name, {"RIGHT": other, "FULL": one | other}.get(join.side, one)))
        rows |= (one | other).used_as("joins")
    others = layouts.without((*left.items, *right.items), shared)
    return Layout((*keys, *others), rows)


def _item(node: exp.Expression, scope: Scope) -> Layout:
    if unnested := _unnested(node, scope):
        return unnested
    found, qualifiers = _source(node, scope)
    if alias := parsing.alias(node):
        qualifiers = [(alias,)]
    found = layouts.renamed(found, parsing.column_aliases(node))
    for pivot in node.args.get("pivots") or ():
        found = pivots.apply(pivot, found, qualifiers[0][0] if qualifiers else "", scope)
        found = layouts.renamed(found, parsing.column_aliases(pivot))
        qualifiers = [(parsing.alias(pivot),)] if pivot.alias else qualifiers
    for qualifier in qualifiers:
        scope.sources[qualifier] = found
    return found


def _source(node: exp.Expression, scope: Scope) -> tuple[Layout, list[tuple[str, ...]]]:
    """What it gives, and the names by which it is known if it has no alias."""
    if isinstance(node, exp.Subquery):
        inner = node.this
        if isinstance(inner, exp.Table | exp.Subquery | exp.Values):  # perhaps a join in brackets
            return enter(inner, (), scope), []
        # A subquery in FROM sees the outer queries, and not the tables beside it.
        return scope.resolve(inner, Scope(scope.tables, scope.resolve, scope.ctes, scope.outer)), []
    if isinstance(node, exp.Values):
        columns = zip(*(row.expressions for row in node.expressions), strict=False)
        values = (traces.merged(expressions.trace(v, scope) for v in each) for each in columns)
        return Layout(tuple(Field(f"column{n}", v) for n, v in enumerate(values, start=1))), []
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        path = parsing.path(node)[-2:]
        if len(path) == 1 and path[0] in scope.ctes:
            return scope.ctes[path[0]], [tuple(path)]
        table = scope.tables.inlined(path[0]) if len(path) == 1 else None
        return scope.tables.layout(table or ".".join(path)), [(path[-1],), tuple(path)]
    if isinstance(node, exp.Table) and parsing.name(node.this) == "generate_series":
        bounds = expressions.trace(node.this, scope)
        series = Field(parsing.alias(node) or "generate_series", bounds)
        return Layout((series,), bounds.used_as("filters")), []
    raise parsing.Unreadable("its FROM has a function, or another item that is not followed")


def _unnested(node: exp.Expression, scope: Scope) -> Layout | None:
    """Of `t.list as element at position`, `unpivot t.object as value at key` and UNNEST."""
    if isinstance(node, exp.Pivot):
        node = node.this
    index = []
    if isinstance(node, exp.AtIndex):
        node, index = node.this, [parsing.name(node.expression)]
    if isinstance(node, exp.Unnest):
        value = traces.merged(expressions.trace(each, scope) for each in node.expressions)
        offset = node.args.get("offset")
        index = [parsing.name(offset)] if isinstance(offset, exp.Identifier) else []
        names = parsing.column_aliases(node) or [parsing.alias(node)]
    elif isinstance(node, exp.Alias | exp.Column | exp.Dot | exp.Bracket):
        value, names = expressions.trace(node, scope), [expressions.output_name(node)]
    elif isinstance(node, exp.Table) and (held := _array(parsing.path(node), scope)) is not None:
        value, names = held, [parsing.alias(node) or parsing.name(node)]
    else:
        return None
    found = Layout(tuple(Field(name, value) for name in (*names, *index)), value.used_as("joins"))
    if isinstance(node, exp.Unnest) and node.alias and node.alias_column_names:
        scope.sources[parsing.alias(node),] = found
    return found


def _array(path: Sequence[str], scope: Scope) -> Trace | None:
    """None if the path is a table's name."""
    if len(path) < 2 or scope.tables.has(".".join(path[-2:])):
        return None
    is_column = scope.source(path[:1]) or layouts.fields(scope.items, path[0])
    return scope.column(path) if is_column else None
