"""Which tables a node's rendered SQL reads and writes, whether or not dbt knows that it does."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import product

from weirline.preview import statement
from weirline.preview.sql_text import Table
from weirline.preview.statement import Kind


@dataclass
class Reading:
    reads: set[Table] = field(default_factory=set)  # those that its own table may depend on
    # The other tables that it writes, each with those that the result depends on.
    writes: dict[Table, set[Table]] = field(default_factory=dict)
    # The strings of its queries that search the catalog, and do not ask about one table.
    searches: list[set[str]] = field(default_factory=list)
    is_opaque: bool = False  # It has a statement that could write anything.
    words: set[str] = field(default_factory=set)  # only if it sets search_path: all its names


def of(
    texts: Iterable[str], database: str, known: Container[Table], own: Table | None = None
) -> Reading:
    """A hook that fills another table, such as a log, has no bearing on the node's `own`."""
    found = Reading()
    statements = [each for text in texts for each in statement.split(text, database)]
    for each in statements:
        if each.kind is Kind.NO_EFFECT:
            continue
        found.is_opaque |= each.kind is Kind.UNKNOWN
        # An earlier statement may have made a table, and passes on what that was made from.
        targets = [*each.targets(known), *each.targets(found.writes)]
        named = [*each.names(known), *each.names(found.writes)]
        # What an INSERT adds does not depend on the rows that are there.
        unread = targets if each.only_adds_rows else []
        reads = {name.table for name in named if name not in unread}
        reads = reads.union(*(found.writes.get(table, ()) for table in reads))
        written = {name.table for name in targets}
        reads |= {name.table for name in each.bare_calls(known)} - written
        if each.kind is Kind.RENAME:
            written |= {(schema, each.new_name) for schema, _ in written}
        for table in (table for table in written if table != own):
            found.writes.setdefault(table, set()).update(reads)
        if own in written or not written:
            found.reads |= reads
        if each.reads_the_catalog:
            asked = [table for table in each.named_in_strings if table in known]
            found.reads.update(asked)
            if not asked:
                found.searches.append(each.strings)
    if paths := [each for each in statements if each.sets_search_path]:
        found.words = {name for each in statements for name in each.bare_names}
        schemas = {name for each in paths for name in each.bare_names | each.strings}
        names = {name for each in statements for name in each.bare_targets}
        for table in (table for table in product(schemas, names) if table in known):
            found.writes.setdefault(table, set())
    return found
