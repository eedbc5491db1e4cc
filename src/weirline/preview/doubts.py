"""Where a preview cannot stand in for the run.

A preview builds what dbt's graph leads to. So it cannot speak for a node that reaches a changed
table in another way, for one whose build it had to cut short, or for anything built from those.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from weirline.dbt.plan.project import START
from weirline.graphs import reach
from weirline.preview import reading
from weirline.preview.findings import Doubt
from weirline.preview.live import Live
from weirline.preview.reading import Reading
from weirline.preview.scope import Scope
from weirline.preview.sql_text import Table
from weirline.preview.trials import Trial
from weirline.preview.versions import Version, dotted

_BY_NAME = "it reads a changed table by name, and with no `ref` a run may build either first"
_THROUGH_VIEW = "it reads a live view of a changed table, and dbt does not build that view"
_SEARCHES = "it searches the catalog, where the change adds or alters a table"
_HOOK_WRITES = "a preview does not run the on-run-start or on-run-end hook that writes"
_HOOK_OPAQUE = "a changed on-run-start or on-run-end hook has a statement that could write anything"
_OTHER_WRITES = "another model's hook writes its table"
_WRITTEN_BLIND = "a model's hook writes it, from rows that a preview cannot foresee"
_WRITER_UNBUILT = "it is written by the hook of a model that is removed or not selected"
_VERB = "it sends other SQL in `dbt run` than in `dbt build`, and that SQL has changed"
_LEFT_OUT = "it is built from a changed model that --exclude leaves out"
_SELECTION = "it reads `selected_resources`, and a preview selects less than a run"
_NOT_ALLOWED = "it writes a table that the user of a run may not write"
_DOWNSTREAM = "it is built from a model that is not known"


@dataclass(frozen=True)
class _RunHook:
    """An on-run-start or on-run-end hook, of either version."""

    sql: Reading
    is_start: bool
    is_changed: bool


class Doubts:
    """`find` fills in `of_nodes` and `of_tables`. A node keeps the first reason that is found."""

    def __init__(self, scope: Scope, trial: Trial, live: Live, database: str) -> None:
        self._scope, self._trial, self._live, self._database = scope, trial, live, database
        self._project, self._tables = scope.new.project, scope.new.tables
        self._nodes = {table: id for id, table in self._tables.items()}
        self._known = {*live, *live.views, *self._nodes}
        self._known |= {pair.table for pair in trial.pairs.values()}
        self._known |= {*scope.old.functions.values(), *scope.new.functions.values()}
        self._known |= {table for hook in self._hooks() for table in hook.sql.writes}
        self._reading = cache(self._read)
        self.changed: dict[Table, set[str]] = {}  # that may, with the nodes known to make each
        self.excused: set[str] = set()  # They lacked something that a run would have given them.
        self.of_nodes: dict[str, Doubt] = {}
        self.of_tables: dict[Table, Doubt] = {}  # that no node has

    def find(self) -> None:
        pairs, built = self._trial.pairs, self._trial.new.results.keys()
        hooks = list(self._hooks())
        self._doubt_the_builds([hook for hook in hooks if not hook.is_changed])
        changed, functions = self.changed, self._scope.new.functions
        changed |= {
            p.table: p.makers for p in pairs.values() if p.model.differs or p.model.not_known
        }
        changed |= {functions[id]: {id} for id in self._scope.affected & functions.keys()}
        unbuilt = self._scope.new.buildable(self._scope.affected) - built
        changed |= {self._tables[id]: set() for id in unbuilt & self._tables.keys()}
        changed |= {table: set() for table in self._scope.old.tables.values() - self._nodes.keys()}
        self._doubt_the_unseen_writes(unbuilt)
        for id in built & self._project.descendants(unbuilt):
            self._doubt(id, _LEFT_OUT, self._project.ancestors([id]) & unbuilt)
            self.excused.add(id)
        prepared = {
            table
            for hook in hooks
            if hook.is_start and hook.is_changed
            for table in hook.sql.writes
        }
        for id in built & self._tables.keys() if prepared else ():
            if lacked := prepared & (self._reading(id).reads | self._reading(id).writes.keys()):
                self.of_nodes.setdefault(id, Doubt(_HOOK_WRITES, sorted(map(dotted, lacked))))
                self.excused.add(id)
        # Each doubt may lead to more, so this goes round until it finds no new one.
        found_before = None
        while found_before != len(self.of_nodes) + len(self.of_tables):
            found_before = len(self.of_nodes) + len(self.of_tables)
            self._doubt_the_hooks(hooks, set(changed))
            for id in self._project.descendants(self.of_nodes):
                self._doubt(id, _DOWNSTREAM, self._first_doubted(id))
            changed |= {table: set() for table in self.of_tables}
            doubted = self.of_nodes.keys() & self._tables.keys()
            changed |= {self._tables[id]: {id} for id in doubted}
            if changed:
                self._doubt_the_readers(changed)
                self._doubt_the_written(changed)

    def tests_by_name(self) -> set[str]:
        """Those that read a table which the preview has changed, and to which no `ref` leads."""
        doubted = {*self.of_tables, *(self._tables.get(id) for id in self.of_nodes)}
        known = self.changed.keys() - doubted
        tests = (id for id in self._scope.selected - self._scope.affected if id.startswith("test."))
        return {id for id in tests if self._reading(id).reads & known} if known else set()

    def calls_a_procedure(self) -> bool:
        """Whether a run has a statement that could write anything from a table that changes."""
        ids = (id for id in self._scope.new.renderings if not self._project[id].is_test)
        return bool(self.changed) and any(self._reading(id).is_opaque for id in ids)

    def _doubt_the_builds(self, unchanged_hooks: list[_RunHook]) -> None:
        """The nodes that the preview built, but not as a run would."""
        trial = self._trial
        for key, pair in trial.pairs.items():
            if key in self._tables and pair.model.not_known and pair.new:
                self.of_nodes[key] = pair.model.not_known
        for build in (trial.new, trial.old):
            for id in build.layer.doubts.keys() & self._tables.keys():
                self._doubt(id, build.layer.doubts[id])
            for table, makers in build.side_effects().items():
                if table in self._nodes and table not in (
                    build.version.tables[id] for id in makers
                ):
                    self._doubt(self._nodes[table], _OTHER_WRITES, makers & self._tables.keys())
        for id in trial.pairs.keys() & self._tables.keys():
            needs = (each for each in trial.new.layer.needs[id] if each[1] not in self._nodes)
            if closed := {table for what, table in needs if not self._live.run_may(what, table)}:
                self.of_nodes.setdefault(id, Doubt(_NOT_ALLOWED, sorted(map(dotted, closed))))
            if "selected_resources" in self._project[id].words:
                self._doubt(id, _SELECTION)
            old, new = (each.renderings.get(id) for each in (self._scope.old, self._scope.new))
            if old and new and old.in_own_verb != new.in_own_verb:
                self._doubt(id, _VERB)
            for hook in unchanged_hooks:
                seen = trial.new.layer.read[id] if hook.is_start else set()
                if written := hook.sql.writes.keys() & (seen | {self._tables[id]}):
                    self.of_nodes.setdefault(id, Doubt(_HOOK_WRITES, sorted(map(dotted, written))))

    def _doubt_the_unseen_writes(self, unbuilt: set[str]) -> None:
        """What the hooks of removed and unselected nodes write, or wrote."""
        for version in (self._scope.old, self._scope.new):
            for id in (unbuilt | self._scope.removed) & version.tables.keys():
                for table in self._read(id, version).writes:
                    self._doubt_table(table, Doubt(_WRITER_UNBUILT, [version.project[id].name]))

    def _doubt_the_hooks(self, hooks: list[_RunHook], changed: set[Table]) -> None:
        """What a start or end hook writes, if it has changed or reads a table that has."""
        for hook in hooks:
            if hook.is_changed and hook.sql.is_opaque:
                for id in self._tables:
                    self._doubt(id, _HOOK_OPAQUE)
            for table, inputs in hook.sql.writes.items():
                if hook.is_changed or changed & (inputs | hook.sql.reads):
                    self._doubt_table(table, Doubt(_HOOK_WRITES, [dotted(table)]))

    def _doubt_the_readers(self, changed: Mapping[Table, set[str]]) -> None:
        """The nodes that reach a changed table by a way that dbt's graph does not have."""
        views = self._views_of(set(changed))
        reshaped, new_tables = self._reshaped_schemas(), self._new_tables()
        for id in self._scope.new.renderings.keys() - self.of_nodes.keys():
            node = self._project[id]
            if not (node.is_built or node.is_ephemeral):
                continue
            found = self._reading(id)
            reads = found.reads | self._scope.new.renderings[id].looked_up & new_tables
            reads |= self._trial.new.layer.read[id] | {t for t in changed if t[1] in found.words}
            reads.discard(self._tables.get(id, ("", "")))
            if raced := self._raced(id, reads, changed):
                self.of_nodes[id] = Doubt(_BY_NAME, sorted(map(dotted, raced)))
            elif reads & views:
                self.of_nodes[id] = Doubt(_THROUGH_VIEW, sorted(map(dotted, reads & views)))
            elif any(self._may_find(strings, reshaped) for strings in found.searches):
                self._doubt(id, _SEARCHES)

    def _doubt_the_written(self, changed: Mapping[Table, set[str]]) -> None:
        """The tables that nodes write besides their own."""
        views = self._views_of(set(changed))
        for id in self._tables.keys() & self._scope.new.renderings.keys():
            for table, inputs in self._reading(id).writes.items():
                if id in self.of_nodes or inputs & views or self._raced(id, inputs, changed):
                    self._doubt_table(table, Doubt(_WRITTEN_BLIND, [self._project[id].name]))

    def _raced(self, id: str, reads: set[Table], changed: Mapping[Table, set[str]]) -> set[Table]:
        """The changed tables that a node reads, and that a run may or may not have made by then."""
        raced = reads & changed.keys()
        if not raced or id not in self._scope.affected:
            return raced
        earlier = {id} | self._project.ancestors([id])

        def is_made(table: Table) -> bool:
            makers = {self._nodes[table]} if table in self._nodes else changed[table]
            return bool(makers) and makers <= earlier

        return {table for table in raced if not is_made(table)}

    def _may_find(self, strings: set[str], reshaped: set[str]) -> bool:
        """A search that names no schema in full may have a pattern for any."""
        named = strings & {schema for schema, _ in self._known} | strings & reshaped
        return bool(named & reshaped if named else reshaped)

    def _new_tables(self) -> set[Table]:
        affected = (self._tables[id] for id in self._scope.affected & self._tables.keys())
        tables = (*affected, *(pair.table for pair in self._trial.pairs.values()))
        return {table for table in tables if table not in self._live}

    def _reshaped_schemas(self) -> set[str]:
        altered = (pair.table for pair in self._trial.pairs.values() if pair.model.columns)
        return {schema for schema, _ in (*self._new_tables(), *altered)}

    def _views_of(self, changed: set[Table]) -> set[Table]:
        """The live views that are no node's, and read one of these."""
        found: set[Table] = set()
        while changed:
            bound = {view for table in changed for view in self._live.bound_readers(table)}
            changed = (bound | self._unbound_views_of(changed)) - self._nodes.keys() - found
            found |= changed
        return found

    def _unbound_views_of(self, tables: set[Table]) -> set[Table]:
        def read_by(definition: str) -> set[Table]:
            """It is a whole CREATE statement, so it writes the view, perhaps by an earlier name."""
            found = reading.of([definition], self._database, self._known)
            return found.reads.union(*found.writes.values())

        names = {name for _, name in tables}
        return {
            view
            for view, sql in self._live.unbound_views.items()
            if view not in self._nodes
            and any(name in sql.lower() for name in names)
            and read_by(sql) & (tables - {view})
        }

    def _hooks(self) -> Iterator[_RunHook]:
        old, new = self._scope.old, self._scope.new
        for version, other in ((new, old), (old, new)):
            for id in (id for id in version.renderings if id.startswith("operation.")):
                is_changed = id in self._scope.modified or id not in other.nodes
                if is_changed or version is new:
                    yield _RunHook(self._read(id, version), f"-{START}-" in id, is_changed)

    def _read(self, id: str, version: Version | None = None) -> Reading:
        version = version or self._scope.new
        texts = version.renderings[id].sql
        return reading.of(texts, self._database, self._known, version.tables.get(id))

    def _first_doubted(self, id: str) -> set[str]:
        """The ancestors at which the doubt about a node begins."""

        def behind(each: str) -> tuple[str, ...]:
            doubt = self.of_nodes.get(each)
            return () if doubt and doubt.reason != _DOWNSTREAM else self._project[each].parents

        return {each for each in reach([id], behind) & self.of_nodes.keys() if not behind(each)}

    def _doubt(self, id: str, reason: str, others: set[str] | None = None) -> None:
        names = sorted(self._project[other].name for other in others or ())
        self.of_nodes.setdefault(id, Doubt(reason, names))

    def _doubt_table(self, table: Table, doubt: Doubt) -> None:
        if table in self._nodes:
            self.of_nodes.setdefault(self._nodes[table], doubt)
        else:
            self.of_tables.setdefault(table, doubt)
