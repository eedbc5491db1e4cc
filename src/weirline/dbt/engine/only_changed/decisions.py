"""Answer each node at its turn, and keep a memo of each build that is wholly known."""

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import yaml
from botocore.exceptions import BotoCoreError, ClientError

from weirline import threads
from weirline.dbt import flags, versions
from weirline.dbt.engine import report
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.observer import Observer
from weirline.dbt.engine.only_changed import memos
from weirline.dbt.engine.only_changed.builds import Turn
from weirline.dbt.engine.only_changed.catalog import Catalog
from weirline.dbt.engine.only_changed.questions import Questions
from weirline.dbt.engine.only_changed.table_hashes import Tables
from weirline.dbt.engine.parsing import ProjectCopy, content_digest
from weirline.dbt.engine.publishing.gate import Gate
from weirline.dbt.engine.queries import Rows, Warehouse
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay.orders import Order
from weirline.dbt.plan import changes, fingerprints, statements
from weirline.dbt.plan.changes import Memo, Unsure
from weirline.dbt.plan.project import END, Project, Resource
from weirline.dbt.results import UNCHANGED, Node
from weirline.deployment import Deployment
from weirline.errors import WeirlineError
from weirline.history import keys

# A number that came through dbt's log may have had a secret's digits masked.
_DOUBTS = (Unsure, WeirlineError, OSError, ValueError)
_SAME_TABLE = "Its SQL, all that it reads and its own table are as they were after its last build."
_SAME_TEST = "It passed before, and its SQL and all that it reads are the same."


