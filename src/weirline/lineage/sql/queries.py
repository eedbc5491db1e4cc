"""The columns of a query, each with what it is made from, and what decides its rows."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from weirline.lineage import layouts, traces
from weirline.lineage.layouts import Field, Item, Layout
from weirline.lineage.sql import expressions, from_clause, parsing
from weirline.lineage.sql.scope import Scope, Tables
from weirline.lineage.traces import NOTHING, Trace

# A select with any other part is refused whole, since that part may read a column.
_FOLLOWED = {
    *("with_", "expressions", "exclude", "distinct", "from_", "joins", "where", "connect"),
    *("group", "having", "qualify", "windows", "order", "limit", "offset"),
}
_UNPAIRED = "a union pairs columns by position, and not every position is known"
_GROUPINGS = exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple | exp.Paren


def resolve(query: exp.Expression, tables: Tables) -> Layout:
    """Raises `parsing.Unreadable` for what it cannot follow."""
    with parsing.within_the_stack():
        return _query(query, Scope(tables, _query))


def scope_of(statement: exp.Expression, tables: Tables) -> Scope:
    """The outermost scope of a statement, which has its CTEs."""
    return _with_ctes(statement, Scope(tables, _query))


def _query(node: exp.Expression, outer: Scope) -> Layout:
    outer = _with_ctes(node, outer)
    if isinstance(node, exp.Select):
        return _select(node, outer.inner())
    if isinstance(node, exp.SetOperation):
        found = _set_operation(node, outer)
    elif isinstance(node, exp.Subquery | exp.Paren):
        found = _query(node.this, outer)
    else:
        raise parsing.Unreadable(f"it has {node.key.upper()} where a query is expected")
    scope = outer.inner()
    scope.items = list(found.items)
    return Layout(found.items, found.rows | _ordering(node, found.items, scope))


def _with_ctes(node: exp.Expression, scope: Scope) -> Scope:
    clause = node.args.get("with_")
    if not clause:
        return scope
    ctes = dict(scope.ctes)
    scope = Scope(scope.tables, scope.resolve, ctes, scope)
    for cte in clause.expressions:
        name = parsing.alias(cte)
        if scope.tables.inlined(name):
            continue
        is_union = isinstance(cte.this.unnest(), exp.Union)
        if clause.args.get("recursive") and is_union:
            ctes[name] = _recursive(cte, scope)
        else:
            ctes[name] = layouts.renamed(_query(cte.this, scope), parsing.column_aliases(cte))
    return scope


def _recursive(cte: exp.Expression, scope: Scope) -> Layout:
    """A value may move by one column in each round, so this goes on until a round adds nothing."""
    name, columns = parsing.alias(cte), parsing.column_aliases(cte)
    union = cte.this.unnest()
    found = layouts.renamed(_query(union.this, _with_ctes(union, scope)), columns)
    for _ in range(2 * len(found.items) + 3):
        again = layouts.renamed(_query(cte.this, scope.inner({name: found})), columns)
        if again == found:
            return found
        found = again
    raise parsing.Unreadable(f"its recursive CTE {name} could not be followed to an end")


def _set_operation(node: exp.Expression, scope: Scope) -> Layout:
    # Generated SQL has unions of hundreds of selects, which are as many levels of the tree.
    steps = [node]
    while isinstance(left := steps[-1].this, exp.SetOperation) and not parsing.has_clauses(left):
        steps.append(left)
    found = _query(steps[-1].this, scope)
    for step in reversed(steps):
        if step.args.get("by_name"):
            raise parsing.Unreadable("it has a union by name")
        right = _query(step.expression, scope)
        rows = found.rows | right.rows
        if not isinstance(step, exp.Union):
            rows |= (found.values | right.values).used_as("filters")
        elif step.args.get("distinct"):
            rows |= (found.values | right.values).used_as("groups")
        is_except = isinstance(step, exp.Except)
        paired = found.items if is_except else layouts.stacked(found.items, right.items, _UNPAIRED)
        found = Layout(paired, rows)
    return found


def _select(node: exp.Expression, scope: Scope) -> Layout:
    if others := sorted(part for part, has in node.args.items() if has and part not in _FOLLOWED):
        raise parsing.Unreadable(f"its select has a part that is not followed: {others[0]}")
    part, rows = node.args.get, NOTHING
    if part("from_"):
        joined = from_clause.enter(part("from_").this, part("joins") or (), scope)
        scope.items, rows = list(joined.items), joined.rows
    if part("connect"):
        hierarchy = expressions.trace(part("connect"), scope)
        scope.aliases["level"], rows = [hierarchy], rows | hierarchy.used_as("joins")
    scope.windows = {parsing.name(each): each for each in part("windows") or ()}
    items = _select_list(node, scope)
    rows |= expressions.all_as("filters", [part("where"), part("having"), part("qualify")], scope)
    # These two come after the select list, so a name that is a column and an alias may be either.
    for clause in filter(None, [part("having"), part("qualify")]):
        for name in expressions.bare_names(clause):
            rows |= traces.merged(scope.aliases.get(name, ())).used_as("filters")
    rows |= traces.merged(_grouping(node, items, scope)).used_as("groups")
    return Layout(tuple(items), rows | _ordering(node, items, scope))


def _select_list(node: exp.Expression, scope: Scope) -> list[Item]:
    items: list[Item] = []
    for each in node.expressions:
        if (starred := expressions.starred(each, scope)) is not None:
            items += layouts.without(starred, _excluded(each, node.expressions[-1]))
            continue
        items.append(made := Field(expressions.output_name(each), expressions.trace(each, scope)))
        if isinstance(each, exp.Alias):
            scope.aliases.setdefault(made.name, []).append(made.trace)
    return layouts.without(items, {parsing.name(each) for each in node.args.get("exclude") or ()})


def _excluded(star: exp.Expression, last: exp.Expression) -> set[str]:
    """Redshift's EXCLUDE ends the whole select list, but sqlglot gives it to the last star."""
    stars = [each.this if isinstance(each, exp.Column) else each for each in (star, last)]
    if any(stars[0].args.get(part) for part in ("replace", "rename", "ilike")):
        raise parsing.Unreadable("it has a star with REPLACE or RENAME")
    lists = (each.args.get("except_") or () for each in stars if isinstance(each, exp.Star))
    return {parsing.name(name) for names in lists for name in names}


