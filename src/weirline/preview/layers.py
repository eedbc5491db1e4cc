"""Where dbt's statements go. dbt names live tables, and none of those may be written."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from weirline.errors import WeirlineError
from weirline.preview.driver import Answer, Send, TooLong
from weirline.preview.live import Live
from weirline.preview.schemas import Place, Scratch
from weirline.preview.sql_text import Name, Table
from weirline.preview.statement import Kind, Statement
from weirline.preview.table_diff import Query

CurrentNode = Callable[[], str]  # the id of the node that this thread works on, or ""

_REFUSALS = ("permission denied", "must be owner", "not authorized")
_NOT_RUN = "a preview cannot run one of its statements, such as a CALL or a COPY"
_REFUSED = "the preview's user lacks a privilege that it needs, and a run may have it"
_TOO_LONG = "one of its statements is longer than the 100 KB that the Data API takes"
_SEVERAL_TABLES = "it asks the catalog about several tables at once, and one of them is built anew"
DBTS_OWN = ("__dbt_tmp", "__dbt_backup")  # how the names of its working tables end
_SEARCH_PATH = "it sets search_path, which would lead a preview to the live tables"


class ReadOnly:
    """For rendering. Queries are answered from the live tables, and nothing else is sent."""

    def __init__(self, current_node: CurrentNode) -> None:
        self._current_node = current_node
        self.sent: dict[str, list[str]] = defaultdict(list)  # by node
        self.held_back: set[str] = set()  # the nodes with a statement that was not sent
        self._answers: dict[str, Answer] = {}

    def carry_out(self, statement: Statement, send: Send) -> Answer:
        sql = statement.rewritten()
        self.sent[self._current_node()].append(sql)
        if statement.kind is not Kind.QUERY:
            self.held_back.add(self._current_node())
            return Answer()
        # Both versions get one answer, so that a load between them is no change.
        return self._answers.get(sql) or self._answers.setdefault(sql, send(sql))


class Layer:
    """What one build has written, over the live tables. It is the warehouse as that build sees it.

    A table that the build makes goes to a scratch schema under its own name. A live table that it
    changes is first copied there. One that it drops or renames is only noted as gone.
    """

    def __init__(
        self, purpose: str, live: Live, scratch: Scratch, query: Query, current_node: CurrentNode
    ) -> None:
        self._purpose, self._live, self._scratch = purpose, live, scratch
        self._query, self._current_node = query, current_node
        self._own: set[Table] = set()
        self._functions: set[Table] = set()  # those among them
        self.new_schemas: set[str] = set()  # that a run would have made by now
        self._stands_for: dict[Table, Table | None] = {}  # the live table behind a name, if any
        self._renamed_by: dict[Table, str] = {}
        self._locks: dict[Table, threading.Lock] = defaultdict(threading.Lock)
        # By node:
        self.read: dict[str, set[Table]] = defaultdict(set)
        self.written: dict[str, set[Table]] = defaultdict(set)
        self.needs: dict[str, set[tuple[str | None, Table]]] = defaultdict(set)  # privileges
        self.grants: dict[str, list[str]] = defaultdict(list)  # its hooks', which are not sent
        self.doubts: dict[str, str] = {}  # why its build was not as a run's would be
        self.unable: set[str] = set()  # those that may fail where a run would not
        self.left_undone: set[str] = set()  # those with a write to a table that it cannot read

    def __contains__(self, table: object) -> bool:
        return table in self._own or table in self._stands_for or table in self._live

    def holds(self, table: Table) -> bool:
        return table in self._own or self._origin(table) is not None

    def place(self, table: Table) -> Place:
        """Where its rows are."""
        origin = self._origin(table)
        return self._live.copy(origin) if origin else self._own_place(table)

    def carry_out(self, statement: Statement, send: Send) -> Answer:
        node = self._current_node()
        if statement.sets_search_path:
            self.doubts[node] = _SEARCH_PATH
            self.unable.add(node)
            return Answer()
        if statement.changes_access:
            self.grants[node].append(statement.rewritten())
        if schema := statement.new_schema:
            self.new_schemas.add(schema)
        if statement.kind is Kind.NO_EFFECT:
            return Answer()
        if statement.kind is Kind.UNKNOWN and statement.is_readable:
            self.doubts[node] = _NOT_RUN
            return Answer()
        try:
            return self._redirect(statement, send, node)
        except TooLong:
            self.doubts[node] = _TOO_LONG
            self.unable.add(node)
            raise
        except WeirlineError as error:
            if _is_refusal(error):
                if self._can_do_without(statement, node):
                    return Answer()
                self.doubts[node] = _REFUSED
                self.unable.add(node)
            raise type(error)(self._scratch.as_live(str(error))) from None

    def _can_do_without(self, refused: Statement, node: str) -> bool:
        """Whether the build can go on past a write that the preview's user may not make."""
        if refused.kind is not Kind.CHANGE:
            return False
        if unread := {name.table for name in refused.targets(self)} - self._own:
            self.written[node] -= unread
            self.left_undone.add(node)
            return True
        if refused.is_copy:
            self.doubts[node] = _NOT_RUN
        return refused.is_copy

    def _redirect(self, statement: Statement, send: Send, node: str) -> Answer:
        kind, targets = statement.kind, statement.targets(self)
        if kind is not Kind.CREATE and not statement.is_conditional:
            # The warehouse will say whether such a table is missing, or closed to a preview.
            targets = [name for name in targets if name.table in self]
        tables = [name.table for name in targets]
        for table in tables:
            self._meet_the_live_side(statement, table, node)
        self.written[node].update(tables)
        if kind in (Kind.DROP, Kind.RENAME) and tables and self._own.isdisjoint(tables):
            self._note(statement, tables, node)
            return Answer()
        if kind is not Kind.CREATE or statement.is_conditional:
            for table in tables:
                self._take_over(table)

        places = {name: str(self._own_place(name.table)) for name in targets}
        for name in (*statement.names(self), *statement.bare_calls(self._functions)):
            if name not in places:
                places[name] = str(self._place_to_read(name, statement, node))
            if name.table not in tables:
                self.read[node].add(name.table)
        answer = send(statement.rewritten(places, self._schemas_asked_about(statement, node)))
        if kind is Kind.CREATE:
            self._own.update(tables)
            self._functions.update(tables if statement.makes_a_function else ())
        elif kind in (Kind.DROP, Kind.RENAME):
            self._note(statement, tables, node)
        return self._with_live_names(answer)

    def _meet_the_live_side(self, statement: Statement, table: Table, node: str) -> None:
        """A run would meet tables and views that a scratch schema lacks. Raise as it would."""
        live, origin, name = self._live, self._origin(table), ".".join(table)
        if statement.kind is Kind.CREATE:
            if table[0] not in self.new_schemas and table[0] not in live.schemas:
                raise WeirlineError(f'schema "{table[0]}" does not exist')
            # A bound view goes whenever dbt replaces the table under it.
            if origin and statement.needs_a_free_name and not live.is_bound(origin):
                raise WeirlineError(f'relation "{name}" already exists')
            return
        if not self.holds(table) and not statement.is_conditional:
            raise WeirlineError(f'relation "{name}" does not exist')
        if table in live:
            self.needs[node].add((statement.privilege, table))
        if column := statement.dropped_column:
            # dbt alters a table that it has kept, to which the live views are still bound.
            views = live.bound_to(table, column) if table not in self._renamed_by else set()
        elif statement.kind is Kind.DROP and origin and not table[1].endswith(DBTS_OWN):
            views = live.bound_to(origin)
        else:
            return
        views = {view for view in views if self._origin(view) == view}
        if views and not statement.cascades:
            what = f"column {column} of {name}" if column else name
            listed = ", ".join(sorted(map(".".join, views)))
            raise WeirlineError(f"cannot drop {what}, because these depend on it: {listed}")
        self.written[node].update(views)
        self._stands_for.update(dict.fromkeys(views))

    def _place_to_read(self, name: Name, statement: Statement, node: str) -> Place:
        table = name.table
        # In a run, other sessions see the old table until the new one is committed in its place.
        is_being_replaced = not self.holds(table) and self._renamed_by.get(table, node) != node
        if is_being_replaced and table in self._live:
            return self._live.copy(table)
        origin = self._origin(table)
        if origin and statement.kind is Kind.QUERY and node.startswith(("test.", "unit_test.")):
            return self._live.place(origin)  # One scan by a test is not worth a copy.
        return self.place(table)

    def _note(self, statement: Statement, tables: list[Table], node: str) -> None:
        """That these have been dropped or renamed."""
        for table in tables:
            if statement.kind is Kind.RENAME:
                renamed = table[0], statement.new_name
                self.written[node].add(renamed)
                self._stands_for[renamed] = self._origin(table)
                self._renamed_by[table] = node
                if table in self._own:
                    self._own.add(renamed)
            self._stands_for[table] = None
            self._own.discard(table)

    def _take_over(self, table: Table) -> None:
        with self._locks[table]:
            if origin := self._origin(table):
                place, copy = self._own_place(table), self._live.copy(origin)
                model = self._live.place(origin) if self._live.has_a_like(origin) else copy
                self._query(f"create table {place} (like {model} including defaults)")
                self._query(f"insert into {place} select * from {copy}")
                self._own.add(table)

    def _schemas_asked_about(self, statement: Statement, node: str) -> dict[str, str]:
        """A query of the catalog about one table is put to the schema where that table is now."""
        if statement.kind is not Kind.QUERY or not statement.reads_the_catalog:
            return {}
        match [table for table in statement.named_in_strings if table in self]:
            case [table] if self._origin(table) is None:
                return {table[0]: self._own_place(table).schema}
            case tables if not all(map(self._origin, tables)):
                self.doubts[node] = _SEVERAL_TABLES
        return {}

    def _with_live_names(self, answer: Answer) -> Answer:
        def live(value: object) -> object:
            return self._scratch.as_live(value) if isinstance(value, str) else value

        return replace(answer, rows=[tuple(map(live, row)) for row in answer.rows])

    def _origin(self, table: Table) -> Table | None:
        """The live table that has its rows, unless this layer has them."""
        if table in self._own:
            return None
        return self._stands_for.get(table, table if table in self._live else None)

    def _own_place(self, table: Table) -> Place:
        return Place(self._scratch.schema(self._purpose, table[0]), table[1])


def _is_refusal(error: WeirlineError) -> bool:
    return any(sign in str(error).lower() for sign in _REFUSALS)