class OnlyChanged(Observer):
    def __init__(
        self,
        space: Workspace,
        copy: ProjectCopy,
        project: Project,
        warehouse: Warehouse,
        gate: Gate | None,
    ) -> None:
        self._gate = gate
        assert space.job.attempt
        assert space.bucket
        self._job, self._copy, self._project, self._warehouse = space.job, copy, project, warehouse
        # A group's task that was cleared builds in the place of the group's build task.
        attempt, build_task = space.job.attempt, space.job.group.build_task
        task = attempt.copy_of(build_task) if build_task else attempt.task
        self._place = space.bucket, keys.memos(attempt.dag_id, task)
        self._memos = memos.load(*self._place)
        self._questions = Questions(space.scratch / "pipes")
        self._code: dict[str, set[str]] = {}  # for each node that will ask, its hooks' macros
        self._turns: dict[str, Turn] = {}
        self._reasons: dict[str, str] = {}
        self._unchanged: set[str] = set()
        self._writers: set[str] = set()  # the nodes and hooks that may have written anywhere
        self._nodes_granted_on_others = False
        self._fresh: dict[str, Memo] = {}
        self._ended: dict[str, Node] = {}
        self._tables: Tables | None = None
        self._opening = threading.Lock()
        hooks = changes.of_project_hooks(project, {"var": _vars(space, copy), "env_var": space.env})
        software = project.dbt_version, versions.installed("dbt-redshift"), copy.folders[0].flags
        self._surroundings = fingerprints.digest(hooks, software, space.job.profile)

    def orders(self, nodes: Collection[str]) -> Mapping[str, Order]:
        found: dict[str, Order] = {}
        for node in (self._project[id] for id in nodes if self._project[id].has_result):
            try:
                self._code[node.id] = changes.foreseen_code(self._project, node, self._copy.wrapped)
            except Unsure as doubt:
                self._reasons[node.id] = str(doubt)
                continue
            found[node.id] = {"pipes": self._questions.pipes}
            if changes.is_watched(node):
                names = ["run_query_statement", "main"] if node.has_own_strategy else []
                found[node.id]["watch"] = [None, *names]
        self._questions.expect(found)
        return found

    def hear(self, event: Event) -> None:
        if (id := event.node) is None:
            return
        turn = self._turns.get(id)
        match event.name:
            case "SQLQuery":
                self._sent(id, turn, event.data["sql"])
            case "NodeFinished" | "LogHookEndLine":
                self._questions.close([id])
                self._forget_after(id)
            case "LogStartLine" if id in self._reasons:
                self._say_why(id)
            case "weirline.turn":
                turn = self._turns[id] = Turn(self._project, self._project[id], event.data)
                turn.wrote_as_rendered = id in self._writers
                self._forget_after(id)
                self._questions.answer(id, partial(self._decide, turn, event.data))
            case "weirline.rows":
                self._questions.rows_came(id, event.data)
            case "weirline.inputs" if turn:
                turn.inputs_found(event.data)
            case "weirline.read" if turn:
                turn.inputs_read()
            case "weirline.statement" if turn:
                self._judge(turn, event.data)
            case "weirline.built" if turn:
                self._forget_after(id)
                self._questions.answer(id, partial(self._measure, turn))

    def call_ended(self, was_orderly: bool) -> None:
        self._questions.close(self._code)

    def amended(self, node: Node) -> Node:
        if node.id not in self._unchanged or not node.passed:
            why = self._reasons.get(node.id) if node.status != "skipped" else None
            return replace(node, reason=f"It was {_done(node.id)} because {why}.") if why else node
        last = self._memos[node.id]
        return replace(
            node,
            status=UNCHANGED,
            message="",
            reason=_same(node.id),
            table_rows=self._turns[node.id].own.rows,
            saved=last.seconds,
            # The task that built it may have failed, or left its asset to another.
            last_built=None if last.announced else last.built_at,
            relation=None if last.announced else node.relation,
        )

    def node_ended(self, node: Node) -> None:
        self._ended[node.id] = node
        turn = self._turns.get(node.id)
        if turn and node.status in ("success", "pass") and (memo := turn.memo()):
            self._fresh[node.id] = replace(memo, built_at=node.ended or 0.0)

    def finish(self) -> None:
        nodes = self._ended
        passed = nodes.values() if all(node.passed for node in nodes.values()) else ()
        # In a group, the asset of a node with tests may be left to the task that runs those.
        announced = {node.id for node in passed if not (self._job.group.id and node.tests)}
        kept = {
            id: replace(memo, announced=memo.announced or id in announced)
            for id, memo in (self._memos | self._confirmed()).items()
            if id in self._project.resources
        }
        if kept != self._memos:
            with suppress(BotoCoreError, ClientError):  # The next run then builds more.
                theirs = memos.load(*self._place) if self._job.group.build_task else {}
                memos.save(
                    *self._place, kept | {id: theirs[id] for id in theirs.keys() - nodes.keys()}
                )
        same = [node for node in nodes.values() if node.status == UNCHANGED]
        report.say(
            f"{len(same)} of {len(nodes)} nodes were unchanged. "
            f"Their last builds took {sum(node.saved for node in same):.1f} s together."
        )

    def _decide(self, turn: Turn, rendered: Mapping[str, Any]) -> Order:
        id, last = turn.node.id, self._memos.get(turn.node.id)
        try:
            tables = self._opened()
            why = turn.why_built(tables, self._recipe(turn.node, rendered, tables), last)
        except _DOUBTS as doubt:
            turn.doubt()
            is_a_reason = isinstance(doubt, Unsure)
            why = str(doubt) if is_a_reason else f"a table could not be looked at: {doubt}"
            order: Order = {}
        else:
            order = turn.order() if why else {"unchanged": True}
        if why:
            self._reasons[id] = why
            self._say_why(id)
        else:
            self._unchanged.add(id)
            self._look_through(turn)
            report.say(f"{turn.node.name} is unchanged. {_same(id)}", about=id)
        return order

    def _recipe(self, node: Resource, rendered: Mapping[str, Any], tables: Tables) -> str:
        sql = rendered["digest"]
        if node.kind == "seed":
            root = self._copy.roots.get(node.package)
            if not (sql := root and content_digest(root / node.file)):
                raise Unsure("its file could not be found")
        setting = self._surroundings, tables.catalog.session, rendered["empty"], rendered["target"]
        return fingerprints.rendering(node, sql, self._code[node.id], fingerprints.digest(setting))

    def _measure(self, turn: Turn) -> Order:
        try:
            turn.built(self._opened())
            self._look_through(turn)
        except _DOUBTS:
            turn.doubt()
        return {}

    def _judge(self, turn: Turn, sql: str) -> None:
        if self._tables is None:  # The node has been doubted for that.
            return
        try:
            turn.sent(sql, self._tables.catalog)
        except Unsure as doubt:
            turn.doubt()
            turn.writes_only_its_table = False
            self._reasons[turn.node.id] = str(doubt)

    def _sent(self, id: str, turn: Turn | None, sql: str) -> None:
        if turn:
            turn.trail.follow(sql)
        node = self._project.resources.get(id)
        if node and node.relation and statements.grants_on_others(sql, node.relation.name):
            self._nodes_granted_on_others = True
        # A unit test writes only temporary tables.
        if not id.startswith("unit_test.") and id not in self._writers and statements.writes(sql):
            self._writers.add(id)

    def _forget_after(self, id: str) -> None:
        """Forget what is known of each table that this node or hook may have written."""
        if id not in self._writers:
            return
        self._writers.discard(id)
        turn = self._turns.get(id)
        if self._tables and turn and turn.table and turn.writes_only_its_table:
            self._tables.forget(turn.table)
        elif self._tables:
            self._tables.forget_all()

    def _look_through(self, turn: Turn) -> None:
        if turn.node.materialized == "view" and turn.table:
            self._opened().look_through(turn.table, turn.inputs)

    def _confirmed(self) -> dict[str, Memo]:
        """The new memos whose large inputs were not written to during the run.

        Each takes its table's grants as the end hooks have left them, if no node can have had a
        hand in that.
        """
        if not self._fresh:
            return {}
        tables = self._opened()
        tables.forget_all()

        def confirmed(id: str) -> Memo | None:
            turn, memo = self._turns[id], self._fresh[id]
            with suppress(*_DOUBTS):
                large = (name for name, each in turn.inputs.items() if not each.is_checked_whole)
                if any(tables.contents(name) != turn.inputs[name] for name in large):
                    return None
                by_hooks = self._project.hooks(END) and not self._nodes_granted_on_others
                own = tables.catalog.describe(turn.table) if turn.table and by_hooks else None
                return replace(memo, access=own.access) if own else memo
            return None

        found = threads.each(confirmed, self._fresh, 4 if self._warehouse.direct else 1)
        return {id: memo for id, memo in zip(self._fresh, found, strict=True) if memo}

    def _opened(self) -> Tables:
        """Not before the first node's turn, so that on-run-start has run."""
        with self._opening:
            if self._tables is None:
                stack = Deployment.current().warehouse
                roles = (f"role:{stack.role_prefix}_{kind}" for kind in ("reader", "airflow"))
                ours = str(stack.sql_user), *roles
                marked = (each for each in self._project.resources.values() if each.change_marker)
                markers = {s.relation.table: str(s.change_marker) for s in marked if s.relation}
                self._tables = Tables(Catalog(self._query, ours, self._gate), markers)
            return self._tables

    def _query(self, sql: str) -> Rows:
        """A query that fails on a node's session fails the node, so that is the second choice."""
        if self._warehouse.direct:
            return self._warehouse.direct.rows(sql)
        if self._questions.is_answering:
            return self._questions.query(sql)
        return self._warehouse.queries.rows(sql)

    def _say_why(self, id: str) -> None:
        report.say(
            f"{self._project[id].name} is {_done(id)} because {self._reasons[id]}.", about=id
        )


def _vars(space: Workspace, copy: ProjectCopy) -> dict[str, list[Any]]:
    """Every value that `var` may find under each name."""
    given = flags.values(space.job.command.flags, "--vars")
    layers = [space.job.command.vars, *map(yaml.safe_load, given)]
    found = defaultdict(list)
    for layer in filter(None, (*layers, *(folder.vars for folder in copy.folders))):
        for name, value in layer.items():
            found[name].append(value)
    return dict(found)


def _done(id: str) -> str:
    return "run" if id.startswith(("test.", "unit_test.")) else "built"


def _same(id: str) -> str:
    return _SAME_TEST if id.startswith("test.") else _SAME_TABLE
