"""With `test_first`, dbt builds *candidates*, which readers cannot see, and tests those.

dbt keeps the live names, so Jinja, hooks and results are as in any run. Only the SQL that it sends
is redirected. A node whose build starts from its own table finds a *twin* of that table there.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.project import Project, Resource, words
from weirline.graphs import reach
from weirline.warehouse.sharing import CANDIDATES
from weirline.warehouse.sql import first_word, identifier

LONGEST_NAME = 100  # bytes. Redshift takes 127, and dbt and weirline both add to a name.
# The overlay stands in for these macros of dbt's, so a project cannot.
OUR_MACROS = (
    *("statement", "get_columns_in_relation", "get_show_grant_sql"),
    *("rename_relation", "drop_relation", "truncate_relation", "alter_column_type"),
    *("get_empty_subquery_sql", "load_csv_rows"),
)
# A string or a comment.
TEXT = r"""'(?:[^'\\]|\\.)*'|--[^\n]*|/\*.*?\*/|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$"""
_WRITES = (
    r"(?P<makes>create\s+(?:or\s+replace\s+)?(?:table|view)(?:\s+if\s+not\s+exists)?)"
    r"|(?:alter|drop)\s+(?:table|view)(?:\s+if\s+exists)?"
    r"|into|update|copy|delete(?:\s+from)?|truncate(?:\s+table)?"
)
# Its groups find a view that is made, or a table that is given a new name, outside the candidates.
OUTSIDE = (
    rf'(?is){TEXT}|"[^"]*"|'
    rf'(?P<view>\bcreate\s+(?:or\s+replace\s+)?(?:materialized\s+)?view\s+(?!\s|"{CANDIDATES}))'
    rf'|\balter\s+table\s+(?!\s|"{CANDIDATES})[^\s;]+\s+rename\s+to\s+"?(?P<new_name>[\w$]+)"?'
)
_CHANGES_ROWS = {"delete", "truncate", "update", "merge", "alter"}


