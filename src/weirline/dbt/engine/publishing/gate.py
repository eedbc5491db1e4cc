"""A job with `test_first`: no node that builds has passed until it is published."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from weirline.dbt.engine import receipts, report
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.publishing import catalog, twins
from weirline.dbt.engine.publishing.publisher import Candidate, Publisher
from weirline.dbt.engine.publishing.versions import ANOTHERS, Versions, now
from weirline.dbt.engine.queries import QueryFailed, Session
from weirline.dbt.engine.saved_progress import Progress
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay.orders import Order
from weirline.dbt.plan import candidates, statements
from weirline.dbt.plan.candidates import Name
from weirline.dbt.plan.project import START, Project
from weirline.dbt.plan.retention import Retention
from weirline.dbt.results import UNCHANGED, Node
from weirline.deployment import Deployment
from weirline.errors import BadInput
from weirline.graphs import reach
from weirline.history.timing import span
from weirline.progress import several
from weirline.warehouse.sharing import CANDIDATES

UNDONE = "written by start hooks"  # the entry of a task's progress that lists such twins


def check(project: Project, nodes: Collection[str], task: str) -> None:
    database = Deployment.current().warehouse.database
    if reasons := list(candidates.refusals(project, nodes, database)):
        raise BadInput(candidates.refusal(task, reasons))


class Gate(Observer):
    def __init__(
        self,
        space: Workspace,
        project: Project,
        nodes: Collection[str],
        wrapped: Collection[str],
        session: Session,
        progress: Progress | None,
    ) -> None:
        self._space, self._project, self._session = space, project, session
        self._progress, self._database = progress, Deployment.current().warehouse.database
        built = project.in_order(id for id in nodes if project[id].is_built)
        self.names = {id: Name.of(project[id]) for id in built}
        self._twinned = {
            name
            for id, name in self.names.items()
            if candidates.needs_a_twin(project, project[id], wrapped)
        }
        self.schemas = sorted({name.schema for name in self.names.values()})
        self._in_order = list(self.names.values())
        self._twins: twins.Twins | None = None
        self._there: set[Name] = set()  # those whose candidates dbt reads
        self._written_at_start: set[str] = set()
        self._by_candidate = {name.candidate: id for id, name in self.names.items()}
        # For each node, the others whose candidates its SQL has named, with or without a `ref`.
        self._touched: dict[str, set[str]] = defaultdict(set)
        self._is_open = False

    def place(self, table: str) -> str:
        """Where dbt now finds SCHEMA.NAME."""
        name = Name(*table.split(".", 1))
        return name.candidate.title if name in self._there and not self._is_open else table

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        if self._is_open:
            return {}
        if not self._twins:
            self._prepare()
        patterns: Order = {
            "names": candidates.pattern(self._database, self.schemas),
            "in_text_too": candidates.pattern(self._database, self.schemas, in_text_too=True),
            "outside": candidates.OUTSIDE,
        }
        given: dict[str, Order] = {"candidates": patterns}
        for schema in self.schemas:
            given[f"candidates of {schema}"] = Order(candidate=Name(schema, "").candidate.schema)
        for number, (id, name) in enumerate(self.names.items()):
            is_there, schema = name in self._there, name.candidate.schema
            given[f"candidate {name.title}"] = Order(
                candidate=schema, is_there=is_there, number=number
            )
            if is_there and name not in self._live:
                given[id] = {"exists": True}
        return given | {hook.id: {"code": hook.code} for hook in self._project.hooks(START)}

    def hear(self, event: Event) -> None:
        if event.name == "weirline.candidate":
            self._there.add(self._in_order[event.data])
        elif event.name == "SQLQuery" and f"-{START}-" in (event.node or ""):
            self._sent_at_start(event.data["sql"])
        elif event.name == "SQLQuery" and event.node and CANDIDATES in event.data["sql"]:
            hidden = (Name(schema, "").candidate.schema for schema in self.schemas)
            named = candidates.named(event.data["sql"], self._database, hidden)
            ids = {self._by_candidate[name] for name in named if name in self._by_candidate}
            self._touched[event.node] |= ids - {event.node}

    def amended(self, node: Node) -> Node:
        if node.id in self.names and not node.passed and not self._is_open:
            return self._held(node, node.reason)
        if node.sql and node.status == "fail":  # So that it finds the rows that failed.
            return replace(node, sql=candidates.redirected(node.sql, self._database, self._there))
        return node

    def publish(
        self,
        ended: Mapping[str, Node],
        target: Path,
        receipt_of: Mapping[str, str],
        check_locks: Callable[[], None],
    ) -> list[Node]:
        """Return how each node that dbt has built ends. `target` is dbt's folder."""
        assert self._space.job.attempt
        passed = {id: ended[id] for id in self.names if id in ended and ended[id].passed}
        held = self._held_back(ended)
        made = {id: self._candidate(id, target, receipt_of.get(id)) for id in self.names}
        ready = [made[id] for id in passed if id not in held]
        publisher = Publisher(
            self._session, self.schemas, self._space.job.attempt.run_id, check_locks
        )
        error = ""
        try:
            if ready:
                publisher.publish(ready)
            for name in self._spoilt(held, ended):
                assert self._twins
                self._twins.set_aside(name, "has read a build that failed its tests")
            tried = (id for id in held if id in passed or (id in ended and ended[id].failed))
            publisher.hold_back([made[id] for id in tried])
        except QueryFailed as failure:
            error = report.tidy(f"It could not be published: {failure}")
        own = (node for node in self._project.resources.values() if node.is_built)
        publisher.clear_up(Retention.of(self._space.env), {Name.of(node) for node in own})
        self._is_open = True

        def end(node: Node) -> Node:
            if self.names[node.id] in publisher.published or node.status == UNCHANGED:
                return node
            if node.id not in held:
                return self._held(replace(node, status="error", message=error), None)
            why = f"It was built, and is held back, since {held[node.id]} did not pass."
            return self._held(replace(node, status="skipped", table_rows=None), why)

        ends = list(map(end, passed.values()))
        report.say(
            f"Published {len(publisher.published)} of {several(len(self.names), 'relation')}."
        )
        for node in (node for node in ends if node.readers_copy):
            said = (
                f"{self._project[node.id].name}: {node.reason or node.message} {node.readers_copy}"
            )
            report.say(said, "warn", node.id)
        return ends

    def _sent_at_start(self, sql: str) -> None:
        if CANDIDATES in sql and statements.writes(sql):
            written = (id for id, name in self.names.items() if str(name.candidate) in sql)
            self._written_at_start.update(written)
            if self._progress:
                self._progress.note({UNDONE: sorted(self._written_at_start)}, now=True)

    def _prepare(self) -> None:
        names = self._in_order
        snapshots = {name for id, name in self.names.items() if id.startswith("snapshot.")}
        try:
            twins.prepare_schemas(self._session, self.schemas)
            self._versions = Versions(self._session, names)
            self._live = catalog.kinds(self._session, self.schemas)
            self._twins = twins.Twins(self._session, names)
            self._twins.prepare(self._twinned, snapshots)
        except QueryFailed as error:
            raise QueryFailed(f"The candidates could not be prepared: {error}") from None
        self._there |= self._twins.there

    def _held_back(self, ended: Mapping[str, Node]) -> dict[str, str]:
        """With the name of the cause of each."""
        project, attempt = self._project, self._space.job.attempt
        unpassed = [node for node in ended.values() if not node.passed]
        blamed = [node.id for node in sorted(unpassed, key=lambda node: not node.failed)]
        blamed += self.names.keys() - ended.keys()
        known = (id for id in blamed if id in project.resources)
        gating = [id for id in known if not project[id].only_warns or ended[id].failed]
        held = candidates.held_back(project, self.names, gating, self._tied() if gating else {})
        # A retry must then run the start hooks again, so nothing may be built on their first run.
        undone = self._written_at_start & held.keys() if attempt and attempt.will_retry else ()
        causes = [*(id for id in blamed if f"-{START}-" in id), *(held[id] for id in undone)]
        if causes:
            held = dict.fromkeys(self.names, causes[0]) | held
        return {id: project[cause].name for id, cause in held.items()}

    def _tied(self) -> dict[str, set[str]]:
        """A live view would show the new rows under it. A candidate's rows may be in whatever
        has read it, and a twin loses what another node wrote to it.
        """
        schemas = {each.schema.lower() for each in self._project.places.values()}
        reads = catalog.read_by_views(self._session, self._database, schemas)
        ids = {name: id for id, name in self.names.items()}

        def shown_by(view: Name) -> set[str]:
            return {
                ids[name] for name in reach([view], lambda of: reads.get(of, ())) if name in ids
            }

        tied = {id: shown_by(name) for name, id in ids.items()}
        for id, others in self._touched.items():
            if id in self.names:
                for other in others:
                    tied[other].add(id)
            else:
                tied[id] = others
        return tied

    def _spoilt(self, held: Mapping[str, str], ended: Mapping[str, Node]) -> list[Name]:
        """The snapshots that have taken versions from a build which a test of its own failed."""
        tests = (id for id, node in ended.items() if node.failed and id.startswith("test."))
        read_by_each = [self._touched[test] for test in tests]

        def is_spoilt(id: str) -> bool:
            bad = {each for read in read_by_each if id not in read for each in read}
            return not self._touched[id].isdisjoint(bad | self._project.descendants(bad))

        taken = (id for id in held if id.startswith("snapshot.") and id in ended)
        return [self.names[id] for id in taken if ended[id].passed and is_spoilt(id)]

    def _candidate(self, id: str, target: Path, receipt: str | None) -> Candidate:
        assert self._twins
        node, name = self._project[id], self.names[id]
        sent = target / "run" / node.compiled_file.removeprefix("compiled/")
        may_be_a_view = not node.grows and node.materialized != "table" and node.kind == "model"
        parents = self._project.named_parents(id) & self.names.keys()
        return Candidate(
            name,
            stays=name in self._twinned,
            base=self._twins.checksums.get(name),
            parents={self.names[parent] for parent in parents},
            statement=sent.read_text("utf-8") if may_be_a_view and sent.is_file() else "",
            with_it=[receipts.writing(receipt)] if receipt else [],
        )

    def _held(self, node: Node, why: str | None) -> Node:
        """With how old the readers' copy is."""
        if not self._twins:
            return node
        name = self.names[node.id]
        head = self._versions.head(name)
        if name not in self._live:
            copy = "Readers have no copy of it yet."
        elif head.run == ANOTHERS:
            copy = "Readers keep the copy that they had, which was built without test_first."
        else:
            old = span(now() - head.last)
            copy = f"Readers keep the copy of {head.last:%Y-%m-%d %H:%M} UTC, which is {old} old."
        return replace(node, reason=why, readers_copy=copy)
