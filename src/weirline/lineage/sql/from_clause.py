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
    # A comma binds less tightly than JOIN, so USING does not reach the tables that are before one.
    earlier, joined = Layout(), _item(first, scope)
    # sqlglot hangs the joins that are in brackets on their first table.
    for join in (*(first.args.get("joins") or ()), *joins):
        scope.items = [*before, *earlier.items, *joined.items]
        right = enter(join.this, (), scope)
        if any(join.args.get(part) for part in ("kind", "side", "method", "on", "using")):
            joined = _join(joined, right, join)
        else:
            earlier, joined = _beside(earlier, joined), right
        scope.items = [*before, *earlier.items, *joined.items]
        condition = expressions.all_as("joins", [join.args.get("on")], scope)
        joined = Layout(joined.items, joined.rows | condition)
    scope.items = before
    return _beside(earlier, joined)


def _beside(left: Layout, right: Layout) -> Layout:
    return Layout((*left.items, *right.items), left.rows | right.rows)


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
        is_item = isinstance(inner, exp.Table | exp.Subquery | exp.Values)
        if is_item and not parsing.has_clauses(inner):  # perhaps a join in brackets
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
        # sqlglot takes the `t.list` of `t.list[0]` for a table.
        paths = (scope.column(parsing.path(each)) for each in node.find_all(exp.Table))
        value = traces.merged([expressions.trace(node, scope), *paths])
        names = [parsing.alias(node) or expressions.output_name(node)]
    elif isinstance(node, exp.Table) and (held := _array(parsing.path(node), scope)) is not None:
        value, names = held, [parsing.alias(node) or parsing.name(node)]
    else:
        return None
    found = Layout(tuple(Field(name, value) for name in (*names, *index)), value.used_as("joins"))
    scope.elements.update(names)
    if isinstance(node, exp.Unnest) and node.alias and node.alias_column_names:
        scope.sources[parsing.alias(node),] = found
    return found


def _array(path: Sequence[str], scope: Scope) -> Trace | None:
    """None if the path is a table's name."""
    if len(path) < 2:
        is_array = bool(path) and path[0] not in scope.ctes and scope.is_element(path[0])
        return scope.column(path) if is_array else None
    # An alias may be a schema's name too, so its table must be able to have the column.
    if scope.tables.has(table := ".".join(path[-2:])):
        return None
    sources = [(source, path[n]) for n in range(1, len(path)) if (source := scope.source(path[:n]))]
    is_listed = any(name in source.names for source, name in sources)
    if is_listed or layouts.fields(scope.items, path[0]) or scope.is_element(path[0]):
        return scope.column(path)
    if any(source.may_have(name) for source, name in sources):
        reason = f"{table} may be a table, or an array in a column that is not known"
        return scope.column(path) | traces.unknown(reason, [table])
    return None