def _grouping(node: exp.Expression, items: Sequence[Item], scope: Scope) -> Iterator[Trace]:
    if distinct := node.args.get("distinct"):
        yield from (item.trace for item in items)
        yield expressions.trace(distinct, scope)
    if not (group := node.args.get("group")):
        return
    if group.args.get("all"):
        named = [(expressions.output_name(e), expressions.aggregates(e)) for e in node.expressions]
        # Columns with no alias may share a name.
        summed = {name for name, _ in named} - {name for name, is_sum in named if not is_sum}
        yield from (item.trace for item in layouts.without(items, summed))
    waiting = list(group.iter_expressions())
    while waiting:
        if isinstance(key := waiting.pop(), _GROUPINGS):
            waiting += key.iter_expressions()
        else:
            yield _key(key, items, scope)


def _ordering(node: exp.Expression, items: Sequence[Item], scope: Scope) -> Trace:
    """In ORDER BY alone, a bare name means a selected column before it means a table's."""
    found = [expressions.trace(node.args.get(part), scope) for part in ("limit", "offset")]
    for key in (each.this for each in getattr(node.args.get("order"), "expressions", ())):
        is_bare = isinstance(key, exp.Column) and not key.table
        selected = layouts.fields(items, parsing.name(key)) if is_bare else []
        found += selected or [_key(key, items, scope)]
    return traces.merged(found).used_as("orders")


def _key(node: exp.Expression, items: Sequence[Item], scope: Scope) -> Trace:
    if isinstance(node, exp.Literal) and node.is_int:
        reason = "it groups or orders by a position that is not known"
        return layouts.at(items, int(node.name) - 1, reason)
    return expressions.trace(node, scope)