class Name(NamedTuple):
    """Of a table or a view, in lower case."""

    schema: str
    name: str

    @classmethod
    def of(cls, node: Resource) -> "Name":
        assert node.relation
        return cls(node.relation.schema.lower(), node.relation.name.lower())

    def __str__(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    @property
    def title(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def candidate(self) -> "Name":
        is_plain = re.fullmatch(r"[a-z0-9_]{1,40}", self.schema)
        return Name(CANDIDATES + (self.schema if is_plain else digest(self.schema)[:16]), self.name)

    def plus(self, suffix: str) -> "Name":
        return Name(self.schema, self.name + suffix)


def pattern(database: str, schemas: Iterable[str], in_text_too: bool = False) -> str:
    """It finds each name in those schemas. Text and comments match too, with no `schema`."""
    listed = "|".join(map(re.escape, sorted(set(schemas))))
    name = (
        rf"(?P<writes>\b(?:{_WRITES})\s+)?(?<![\w.\"$])"
        rf'(?:"?{re.escape(database)}"?\s*\.\s*)?"?(?P<schema>{listed})"?\s*\.\s*'
        r'(?:"(?P<quoted>[^"]+)"|(?P<bare>[\w$]+))'
    )
    return f"(?is){name}" if in_text_too else f'(?is){TEXT}|{name}|"[^"]*"'


def redirected(sql: str, database: str, names: Collection[Name]) -> str:
    """A query as the overlay sends it, once the candidates of these names are built."""

    def moved(found: re.Match[str]) -> str:
        return str(name.candidate) if (name := _name(found)) in names else found[0]

    return re.sub(pattern(database, (name.schema for name in names)), moved, sql)


def named(sql: str, database: str, schemas: Iterable[str]) -> set[Name]:
    """The relations in those schemas that a query names."""
    return {
        _name(found) for found in re.finditer(pattern(database, schemas), sql) if found["schema"]
    }


def _name(found: re.Match[str]) -> Name:
    return Name((found["schema"] or "").lower(), (found["quoted"] or found["bare"] or "").lower())


def as_live(sql: str, schemas: Iterable[str]) -> str:
    """A definition that names candidates, with the names of these live schemas in their place."""
    for schema in schemas:
        hidden = Name(schema, "").candidate.schema
        bare = schema if hidden.endswith(schema) else identifier(schema)
        sql = sql.replace(f"{identifier(hidden)}.", f"{identifier(schema)}.")
        sql = sql.replace(f"{hidden}.", f"{bare}.")
    return sql


def needs_a_twin(project: Project, node: Resource, wrapped: Collection[str]) -> bool:
    """dbt's own `table` and `view` make their relations anew, and leave the old ones alone."""
    if node.materialized not in {"table", "view"}.intersection(wrapped):
        return True
    hooks = project.with_macros(" ".join(hook.sql for hook in node.pre_hooks))
    said = words(hooks.lower())
    return {"insert", "this"} <= said or not _CHANGES_ROWS.isdisjoint(said)


def views_between(project: Project, nodes: Collection[str]) -> set[str]:
    """The views through which one of the nodes reads another, and their tests.

    A live one would show the old rows.
    """
    views = {id for id in project.inputs(nodes) if project[id].materialized == "view"}
    built = {id for id in nodes if project[id].is_built}
    views = {id for id in views.difference(nodes) if built & project.inputs([id])}
    tests = (child for id in views for child in project.children[id] if project[child].is_test)
    return views.union(id for id in tests if project[id].kind == "test")


def refusals(project: Project, nodes: Iterable[str], database: str) -> Iterator[str]:
    """Why each of these nodes cannot be tested first, if it cannot."""
    for node in (project[id] for id in sorted(nodes)):
        if why := _why_refused(node, database):
            yield f"{node.name} {why}"


def refusal(task: str, reasons: Collection[str]) -> str:
    listed = "".join(f"\n  {reason}." for reason in reasons)
    return f"{task} cannot use test_first:{listed}\nExclude those, and build them in another task."


def _why_refused(node: Resource, database: str) -> str | None:
    if node.sends_directly:
        return "calls adapter.execute or adapter.add_query, where run_query would do"
    if node.has_view_beside:
        return "makes a second view, which readers could see before the tests"
    if not (node.is_built and node.relation):
        return None
    if node.materialized == "materialized_view":
        return "is a materialized view, which can only be refreshed in place"
    if node.relation.database.lower() != database.lower():
        return "is in another database, and a transaction can write only one"
    if len(node.relation.name.encode()) > LONGEST_NAME:
        return f"has a name of over {LONGEST_NAME} bytes"
    if any(first_word(hook.sql) == "call" for hook in (*node.pre_hooks, *node.post_hooks)):
        return "calls a procedure, which would find the live tables"
    return None


def held_back(
    project: Project,
    built: Collection[str],
    unpassed: Iterable[str],
    tied: Mapping[str, Collection[str]],
) -> dict[str, str]:
    """The nodes among `built` that may not be published, each with the node that is the cause.

    `unpassed` come in the order of blame. `tied` has the nodes that must stay behind with each:
    those whose rows its live view shows, and those whose SQL has named its candidate. For a test,
    it has those whose candidates the test has read.
    """

    def with_it(id: str) -> Iterator[str]:
        node = project[id]
        if node.kind == "test":
            yield from project.named_parents(id).intersection(built)
            yield from tied.get(id, ())
        elif node.kind != "unit_test":
            yield from (child for child in project.children[id] if not project[child].is_test)
            yield from tied.get(id, ())
            if node.is_late_binding and id in built:  # Its candidate needs theirs to be queried.
                yield from project.inputs([id]).intersection(built)

    def not_yet_held(id: str) -> Iterator[str]:
        return (each for each in with_it(id) if each not in causes)

    causes: dict[str, str] = {}
    for cause in (id for id in unpassed if id not in causes):
        causes.update(dict.fromkeys(reach([cause], not_yet_held), cause))
    return {id: cause for id, cause in causes.items() if id in built}
