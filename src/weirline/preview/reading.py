"""Which tables a node's rendered SQL reads and writes, whether or not dbt knows that it does."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from weirline.preview import statement
from weirline.preview.statement import Kind, Table


@dataclass
class Reading:
    reads: set[Table] = field(default_factory=set)
    writes: set[Table] = field(default_factory=set)
    # The strings of its queries that search the catalog, and do not ask about one table.
    searches: list[set[str]] = field(default_factory=list)
    is_opaque: bool = False  # It has a statement that could write anything.
    words: set[str] = field(default_factory=set)  # only if it sets search_path: all its names


def of(texts: Iterable[str], database: str, known: Container[Table]) -> Reading:
    found = Reading()
    statements = [each for text in texts for each in statement.split(text, database)]
    for each in statements:
        found.writes.update(name.table for name in each.targets(known))
        found.is_opaque |= each.kind is Kind.UNKNOWN
        if each.kind is not Kind.NO_EFFECT:
            found.reads.update(name.table for name in each.names(known))
        if each.reads_the_catalog:
            asked = [table for table in each.named_in_strings if table in known]
            found.reads.update(asked)
            if not asked:
                found.searches.append(each.strings)
    if any(each.sets_search_path for each in statements):
        found.words = {name for each in statements for name in each.bare_names}
    return found
