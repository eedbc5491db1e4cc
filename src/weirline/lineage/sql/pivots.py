"""PIVOT and UNPIVOT, with the names that Redshift gives their columns."""

from sqlglot import exp

from weirline.lineage import layouts, traces
from weirline.lineage.layouts import Field, Layout
from weirline.lineage.sql import expressions, parsing
from weirline.lineage.sql.scope import Scope
from weirline.lineage.traces import NOTHING


def apply(node: exp.Expression, source: Layout, qualifier: str, outer: Scope) -> Layout:
    scope = outer.inner()
    scope.items, scope.sources = list(source.items), {(qualifier,): source}
    if len(node.fields) != 1 or not isinstance(node.fields[0], exp.In):
        raise parsing.Unreadable("it has a PIVOT or an UNPIVOT of a form that is not followed")
    return (_unpivot if node.args.get("unpivot") else _pivot)(node, source, scope)


def _pivot(node: exp.Expression, source: Layout, scope: Scope) -> Layout:
    """The columns that it does not name are what it groups by."""
    (listed,) = node.fields
    named = (c for part in (*node.expressions, listed.this) for c in part.find_all(exp.Column))
    kept = Layout(tuple(layouts.without(source.items, {_column(each, scope) for each in named})))
    key = expressions.all_as("filters", [listed.this], scope)
    made = [
        Field(
            "_".join(filter(None, [_label(value), parsing.alias(aggregate)])),
            expressions.trace(aggregate, scope) | key,
        )
        for value in listed.expressions
        for aggregate in node.expressions
    ]
    return Layout((*kept.items, *made), source.rows | kept.values.used_as("groups"))


def _unpivot(node: exp.Expression, source: Layout, scope: Scope) -> Layout:
    (listed,) = node.fields
    turned = [each.unalias() for each in listed.expressions]
    value = traces.merged(expressions.trace(each, scope) for each in turned)
    kept = layouts.without(source.items, {parsing.name(each) for each in turned})
    made = [Field(parsing.name(each), value) for each in node.expressions]
    nulls = NOTHING if node.args.get("include_nulls") else value.used_as("filters")
    return Layout((*kept, Field(parsing.name(listed.this), NOTHING), *made), source.rows | nulls)


def _column(node: exp.Expression, scope: Scope) -> str:
    """Its name, with neither its table's before it nor a path into a SUPER value after it."""
    first, *rest = parsing.path(node)
    return rest[0] if rest and scope.source([first]) else first


def _label(value: exp.Expression) -> str:
    if isinstance(value, exp.Literal):
        return parsing.name(value)
    return parsing.alias(value) or str(value.sql()).lower()
