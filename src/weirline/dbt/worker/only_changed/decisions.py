"""Decide on each node when its turn comes and its SQL is compiled, and remember each build."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import redshift_connector
from botocore.exceptions import BotoCoreError, ClientError
from dbt.artifacts.schemas.results import RunStatus, TestStatus
from dbt.artifacts.schemas.run import RunResult
from dbt_common.exceptions import DbtRuntimeError

from weirline import threads
from weirline.dbt import results
from weirline.dbt.job import Job
from weirline.dbt.results import UNCHANGED, Node
from weirline.dbt.worker import report
from weirline.dbt.worker.fingerprints import digest
from weirline.dbt.worker.observer import Observer
from weirline.dbt.worker.only_changed import memo, reads, recipe
from weirline.dbt.worker.only_changed.memo import Memo
from weirline.dbt.worker.only_changed.reads import Reads, Unsure
from weirline.dbt.worker.only_changed.table_hashes import Fingerprint, Tables
from weirline.dbt.worker.patches.sessions import Sessions
from weirline.history import keys
from weirline.warehouse.sql import first_word

_DOUBTS = (Unsure, redshift_connector.Error, OSError)
_SAME_TABLE = "Its SQL, all that it reads and its own table are as they were after its last build."
_SAME_TEST = "It passed before, and its SQL and all that it reads are the same."


class OnlyChanged(Observer):
    """`patches.tracking` has dbt call `build` and `execute`."""

    def __init__(self, job: Job, bucket: str, sessions: Sessions) -> None:
        assert job.attempt
        self._job, self._bucket, self._sessions = job, bucket, sessions
        self._key = keys.memos(job.attempt.dag_id, job.attempt.task)
        self._memos: dict[str, Memo] = {}
        self._fresh: dict[str, Memo] = {}  # of this try's builds, until their inputs are confirmed
        self._reasons: dict[str, str] = {}
        self._rows: dict[str, int | None] = {}
        self._ended: dict[str, Node] = {}
        self._thread = threading.local()
        self._lock = threading.Lock()
        self._tables: Tables | None = None
        self._writers = self._writes = 0  # of what may write anywhere: at work now, and so far

    def planned(self, task: Any, nodes: Mapping[str, Any], parse_key: str) -> None:
        self._task, self._recipes = task, recipe.Recipes(task, partial(self._doing, "dry run"))
        self._refresh = getattr(task.args, "FULL_REFRESH", False)
        self._memos = memo.load(self._bucket, self._key)

    def build(self, build: Callable[..., Any], runner: Any, node: Any, manifest: Any) -> Any:
        with self._doing("build"):
            if node.resource_type == "unit_test":  # it writes only temporary tables
                self._because(node, "a unit test always is")
                return build(runner, node, manifest)
            try:
                tables = self._opened()
                hooks = self._recipes.hooks(node, tables.functions)
            except _DOUBTS as doubt:
                self._because(node, _words(doubt))
                with self._writing_anywhere():
                    return build(runner, node, manifest)
            return self._build_if_changed(node, hooks, partial(build, runner, node, manifest))

    def execute(
        self, send: Callable[..., Any], cursor: Any, sql: str, *rest: Any, **named: Any
    ) -> Any:
        """A macro may write while a node is compiled, and so may the project's hooks."""
        doing = getattr(self._thread, "doing", None)
        if doing == "dry run":
            raise DbtRuntimeError("it runs a query")
        only_reads = first_word(sql) in ("select", "show") and not re.search(r"(?i)\binto\b", sql)
        if doing or only_reads or not self._tables:
            return send(cursor, sql, *rest, **named)
        with self._writing_anywhere():
            return send(cursor, sql, *rest, **named)

    def amended(self, node: Node) -> Node:
        last = self._memos.get(node.id)
        if not (node.passed and node.message == UNCHANGED):
            return replace(node, reason=self._reasons.get(node.id, node.reason))
        return replace(
            node,
            status=UNCHANGED,
            message="",
            reason=_SAME_TEST if node.id.startswith("test.") else _SAME_TABLE,
            table_rows=self._rows.get(node.id),
            saved=last.seconds if last else 0,
            # The run that built it may have failed before it could emit its asset.
            relation=node.relation if last and not last.announced else None,
        )

    def node_ended(self, node: Node) -> None:
        self._ended[node.id] = node

    def ended(self, task: Any, error: BaseException | None) -> None:
        if error or not self._ended:
            return
        nodes = self._ended
        # A task that fails emits nothing, but a group's models each have a task.
        announced = {node.id for node in results.tested(nodes)} if self._job.part else set()
        announced |= nodes.keys() if all(node.passed for node in nodes.values()) else set()
        memos = {
            id: replace(kept, announced=kept.announced or id in announced)
            for id, kept in (self._memos | self._confirmed()).items()
            if id in task.manifest.nodes
        }
        if memos != self._memos:
            with suppress(BotoCoreError, ClientError):  # the next run then builds more
                memo.save(self._bucket, self._key, memos)
        same = [node for node in nodes.values() if node.status == UNCHANGED]
        report.say(
            f"{len(same)} of {len(nodes)} nodes were unchanged. "
            f"Their last builds took {sum(node.saved for node in same):.1f} s together."
        )

    def _build_if_changed(
        self, node: Any, hooks: Mapping[str, Reads], build: Callable[[], Any]
    ) -> Any:
        id, table, tables = node.unique_id, _table(node), self._opened()
        last, writes = self._memos.get(id), self._writes
        try:
            made = digest(self._recipes.digest(node, list(hooks)), tables.session)
            if last and last.recipe == made:
                read = Reads(frozenset(last.tables), frozenset(last.steps))
            else:
                queries = (reads.of_query(sql, tables.functions) for sql in recipe.queries(node))
                read = reads.together([*queries, *hooks.values()])
            named = tables.resolve(read)
            grows = table in named or node.config.materialized in recipe.GROW
            inputs = tables.contents(named - {table})
            now = Memo(made, sorted(read.tables), sorted(read.steps), inputs, None, 0)
            reason = "a full refresh was asked for" if self._refresh else now.differs_from(last)
            before = self._own(node) if grows or not reason else None
            if last and not (
                reason := reason or last.no_longer_holds(before.digest if before else None)
            ):
                return self._unchanged(node, before, last)
        except _DOUBTS as doubt:
            reason, now = _words(doubt), None
        self._because(node, reason)

        began = time.monotonic()
        try:
            result = build()
        finally:
            if table:
                tables.forget(table)
        if now and str(result.status) in ("success", "pass"):
            with suppress(*_DOUBTS):
                seconds, own = round(time.monotonic() - began, 3), self._own(node)
                settled = not grows or (own == before and not self._refresh)
                now = replace(
                    now, own=own.digest if own else None, seconds=seconds, settled=settled
                )
                if (self._writes, self._writers) == (writes, 0) and (own or not table):
                    self._fresh[id] = now
                    self._look_through(node, now)
        return result

    def _unchanged(self, node: Any, own: Fingerprint | None, last: Memo) -> Any:
        test = node.resource_type == "test"
        self._rows[node.unique_id] = own.rows if own else None
        self._look_through(node, last)
        said = _SAME_TEST if test else _SAME_TABLE
        report.say(f"{node.name} is unchanged. {said}", about=node.unique_id)
        result = RunResult.from_node(
            node, TestStatus.Pass if test else RunStatus.Success, UNCHANGED
        )
        result.failures = 0 if test else None
        return result

    def _because(self, node: Any, reason: str) -> None:
        if node.unique_id not in self._reasons:  # a microbatch model comes once for each batch
            done = "run" if "test" in node.resource_type else "built"
            self._reasons[node.unique_id] = f"It was {done} because {reason}."
            report.say(f"{node.name} is {done} because {reason}.", about=node.unique_id)

    def _own(self, node: Any) -> Fingerprint | None:
        table, tables = _table(node), self._opened()
        described = tables.describe(table) if table else None
        if not (table and described):
            return None
        is_view = node.config.materialized == "view"
        found = Fingerprint(described.digest) if is_view else tables.fingerprint(table)
        # A build would put back the grants that it makes. Others come from on-run-end, say.
        if found and (node.config.grants or "grant" in str(node.config.post_hook).lower()):
            return replace(found, digest=digest(found.digest, described.grants))
        return found

    def _look_through(self, node: Any, known: Memo) -> None:
        if node.config.materialized == "view" and (table := _table(node)):
            self._opened().look_through(table, known.inputs)

    def _confirmed(self) -> dict[str, Memo]:
        """The new memos whose inputs were not written to during the run."""
        if not self._fresh:
            return {}
        tables = self._opened()
        tables.forget_all()

        def holds(made: Memo) -> bool:
            with suppress(*_DOUBTS), self._doing("check"):
                return tables.contents(made.inputs) == made.inputs
            return False

        held = threads.each(holds, self._fresh.values(), self._task.config.threads)
        return {id: made for (id, made), ok in zip(self._fresh.items(), held, strict=True) if ok}

    def _opened(self) -> Tables:
        """Not before the first node's turn, so that on-run-start has run."""
        with self._lock:
            if self._tables is None:
                credentials = self._task.config.credentials
                query = partial(self._sessions.query, credentials)
                markers = _markers(self._task.manifest.sources.values())
                self._tables = Tables(query, credentials.database, markers)
            return self._tables

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        before, self._thread.doing = getattr(self._thread, "doing", None), what
        try:
            yield
        finally:
            self._thread.doing = before

    @contextmanager
    def _writing_anywhere(self) -> Iterator[None]:
        with self._lock:
            self._writers, self._writes = self._writers + 1, self._writes + 1
        try:
            yield
        finally:
            with self._lock:
                self._writers, self._writes = self._writers - 1, self._writes + 1
                if self._tables:
                    self._tables.forget_all()


def _table(node: Any) -> str | None:
    return None if node.resource_type == "test" else f"{node.schema}.{node.alias}".lower()


def _markers(sources: Iterable[Any]) -> dict[str, str]:
    """The aggregates that users have declared, to stand for a large source's rows."""
    declared = ((each, (each.config.meta or each.meta).get("change_marker")) for each in sources)
    return {f"{each.schema}.{each.identifier}".lower(): sql for each, sql in declared if sql}


def _words(doubt: Exception) -> str:
    if isinstance(doubt, Unsure):
        return str(doubt)
    said = doubt.args[0].get("M") if doubt.args and isinstance(doubt.args[0], dict) else doubt
    return f"a table could not be looked at: {said}"
