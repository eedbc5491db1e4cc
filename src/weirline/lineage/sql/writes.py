"""What an UPDATE, a DELETE, an INSERT or a MERGE adds to the lineage of the table that it writes.

A column keeps all that it was made from before, since a statement need not reach every row.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from weirline.lineage import layouts, traces
from weirline.lineage.layouts import Field, Layout
from weirline.lineage.sql import expressions, from_clause, parsing, queries
from weirline.lineage.sql.scope import Scope, Tables
from weirline.lineage.traces import NOTHING, Trace

# A statement with any other part is refused whole, since that part may read a column.
_FOLLOWED = {
    "update": {"with_", "this", "expressions", "from_", "where"},
    "delete": {"with_", "this", "using", "where"},
    "insert": {"with_", "this", "expression"},
    "merge": {"with_", "this", "using", "on", "whens"},
}
_ODD_MERGE = "it has a MERGE of a form that is not followed"


def target(statement: exp.Expression) -> str | None:
    """The SCHEMA.TABLE that it writes. None for a statement that is not followed."""
    parts = {part for part, has in statement.args.items() if has}
    if "this" not in parts or not parts <= _FOLLOWED.get(statement.key, set()):
        return None
    table = statement.this.this if isinstance(statement.this, exp.Schema) else statement.this
    return ".".join(parsing.path(table)[-2:])


def apply(statement: exp.Expression, table: Layout, tables: Tables) -> Layout:
    """The statement must have a `target`. Raises `parsing.Unreadable` for what it cannot follow."""
    follow = {"update": _update, "delete": _delete, "insert": _insert, "merge": _merge}
    with parsing.within_the_stack():
        return follow[statement.key](statement, table, queries.scope_of(statement, tables).inner())


def _update(node: exp.Expression, table: Layout, scope: Scope) -> Layout:
    others = [node.args["from_"].this] if node.args.get("from_") else []
    return _set(table, node.expressions, _chosen_rows(node, others, scope), scope)


def _delete(node: exp.Expression, table: Layout, scope: Scope) -> Layout:
    chosen = _chosen_rows(node, node.args.get("using") or (), scope)
    return Layout(table.items, table.rows | chosen)


def _insert(node: exp.Expression, table: Layout, scope: Scope) -> Layout:
    if isinstance(node.expression, exp.Values):
        added = from_clause.enter(node.expression, (), scope)
    elif node.expression:
        added = scope.resolve(node.expression, scope)
    else:
        raise parsing.Unreadable("it has an INSERT with no query")
    return _add_rows(table, node.this.expressions, added)


def _merge(node: exp.Expression, table: Layout, scope: Scope) -> Layout:
    if not (node.args.get("using") and node.args.get("whens")):
        raise parsing.Unreadable(_ODD_MERGE)
    matched = _chosen_rows(node, [node.args["using"]], scope)
    matched |= expressions.all_as("joins", [node.args.get("on")], scope)
    whens = node.args["whens"].expressions
    # A row that one clause takes is kept from the next, so each condition bears on them all.
    matched |= expressions.all_as("filters", [when.args.get("condition") for when in whens], scope)
    for action in (when.args["then"] for when in whens):
        if isinstance(action, exp.Update):
            table = _set(table, action.expressions, matched, scope)
        elif isinstance(action, exp.Insert):
            table = _unmatched(action, node.args["using"], table, matched, scope)
        elif parsing.name(action) == "delete":
            table = Layout(table.items, table.rows | matched)
        else:
            raise parsing.Unreadable(_ODD_MERGE)
    return table


def _unmatched(
    insert: exp.Expression, using: exp.Expression, table: Layout, matched: Trace, scope: Scope
) -> Layout:
    """The INSERT of a MERGE. It has no row of the target, so its names are the source's."""
    columns, row = getattr(insert.this, "expressions", []), insert.expression
    # sqlglot takes a VALUES with no list of columns before it for such a list.
    if not row and len(columns) == 1 and parsing.name(columns[0]) == "values":
        columns, row = [], columns[0]
    if not isinstance(row, exp.Tuple | exp.Anonymous):
        raise parsing.Unreadable(_ODD_MERGE)
    source = (scope.outer or scope).inner()
    source.items = list(from_clause.enter(using, (), source).items)
    values = (Field("", expressions.trace(each, source)) for each in row.expressions)
    return _add_rows(table, columns, Layout(tuple(values), matched))


def _chosen_rows(node: exp.Expression, others: Iterable[exp.Expression], scope: Scope) -> Trace:
    """What decides which rows it writes. The scope gains the target and the other tables."""
    joined = from_clause.enter(node.this, [exp.Join(this=each.copy()) for each in others], scope)
    scope.items = list(joined.items)
    return joined.rows | expressions.all_as("filters", [node.args.get("where")], scope)


def _set(table: Layout, pairs: Sequence[exp.Expression], chosen: Trace, scope: Scope) -> Layout:
    """What chooses the rows of an update bears on the columns that it sets, and on no other."""
    for pair in pairs:
        if not (isinstance(pair, exp.EQ) and isinstance(pair.this, exp.Column)):
            raise parsing.Unreadable("it has a SET of a form that is not followed")
        value = expressions.trace(pair.expression, scope)
        table = _written(table, parsing.name(pair.this), value | chosen)
    return table


def _add_rows(table: Layout, columns: Sequence[exp.Expression], added: Layout) -> Layout:
    """The new rows' values go by position to the listed columns, or else to the table's first."""
    reason = "an insert pairs columns by position, and not every position is known"
    table = Layout(table.items, table.rows | added.rows)
    for position, column in enumerate(columns):
        table = _written(table, parsing.name(column), layouts.at(added.items, position, reason))
    if columns:
        return table
    left_out = [Field("", NOTHING)] * (len(table.items) - len(added.items))
    paired = layouts.stacked(table.items, [*added.items, *left_out], reason)
    return Layout(paired, table.rows)


def _written(table: Layout, name: str, value: Trace) -> Layout:
    if name in table.names:
        items = (
            layouts.adding(item, value) if isinstance(item, Field) and item.name == name else item
            for item in table.items
        )
        return replace(table, items=tuple(items))
    if not (before := layouts.rests(table.items, name)):
        raise parsing.Unreadable(f"it writes {name}, which the query does not give")
    named = Field(name, traces.merged([*before, value]), is_placed=False)
    return replace(table, items=(*layouts.without(table.items, [name]), named))
